# shellcheck shell=bash
# What scripts/test-install and scripts/test-release do with each install. They set $checkout and $trial.
: "${checkout:?}" "${trial:?}"

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# A command that `as_user` starts everything behind.
around=()

# Starts a new user, with an empty home and a project outside the checkout. Their own programs are in ~/.local/bin.
new_user() {
  home=$trial/$1/home
  mkdir -p "$home" "$trial/$1/app"
  cd "$trial/$1/app" || exit
  search_path=$home/.local/bin:/usr/local/bin:/usr/bin:/bin
  as_user git init -q
}

as_user() {
  env -i HOME="$home" PATH="$search_path" "${around[@]}" "$@"
}

# Makes a repository of the files as they are now, committed or not.
snapshot() {
  local git=(git -C "$checkout" --git-dir="$1" --work-tree="$checkout" -c user.name=test -c user.email=test@example.com)
  git init -q --bare "$1"
  "${git[@]}" add -A
  "${git[@]}" commit -qm snapshot
}

# An install from source has no extras.
has_the_usual_programs() {
  local found
  found=$(cd "$1" && echo hexward*)
  [[ $found == 'hexward hexward-guest hexward-init hexward-proxy hexward-serve' ]] || fail "the install gave: $found"
}

# The main job, and a call of each program that every install has.
try_installed() {
  local said
  echo KEY=marmalade >.env
  echo 'echo built >out; cat .env; exit 7' >build.sh
  as_user hexward init >/dev/null
  as_user hexward trust --yes >/dev/null
  said=$(as_user hexward run -- sh build.sh 2>&1) || (($? == 7)) || fail "a script failed: $said"
  [[ $said == *'showed an empty file'*.env* && $said != *marmalade* && $(<out) == built ]] || fail "the script gave: $said"
  said=$(as_user hexward run --mode accept_all -- getent hosts unlisted.test 2>&1) && fail "an unlisted name was resolved"
  [[ $said == *'the sandbox refused'*unlisted.test* ]] || fail "the proxy gave: $said"
  as_user hexward policy enterprise | cmp - "$checkout/policies/enterprise.json"
  mkdir ../acme
  [[ $(as_user hexward tenant add acme --worktree ../acme 2>/dev/null) == hxw_acme_* ]] || fail "hexward tenant gives no token"
  as_user hexward install claude >/dev/null
  as_user hexward install codex >/dev/null
  said=$(as_user hexward doctor) || fail "hexward doctor finds a fault: $said"
  try_hook
  as_user hexward audit verify >/dev/null
}

# The program that Claude Code was told to call is no launcher, and decides.
try_hook() {
  local program said
  program=$(readlink "$home/.claude/hexward-prefix")
  grep -qF "\"$program\"" "$home/.claude/settings.json" || fail "the hook is not $program"
  [[ $(as_user head -c 4 "$program") == $'\x7fELF' ]] || fail "$program is a launcher, or gone"
  said=$(printf '{"hook_event_name":"PreToolUse","session_id":"s","cwd":"%s","tool_name":"Read","tool_input":{"file_path":"%s"}}' \
    "$PWD" "$home/.claude/settings.json" | as_user "$program" hook claude)
  [[ $said == *'"deny"'* ]] || fail "the hook answered: $said"
}

# Each way is a function, which runs in a shell of its own.
try_ways() {
  local way
  for way; do
    ("$way")
    rm -rf "${trial:?}/$way"
    echo "== $way (${SECONDS}s)"
  done
}
