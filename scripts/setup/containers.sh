#!/usr/bin/env bash
# Installs Docker, Podman and gVisor, and busybox for a test image. The tests start their own daemon.
set -euo pipefail

missing=()
for need in dockerd:docker.io podman:podman runc:runc runsc:runsc busybox:busybox-static ip:iproute2; do
    command -v "${need%%:*}" >/dev/null || missing+=("${need#*:}")
done

if ((${#missing[@]})); then
    apt-get -o DPkg::Lock::Timeout=600 update
    apt-get -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends "${missing[@]}"
fi
