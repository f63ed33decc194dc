#!/usr/bin/env bash
# Builds the disk of the test guest, which scripts/guest/with-guest.py boots: Debian 12 with systemd, cgroup v2 and a kubelet.
set -euo pipefail

tools=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}
guest=$tools/guest
overlay=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../guest/root")
needed=(busybox-static e2fsprogs iproute2 mmdebstrap openssh-client openssl qemu-system-x86)
installed=(
  systemd-sysv dbus dbus-user-session libpam-systemd kmod openssh-server
  curl git procps iproute2 busybox-static
  containerd runc containernetworking-plugins iptables
)

apt() {
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

if ! dpkg-query --status "${needed[@]}" >/dev/null 2>&1; then
  apt update
  apt install --yes --no-install-recommends "${needed[@]}"
fi
if [[ ! -x $tools/kubernetes/bin/kubelet ]]; then
  micromamba create --yes --quiet --prefix "$tools/kubernetes" --channel conda-forge \
    kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
fi

recipe=$(find "$overlay" -type f -print0 | LC_ALL=C sort -z | xargs -0 cat "${BASH_SOURCE[0]}" | sha256sum)
grep -qsxF "$recipe" "$guest/recipe" && exit 0

work=$guest.new
rm -rf --one-file-system "$work"
mkdir -p "$work"
cd "$work"
tree=$work/tree
apt update

# It gets this machine's mirror and apt options. Its mounts end with the namespace.
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)
apt-config dump Acquire::http Acquire::https >apt.conf
unshare --mount mmdebstrap --quiet --mode=root --variant=essential --include="${installed[*]}" --aptopt="$work/apt.conf" \
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  bookworm "$tree" "deb $mirror bookworm main"
rm -f apt.conf "$tree"/etc/apt/apt.conf.d/99mmdebstrap

# Debian 12's default kernel has too old a Landlock. This one finds an NVMe disk without an initrd.
apt download "$(apt-cache depends linux-image-6.12-cloud-amd64 | grep -om1 'linux-image-6.12\.[^ ]*')"
dpkg-deb --extract linux-image-*.deb kernel
mv kernel/boot/vmlinuz-* vmlinuz
modules=$(find kernel -mindepth 3 -maxdepth 4 -type d -regex '.*/lib/modules/[^/]*')
mkdir -p "$tree/usr/lib/modules"
mv "$modules" "$tree/usr/lib/modules"
chroot "$tree" depmod "$(basename "$modules")"

rm -f "$tree/etc/resolv.conf"
cp -r "$overlay/." "$tree"
cp "$tools/kubernetes/bin/kubelet" "$tree/usr/local/bin"
ssh-keygen -q -N '' -t ed25519 -C root -f identity
install -D --mode=600 identity.pub "$tree/root/.ssh/authorized_keys"
chroot "$tree" useradd --create-home --uid 1000 --shell /bin/bash tester
systemctl --quiet --root "$tree" enable host-link.service
systemctl --quiet --root "$tree" disable containerd.service
systemctl --quiet --root "$tree" mask console-getty.service serial-getty@.service getty.target timers.target

mke2fs -q -t ext4 -d "$tree" disk.img 6G
rm -rf --one-file-system "$tree" kernel linux-image-*.deb
echo "$recipe" >recipe
rm -rf "$guest"
mv "$work" "$guest"
