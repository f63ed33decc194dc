#!/usr/bin/env bash
# Installs the OpenID provider that signing in is tested against.
set -euo pipefail

tools="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/openid"
version=8.8.1

if ! grep -qs "\"version\": \"$version\"" "$tools/node_modules/oidc-provider/package.json"; then
    mkdir -p "$tools"
    npm install --prefix "$tools" --no-audit --no-fund --no-package-lock "oidc-provider@$version"
fi
