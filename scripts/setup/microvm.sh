#!/usr/bin/env bash
# Installs QEMU, its vsock device, a static busybox, and a kernel for the guest.
set -euo pipefail

tools=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}

apt() {
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

if ! command -v qemu-system-x86_64 >/dev/null || ! dpkg -s busybox-static >/dev/null 2>&1; then
  apt update
  apt install -y --no-install-recommends qemu-system-x86 busybox-static
fi

if [ ! -x "$tools/vsock/bin/vhost-device-vsock" ]; then
  cargo install --quiet --debug --locked --root "$tools/vsock" --version 0.3.0 vhost-device-vsock
fi

# Unpacked, not installed: it is not to boot this machine.
if [ ! -e "$tools/microvm/.complete" ]; then
  rm -rf "$tools/microvm"
  mkdir -p "$tools/microvm"
  cd "$tools/microvm"
  apt update
  apt download "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')"
  dpkg-deb -x linux-image-*.deb kernel
  rm linux-image-*.deb
  ln -s kernel/boot/vmlinuz-* vmlinuz
  touch .complete
fi
