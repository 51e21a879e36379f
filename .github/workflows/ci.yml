name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # A dependency of the fine-tuning examples needs this version.
      - run: rustup toolchain install 1.95 --profile default
      - run: rustup default 1.95
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # The oldest Rust that `Cargo.toml` promises to work with.
      - run: rustup toolchain install 1.94 --profile minimal
      - run: cargo +1.94 test --locked
