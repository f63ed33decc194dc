#!/usr/bin/env bash
# Makes the layers of the service's image that need the network, so that the tests can build the rest without it.
set -euo pipefail

if ! dpkg-query --status binutils mmdebstrap podman runc >/dev/null 2>&1; then
  apt-get -o DPkg::Lock::Timeout=600 update --quiet
  apt-get -o DPkg::Lock::Timeout=600 install --quiet --yes --no-install-recommends binutils mmdebstrap podman runc
fi
"$(dirname "${BASH_SOURCE[0]}")/../guest/build-image.sh"
