# Runs the tests on each system, with the C compilers that its users have.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CARGO_INCREMENTAL: 0
  CARGO_PROFILE_DEV_DEBUG: false

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: cargo doc --workspace --no-deps --locked
        env:
          RUSTDOCFLAGS: -D warnings

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install

      - name: Install a software GPU and the cross compilers
        if: matrix.os == 'ubuntu-24.04'
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends mesa-vulkan-drivers \
            clang lld gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

      # Every user can write the drive of the checkout, so the tests' cache would be refused there.
      - name: Build in a private folder
        if: runner.os == 'Windows'
        run: printf '%s\n' "CARGO_TARGET_DIR=$LOCALAPPDATA\\target" >> "$GITHUB_ENV"

      # With CI set, a test fails for want of a GPU or of root, where otherwise it is skipped.
      - run: env -u CI cargo test --workspace --locked --no-fail-fast

      - name: Run the command
        run: cargo run --locked -p kenaz-cli -- run cli/tests/data/pick.kir '[7, 8]' 1

      - name: Run the corpus with MinGW's GCC
        if: runner.os == 'Windows'
        run: env -u CI cargo test --workspace --locked --test suite -- language pitfalls stencils tiles
        env:
          KENAZ_CC: gcc
          KENAZ_TEST_TARGETS: cpu
