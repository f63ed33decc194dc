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
cat >../home/.config/hexward/settings.json <<END
{"permissions": {"allow": [$(printf '"Bash(git verb%s:*)", ' {1..20}) "Bash(ls:*)", "mcp__notes", "WebSearch",
 "WebFetch(domain:docs-2.example.com)"], "deny": ["Read(.env)"]}}
END
cat >../payload <<END
{"session_id": "s", "hook_event_name": "PreToolUse", "cwd": "$PWD", "permission_mode": "default",
 "tool_name": "Bash", "tool_input": {"command": "git status && ls -la | head"}}
END

at_home() { env -i HOME="$scratch/home" PATH=/usr/local/bin:/usr/bin:/bin "$@" <../payload >/dev/null 2>&1; }

# Reads symbols, and prints three groups: the C library's members, the names whose copies are mostly used, and the
# generics of which few copies are. Without the hash at their end, names outlast most changes.
grouped() {
  sed -E "s/'[0-9]+\$//" >../used
  nm -A "$(cc -print-file-name=libc.a)" 2>/dev/null >../libc
  nm -S -t d "$program" >../sizes
  awk 'FILENAME == "../used" { used[$1]; next }
    FILENAME == "../libc" { if ($2 ~ /^[tTWi]$/ && $3 in used) { split($1, place, ":"); print 1, place[2] }; next }
    $4 ~ /^_(ZN|R)/ { name = $4; sub(/17h[0-9a-f]+E.*/, "17h", name); all[name] += $2; if ($4 in used) hot[name] += $2 }
    END { for (name in hot) print (all[name] <= 2 * hot[name] + 300 ? 2 : 3), name }' ../used ../libc ../sizes |
    LC_ALL=C sort -u | awk '$1 != group { group = $1; print "" } { print $2 }'
}

used_by() {
  at_home "$program" "$@" || true
  at_home valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file=../calls "$program" "$@" || true
  sed -n 's/^fn=//p' ../calls
}

# valgrind cannot follow the native back end into its namespaces.
sampled_in_run() {
  # shellcheck disable=SC2016
  at_home perf record -F 20000 -e cpu-clock:u -e page-faults/period=1/u -o ../samples \
    sh -c 'for _ in $(seq 500); do "$0" run -- true 2>&1 | cat; done' "$program"
  perf script -i ../samples --no-demangle -F ip,sym | awk '{print $2}'
}

{
  echo "# Made by scripts/order-functions.sh, for build.rs."
  used_by hook claude | grouped
  at_home "$program" install claude
  at_home "$program" trust --yes
  used_by hook claude | grouped
  {
    used_by run --backend wasm -- true
    sampled_in_run
  } | grouped
} | awk '$0 == "" || !seen[$0]++' | cat -s >"$list"
