#!/usr/bin/env bash
# Installs the agent frameworks that the adapters are type-checked and tested against.
set -euo pipefail

tools="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}"
folder="$tools/frameworks"
from_pypi=(
    claude-agent-sdk==0.2.205
    deepagents==0.7.32
    langchain==1.7.1
    openai-agents==0.30.0
    'pydantic-ai-slim[mcp]==2.85.0'
)
from_npm=(@anthropic-ai/claude-agent-sdk@0.3.358 ai@7.1.5 zod@4.6.7 @types/node@20.19.43)

grep -qsxF "${from_pypi[*]} ${from_npm[*]}" "$folder/installed" && exit 0

# It brings uv, and the Node.js 22 or later that the AI SDK needs.
bash "$(dirname "${BASH_SOURCE[0]}")/sandbox.sh"
export PATH="$PATH:$tools/sandbox/bin"
mkdir -p "$folder/node"
npm install --prefix "$folder/node" --no-audit --no-fund --ignore-scripts --loglevel=error "${from_npm[@]}" &
uv venv --quiet --allow-existing --python "$(command -v python3)" "$folder/python"
uv pip install --quiet --python "$folder/python" "${from_pypi[@]}"
wait $!
echo "${from_pypi[*]} ${from_npm[*]}" >"$folder/installed"
