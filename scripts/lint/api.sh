#!/usr/bin/env bash
# The library's public interface is what docs/api.txt promises.
set -euo pipefail
python3 "$(dirname "$0")/../api.py"
