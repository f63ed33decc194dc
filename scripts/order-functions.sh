#!/usr/bin/env bash
# Lists the functions that `hook` and `run` use, which the linker then puts side by side. Needs valgrind and perf.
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
echo '{"permissions": {"allow": ["Bash(ls:*)", "WebFetch(domain:example.com)"], "deny": ["Read(.env)"]}}' >../home/.config/hexward/settings.json
cat >../payload <<END
{"session_id": "s", "hook_event_name": "PreToolUse", "cwd": "$PWD", "permission_mode": "default",
 "tool_name": "Bash", "tool_input": {"command": "git status && ls -la | head"}}
END

at_home() { env -i HOME="$scratch/home" PATH=/usr/local/bin:/usr/bin:/bin "$@" <../payload >/dev/null 2>&1; }

# Without the hash at their end, names outlast most changes.
shortened() { sed -nE 's/^(_ZN.*)17h[0-9a-f]{16}E.*/\1/p; s/^(_R[0-9A-Za-z_]*).*/\1/p' | LC_ALL=C sort -u; }

used_by() {
  at_home "$program" "$@" || true
  at_home valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file=../calls "$program" "$@" || true
  sed -n 's/^fn=//p' ../calls | shortened
}

# valgrind cannot follow the native back end into its namespaces.
sampled_in_run() {
  # shellcheck disable=SC2016
  at_home perf record -F 20000 -e cpu-clock:u -e page-faults/period=1/u -o ../samples \
    sh -c 'for _ in $(seq 500); do "$0" run -- true 2>&1 | cat; done' "$program"
  perf script -i ../samples --no-demangle -F ip,sym | awk '{print $2}' | shortened
}

{
  echo "# Made by scripts/order-functions.sh, for build.rs."
  used_by hook claude
  at_home "$program" install claude
  at_home "$program" trust --yes
  used_by hook claude
  used_by run --backend wasm -- true
  sampled_in_run
} | awk '!seen[$0]++' >"$list"
