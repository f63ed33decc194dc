#!/usr/bin/env bash
# No crate has a cycle among its top-level modules.
set -euo pipefail
python3 "$(dirname "$0")/../cycles.py"
