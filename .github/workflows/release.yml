# Builds and tries the release files for each processor. For a tag such as v1.2.3, it then publishes them.
# PyPI and npm must first be told to trust this workflow, in the environment `release`.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust and bubblewrap
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
          sudo apt-get update
          sudo apt-get install -y bubblewrap
      - run: packaging/release.py
      - name: Install and run each file
        run: |
          # The trials run from scratch folders, which no AppArmor profile covers.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          scripts/test-release dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      attestations: write
      contents: write
      id-token: write
    steps:
      # Each into a folder of its own, because both have the same tarball of npm's package `hexward`.
      - uses: actions/download-artifact@v5
        with:
          path: builds
      - name: Gather the files
        run: |
          mkdir dist wheels
          for build in builds/*; do cp "$build"/* dist; done
          cp dist/*.whl wheels
          (cd dist && sha256sum hexward* >SHA256SUMS)
      - uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Publish on GitHub
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      # The programs go first, or an install in between would lack them.
      - name: Publish on npm
        run: |
          for package in ./dist/hexward-linux-*.tgz "./dist/hexward-${GITHUB_REF_NAME#v}.tgz"; do
            npm publish --access public "$package"
          done
