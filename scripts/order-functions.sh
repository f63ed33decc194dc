#!/usr/bin/env bash
# Lists the functions that `hook` and `run` use, which the linker then puts side by side. Needs valgrind.
# Run it when `cargo bench --bench speed` shows a slower start. It takes a release build that has its symbols:
#   CARGO_PROFILE_RELEASE_STRIP=false cargo build --release && scripts/order-functions.sh target/release/hexward
set -euo pipefail

program=$(realpath "$1")
list=$(realpath "$(dirname "$0")/../crates/hexward-cli")/function-order.txt
scratch=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$scratch"' EXIT

mkdir -p "$scratch/project" "$scratch/home/.config/hexward"
cd "$scratch/project"
git init -q
echo '{"permissions": {"allow": ["Bash(ls:*)"], "deny": ["Read(.env)"]}}' >../home/.config/hexward/settings.json
cat >../payload <<END
{"session_id": "s", "hook_event_name": "PreToolUse", "cwd": "$PWD", "permission_mode": "default",
 "tool_name": "Bash", "tool_input": {"command": "git status && ls -la | head"}}
END

at_home() { env -i HOME="$scratch/home" PATH=/usr/local/bin:/usr/bin:/bin "$@" <../payload >/dev/null 2>&1; }

# Without the hash at their end, names outlast most changes.
used_by() {
  at_home "$program" "$@"
  at_home valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file=../calls "$program" "$@" || true
  sed -nE "s/^fn=(_ZN.*)17h[0-9a-f]{16}E.*/\1/p; s/^fn=(_R[0-9A-Za-z_]*).*/\1/p" ../calls | LC_ALL=C sort -u
}

{
  echo "# Made by scripts/order-functions.sh, for build.rs."
  used_by hook claude
  at_home "$program" install claude
  at_home "$program" trust --yes
  used_by hook claude
  used_by run -- true
  # valgrind cannot follow a command into its sandbox.
  printf '_ZN7hexward%s\n' 3sys 7sandbox10supervisor 7sandbox6native6launch 7sandbox6native6errand 7sandbox7network4call
} | awk '!seen[$0]++' >"$list"
