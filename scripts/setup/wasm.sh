#!/usr/bin/env bash
# Installs a C compiler for WASI, with which the tests build their modules.
set -euo pipefail

compiles() {
  local folder status=0
  folder=$(mktemp -d)
  echo "int main(void) { return 0; }" | clang --target=wasm32-wasi -x c -o "$folder/empty.wasm" - 2>/dev/null || status=1
  rm -rf "$folder"
  return $status
}

if ! compiles; then
  apt=(apt-get -o DPkg::Lock::Timeout=600 -qq)
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends clang lld wasi-libc
  "${apt[@]}" install -y --no-install-recommends "libclang-rt-$(clang -dumpversion | cut -d. -f1)-dev-wasm32"
  compiles
fi
