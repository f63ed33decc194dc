#!/usr/bin/env bash
# Installs the real agent clients that the end-to-end tests drive.
set -euo pipefail

clients="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/clients"
packages=(
    @anthropic-ai/claude-code@2.1.358
    @openai/codex@0.177.3
    @google/gemini-cli@0.72.0
    @github/copilot@1.0.102
    opencode-ai@1.19.5
)

if [[ -f "$clients/installed" && "$(<"$clients/installed")" == "${packages[*]}" ]]; then
    exit 0
fi

mkdir -p "$clients"
npm install --prefix "$clients" --no-audit --no-fund "${packages[@]}"
for client in claude codex gemini copilot opencode; do
    test -x "$clients/node_modules/.bin/$client"
done
echo "${packages[*]}" >"$clients/installed"
