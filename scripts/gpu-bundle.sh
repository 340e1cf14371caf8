#!/usr/bin/env bash
# Builds every program that gpu-run.sh needs, into one folder. It needs nvcc on the path and an OpenCL
# loader to link with, and no GPU.
# usage: gpu-bundle.sh FOLDER [ARCHITECTURE], by default 90, for which the peers are compiled
set -euo pipefail
mkdir -p "$1/tests"
bundle=$(realpath "$1") arch=${2:-90}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target/bundle}
export EC_GPU_CUDA_NVCC_ARGS="--fatbin --generate-code=arch=compute_$arch,code=sm_$arch"

# build PROGRAM NAME ARGUMENT...
build() {
    cargo build --locked --release "${@:3}"
    cp "$CARGO_TARGET_DIR/release/$1" "$bundle/$2"
}

filecoin=(--manifest-path benches/peers/filecoin/Cargo.toml)
build proofmill proofmill --package proofmill-cli
build examples/preemption preemption --package proofmill-compute --example preemption
build examples/queue queue --package proofmill-runtime --example queue
build examples/bit_circuit bit_circuit --package proofmill-formats --example bit_circuit
build proofmill-peers proofmill-peers --manifest-path benches/peers/Cargo.toml
build groth16 groth16-cuda "${filecoin[@]}" --bin groth16 --features cuda
build groth16 groth16-opencl "${filecoin[@]}" --bin groth16 --features opencl
build beside beside "${filecoin[@]}" --bin beside --features cuda
build groth16 groth16-supraseal "${filecoin[@]}" --bin groth16 --features supraseal
build real real-cuda "${filecoin[@]}" --bin real --features real,cuda
build real real-supraseal "${filecoin[@]}" --bin real --features real,supraseal
build filecoin-bench filecoin-bench --manifest-path integrations/filecoin/Cargo.toml --package filecoin-bench
RUSTC_BOOTSTRAP=treed_gpu NVCC_APPEND_FLAGS=-arch=sm_$arch \
    build treed treed "${filecoin[@]}" --bin treed --features treed

# A test program is named after its package, whose folder it needs to know.
cargo test --locked --workspace --all-features --no-run --message-format json |
    sed -nE 's|.*"manifest_path":"[^"]*/([^/"]+)/Cargo.toml".*"test":true\},"features".*"executable":"([^"]+)".*|\1 \2|p' |
    while read -r package program; do
        name=$(basename "$program")
        [[ $name == tiers-* || $("$program" --list --ignored) != *": test"* ]] ||
            strip -o "$bundle/tests/$package.${name%-*}" "$program"
    done
cp "$CARGO_TARGET_DIR"/debug/deps/libproofmill_capi.{so,a} "$bundle/tests"

install_opencl
PROOFMILL_CACHE_DIR=$bundle/opencl "$bundle/proofmill" precompile --arch ptx

scripts/corpus.sh "$bundle/corpus"

install_semaphore
mkdir -p "$bundle/semaphore"
cp "$tools"/semaphore-artifacts/node_modules/@zk-kit/semaphore-artifacts/semaphore-10.{wasm,zkey} "$bundle/semaphore"
node --print 'const input = require("./tests/fixtures/witness/semaphore.json");
    const shallow = { merkleProofLength: 10, merkleProofIndex: 718, merkleProofSiblings: input.merkleProofSiblings.slice(0, 10) };
    JSON.stringify({ ...input, ...shallow })' >"$bundle/semaphore/input.json"
