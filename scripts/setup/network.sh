#!/usr/bin/env bash
# Installs Vault, OpenSSH, gh, glab and pip, against which the network is tested, and socat for the benchmark.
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
/usr/bin/python3 -m pip --version >/dev/null || apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends python3-pip
