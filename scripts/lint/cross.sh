#!/usr/bin/env bash
# The crates that decide, hook and audit compile without a warning for macOS and for Linux on arm64, with the
# oldest Rust that they promise.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools=${HEXWARD_TOOLS:-/var/tmp/hexward-tools}
version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml).0
toolchain=$tools/cross-$version
targets=(aarch64-apple-darwin aarch64-unknown-linux-gnu)

if [ ! -e "$toolchain/.complete" ]; then
  rm -rf "$toolchain"
  micromamba create --quiet --yes --prefix "$toolchain" --channel conda-forge \
    "rust=$version" "rust-std-${targets[0]}=$version" "rust-std-${targets[1]}=$version"
  touch "$toolchain/.complete"
fi

# With targets named, RUSTFLAGS reaches the checked crates and not the build scripts.
export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=$tools/cross-target RUSTFLAGS="-D warnings" CARGO_INCREMENTAL=0
# ring's build script needs a C compiler for the target. Nothing is linked here, so it is skipped.
ring=ring_core_$(cargo pkgid ring | sed 's/.*@//; s/\./_/g')_
# One at a time, or cargo would give each target the other's features too.
for target in "${targets[@]}"; do
  cargo check --locked --package hexward --target "$target" --config "target.$target.$ring.rustc-link-lib=[]"
done
