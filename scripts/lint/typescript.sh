#!/usr/bin/env bash
# Type-checks the Node package and the approvers' page, and lints those and OpenCode's plugin.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

bash scripts/setup/typescript.sh
modules="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/typescript/node_modules"
"$modules/.bin/tsc" --project node --typeRoots "$modules/@types" --noEmit
"$modules/.bin/tsc" --project crates/hexward-serve/page
"$modules/.bin/oxlint" --deny-warnings node crates/hexward-serve/page crates/hexward-hosts/src

# The adapters are checked in a copy, where the frameworks' own types are in reach.
bash scripts/setup/frameworks.sh
copy=$(mktemp -d)
trap 'rm -r "$copy"' EXIT
cp -r node/src node/test node/package.json node/tsconfig.json "$copy"
ln -s "${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/frameworks/node/node_modules" "$copy/node_modules"
(cd "$copy" && "$modules/.bin/tsc" --project test/adapters)
