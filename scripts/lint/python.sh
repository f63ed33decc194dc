#!/usr/bin/env bash
# Lints all Python, and type-checks what is no test. .ci/run installs the two tools.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

linters="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/linters/bin"
git ls-files -z '*.py' | xargs -0 "$linters/ruff" check --no-cache
git ls-files -z '*.py' ':!*/tests/*' ':!python/*' | xargs -0 "$linters/mypy" --strict --cache-dir=/dev/null

# The package's adapters are checked against the frameworks' own types.
bash scripts/setup/frameworks.sh
frameworks="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/frameworks"
git ls-files -z 'python/hexward/*.py' |
    xargs -0 "$linters/mypy" --strict --python-executable "$frameworks/python/bin/python" --cache-dir "$frameworks/mypy"
