name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  # The committed firmware is compared with what Debian 12's compiler builds.
  everything:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt
      # The corpus of vendors' files is not in this repository.
      - run: ".ci/run --skip corpus --skip chips:: --skip cubemx::"

  # Jobs of their own, since building everything again for another system would take `.ci/run` past an hour.
  cross:
    strategy:
      fail-fast: false
      matrix:
        system: [windows, macos]
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/${{ matrix.system }}

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: cargo test --locked
