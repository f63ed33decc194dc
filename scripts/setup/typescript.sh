#!/usr/bin/env bash
# Installs the compiler and the linter that the Node package names.
set -euo pipefail

tools="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/typescript"
manifest="$(dirname "${BASH_SOURCE[0]}")/../../node/package.json"

if ! cmp -s "$manifest" "$tools/installed"; then
    mkdir -p "$tools"
    cp "$manifest" "$tools/package.json"
    npm install --prefix "$tools" --no-audit --no-fund --no-package-lock --ignore-scripts
    cp "$manifest" "$tools/installed"
fi
