#!/usr/bin/env bash
# Installs what the release files are installed with.
set -euo pipefail

prefix=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/installers

if [ ! -e "$prefix/.complete" ]; then
  rm -rf "$prefix"
  python3 -m venv "$prefix"
  "$prefix/bin/pip" install --quiet pipx==1.18.4 uv==0.12.21
  touch "$prefix/.complete"
fi
