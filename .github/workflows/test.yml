name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        script: [test.sh, test.sh --all, check-install.sh]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.script }}
      - run: scripts/${{ matrix.script }}
        env:
          CI_BASE: ${{ github.event.pull_request.base.sha || github.event.before }}

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked --package proofmill-host --package proofmill-cpu
      - run: cargo build --locked --package proofmill-cli --package proofmill-node
      - name: Prove and verify
        working-directory: examples/cubic
        run: |
          ../../target/debug/proofmill groth16 fullprove input.json circuit.wasm circuit.zkey
          ../../target/debug/proofmill groth16 verify verification_key.json public.json proof.json
