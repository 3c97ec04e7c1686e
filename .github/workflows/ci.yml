name: CI

on: [push, pull_request]

permissions:
  contents: read

env:
  PUBLISHED: -p c10-core -p aten-geometry -p aten-nested -p thc-cuda -p aten-cpu -p aten-native -p aten-interop -p aten-export -p aten-cli

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # With it, xtask installs a build of PyTorch that has no CUDA in it.
      - uses: mamba-org/setup-micromamba@v2
      - run: cargo xtask ci

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --workspace

  oldest-rust:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.89 --profile minimal
      - run: cargo +1.89 check --all-features ${{ env.PUBLISHED }}

  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: cargo xtask package
      - run: cargo xtask lint-extras

  miri:
    runs-on: ubuntu-latest
    env:
      # The snapshot tests read files, and rayon's workers outlive the tests.
      MIRIFLAGS: -Zmiri-disable-isolation -Zmiri-ignore-leaks -Zmiri-tree-borrows
      INSTA_WORKSPACE_ROOT: ${{ github.workspace }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: cargo +nightly miri test -p c10-core -p aten-native --test it
