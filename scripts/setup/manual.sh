#!/usr/bin/env bash
# Installs what reads hexward's generated files: a JSON Schema validator, fish, zsh and mandoc.
set -euo pipefail

validator="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/manual"
packages=(fish mandoc zsh)

if ! dpkg-query --status "${packages[@]}" >/dev/null 2>&1; then
    apt-get -o DPkg::Lock::Timeout=600 update -qq
    apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "${packages[@]}"
fi

if ! "$validator/bin/python" -c 'import jsonschema' 2>/dev/null; then
    python3 -m venv --clear "$validator"
    "$validator/bin/pip" install --quiet 'jsonschema>=4.18,<5'
fi
