#!/usr/bin/env bash
# Installs Vault, OpenSSH, gh and glab, against which the brokering of credentials is tested, and socat for the benchmark.
set -euo pipefail

tools="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}"

# provide PACKAGE PROGRAM [VERSION]
provide() {
    [[ -x "$tools/$1/bin/$2" ]] || micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "$1${3:+=$3}"
}

provide vault vault
provide openssh sshd
provide gh gh
provide glab glab 1.91.0
command -v socat >/dev/null || apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends socat
