#!/usr/bin/env bash
# Installs the system's bwrap, and the static busybox from which the back ends' benchmark makes an image.
set -euo pipefail

if ! dpkg-query --status bubblewrap busybox-static >/dev/null 2>&1; then
  apt-get -o DPkg::Lock::Timeout=600 update --quiet
  apt-get -o DPkg::Lock::Timeout=600 install --quiet --yes --no-install-recommends bubblewrap busybox-static
fi
