#!/usr/bin/env bash
# Lints all Python, and type-checks what is no test. .ci/run installs the two tools.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

linters="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/linters/bin"
git ls-files -z '*.py' | xargs -0 "$linters/ruff" check --no-cache
git ls-files -z '*.py' ':!*/tests/*' | xargs -0 "$linters/mypy" --strict --cache-dir=/dev/null
