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
      - run: .ci/run --skip corpus --skip chips:: --skip cubemx::

  # A job of its own, since building everything again for Windows would take `.ci/run` past an hour.
  wine:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: >-
          .ci/windows project::builds project::managers project::plans project::readers project::logs
          cubemx::generation windows::a_file windows::a_path_that

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95.0
      - run: cargo test --locked
      - run: cargo build --locked --release
      - uses: actions/upload-artifact@v4
        with:
          name: stm32-mcp-${{ runner.os }}-${{ runner.arch }}
          if-no-files-found: error
          path: |
            target/release/stm32-mcp
            target/release/stm32-mcp.exe
            target/release/rtt
            target/release/rtt.exe
