#!/usr/bin/env bash
# Installs glibc 2.34, which the release files are linked against and tried on, and a bash that runs on it.
set -euo pipefail

prefix=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/sysroot
[[ $(uname -m) == x86_64 ]] && platform=linux-64 || platform=linux-$(uname -m)

if [ ! -e "$prefix/.complete" ]; then
  rm -rf "$prefix"
  # The sysroot asks for a machine whose own glibc is as new.
  CONDA_OVERRIDE_GLIBC=2.34 micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
    "sysroot_$platform=2.34" libgcc=14 bash
  touch "$prefix/.complete"
fi
