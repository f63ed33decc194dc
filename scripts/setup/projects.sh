#!/usr/bin/env bash
# Fills a home folder with the tools and package caches that the sample projects need, so that their tests run offline.
set -euo pipefail

tools=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/projects
projects=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../crates/hexward-cli/tests/hosts/projects")
home=$tools/home

if ! dpkg -s ruby ruby-bundler >/dev/null 2>&1; then
  apt-get -o DPkg::Lock::Timeout=600 update -qq
  apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends ruby ruby-bundler
fi

wanted=$(cat "${BASH_SOURCE[0]}" "$projects"/{node/package.json,python/requirements.txt,rust/Cargo.toml} | sha256sum)
if [[ -f $tools/installed && $(<"$tools/installed") == "$wanted" ]]; then
  exit 0
fi

rm -rf "$tools"
mkdir -p "$home/.local/bin" "$home/.config/uv" "$home/.cargo"
cp -r "$projects" "$tools/work"
cd "$tools/work"

(cd node && npm install --cache "$home/.npm" --ignore-scripts --no-audit --no-fund)
printf '%s\n' "registry=$(npm config get registry)" offline=true audit=false fund=false update-notifier=false >"$home/.npmrc"

python3 -m pip install --quiet --target uv uv==0.14.0
cp uv/bin/uv "$home/.local/bin"
uv/bin/uv pip install --quiet --cache-dir "$home/.cache/uv" --python /usr/bin/python3 --target packages -r python/requirements.txt
echo 'offline = true' >"$home/.config/uv/uv.toml"

(cd rust && CARGO_HOME=$home/.cargo cargo fetch --quiet)
printf '[net]\noffline = true\n' >"$home/.cargo/config.toml"

rm -rf "$tools/work"
echo "$wanted" >"$tools/installed"
