#!/usr/bin/env bash
# Lints the GitHub workflows.
set -euo pipefail
cd "$(dirname "$0")/../.."

prefix=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/actionlint
[ -x "$prefix/bin/actionlint" ] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge actionlint=1.7.12
"$prefix/bin/actionlint" .github/workflows/*.yml
