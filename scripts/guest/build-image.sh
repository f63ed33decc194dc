#!/usr/bin/env bash
# build-image.sh FOLDER ARCHIVE: builds deploy/Dockerfile with the programs of FOLDER, for guest-import.
# build-image.sh: only fills the cache, which takes the network. No registry is asked for anything.
set -euo pipefail

store=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}/images
deploy=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../deploy")
image=docker.io/library/hexward:$(sed -n 's/^ *newTag: //p' "$deploy/kubernetes/base/kustomization.yaml")

# The store's mounts end with the namespace.
[[ ${IN_OWN_MOUNTS-} ]] || IN_OWN_MOUNTS=1 exec unshare --mount "$0" "$@"
mkdir -p "$store"
exec 9>"$store/lock"
flock 9
work=$(mktemp -d "$store/work.XXXX")
trap 'rm -rf "$work"' EXIT

podman() {
  command podman --root "$store/root" --runroot "$store/run" --tmpdir "$store/tmp" --network-config-dir "$store/net" \
    --cgroup-manager cgroupfs --events-backend none --runtime runc "$@"
}

build() {
  podman build --quiet --layers --pull-never --isolation chroot --ulimit nofile=4096:4096 --ulimit nproc=4096:4096 \
    --build-arg BASE=localhost/debian --build-arg PROGRAMS=localhost/programs --file "$deploy/Dockerfile" "$@" "$work"
}

if ! podman image exists localhost/debian; then
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -n 1)
  apt-config dump Acquire::http Acquire::https >"$work/apt.conf"
  mmdebstrap --quiet --mode=root --variant=apt --aptopt="$work/apt.conf" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' bookworm "$work/debian.tar" "deb $mirror bookworm main"
  podman import --quiet "$work/debian.tar" localhost/debian
  rm "$work/debian.tar"
fi
build --target tools --tag localhost/tools
(($#)) || exit 0

mkdir -p "$work/installed/bin"
for source in hexward "$deploy"/../crates/hexward-cli/src/bin/*; do
  program=$(basename "$source" .rs)
  strip -o "$work/installed/bin/$program" "$1/$program"
done
tar --create --directory "$work" installed | podman import --quiet - localhost/programs
rm -r "$work/installed"
build --tag "$image"
rm -f "$2"
podman save --quiet --output "$2" "$image"
podman rmi "$image" localhost/programs >/dev/null
