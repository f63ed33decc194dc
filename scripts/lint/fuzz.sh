#!/usr/bin/env bash
# The fuzz targets are checked with the workspace. This adds their program, which only a feature builds.
set -euo pipefail
cd "$(dirname "$0")/../.."

shellcheck fuzz/instrument
# With the flags of the workspace's own check, so that all else is already compiled.
cargo clippy --workspace --all-targets --locked --features hexward-fuzz/engine -- -D warnings
