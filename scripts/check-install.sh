#!/usr/bin/env bash
# Checks that the last commit installs from git and from its crates, that the npm packages and the wheel install
# and prove, that it proves on aarch64 under qemu-user, and that it compiles for macOS. It makes several builds,
# so it isn't part of test.sh. It needs micromamba, for its compilers, and qemu-aarch64. PACKAGES may name a folder
# that package.sh has filled.
# usage: check-install.sh [git|package|npm|wheel|aarch64|macos]..., by default all
set -euo pipefail
packages=${PACKAGES:+$(realpath "$PACKAGES")}
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh
root=$PWD scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# In a folder that it has built in before, cargo may install an earlier commit's program.
export CARGO_TARGET_DIR=$scratch/target

# The program that is installed under a folder must need nothing of the checkout's.
enter() {
    cp -r examples/cubic "$1/circuit"
    cd "$1/circuit"
    export PROOFMILL_CACHE_DIR=$1/cache
}

prove_with() (
    enter "$1"
    ../bin/proofmill groth16 fullprove input.json circuit.wasm circuit.zkey
    ../bin/proofmill groth16 verify verification_key.json public.json proof.json
    ../bin/proofmill precompile --arch sm_90 --curve bn254
)

from_git() {
    cargo install --locked --git "file://$root" --root "$scratch/git" proofmill-cli
    prove_with "$scratch/git"
}

# The packages name each other by version, so each is patched in where a registry would give it.
from_packages() {
    cargo package --locked --workspace --exclude proofmill-fuzz --exclude proofmill-node --no-verify --target-dir "$scratch"
    local patches=() package folder name
    for package in "$scratch"/package/*.crate; do
        tar -xf "$package" -C "$scratch"
        folder=$(basename "$package" .crate) name=${folder%-*}
        [[ $name == *-cli || $name == *-capi ]] ||
            patches+=(--config "patch.crates-io.$name.path='$scratch/$folder'")
    done
    (cd "$scratch" && cargo install "${patches[@]}" --path proofmill-cli-* --root installed)
    prove_with "$scratch/installed"
}

build_packages() {
    [[ -n $packages ]] || { packages=$scratch/packages && scripts/package.sh "$packages"; }
}

# A package's program must find its kernels, and so leave an empty cache as it is, even on a GPU.
prove_packaged() (
    enter "$1"
    unset PROOFMILL_NVRTC
    [[ $(nvidia-smi -L 2>/dev/null) != *"GPU "[0-9]* ]] || export PROOFMILL_DEVICE=gpu
    time "$2" groth16 fullprove input.json circuit.wasm circuit.zkey
    "$SNARKJS" groth16 verify verification_key.json public.json proof.json
    "$2" doctor | grep -E '^kernels +ok +[0-9]+ ready-made'
    [[ -z $(ls -A "$PROOFMILL_CACHE_DIR") ]]
)

from_npm() {
    build_packages
    npm install --offline --cache "$scratch/empty" --no-audit --no-fund --prefix "$scratch/npm" "$packages"/*.tgz
    prove_packaged "$scratch/npm" "$scratch/npm/node_modules/.bin/proofmill"
    scripts/test-npm.sh "$packages"
}

from_wheel() {
    build_packages
    python3 -m venv "$scratch/wheel"
    "$scratch/wheel/bin/pip" install --no-index --disable-pip-version-check "$packages"/*.whl
    prove_packaged "$scratch/wheel" "$scratch/wheel/bin/proofmill"
}

cross_rust=1.94.0

cross_into() {
    conda_into "$1" "rust=$2" "rust-std-aarch64-unknown-linux-gnu=$2" "rust-std-aarch64-apple-darwin=$2" \
        gcc_impl_linux-aarch64 binutils_impl_linux-aarch64
}

# cross COMMAND TARGET ARGUMENT...
# These targets' libraries are from Rust 1.94, where two features that dependencies use were not yet stable.
cross() {
    install_once cross cross_into $cross_rust
    PATH=$tools/cross/bin:$PATH RUSTC_BOOTSTRAP=1 \
        RUSTFLAGS="-D warnings -A unused_features -Zcrate-attr=feature(cfg_select,if_let_guard)" \
        cargo "$1" --locked --ignore-rust-version --target "$2" "${@:3}"
}

on_aarch64() (
    target=aarch64-unknown-linux-gnu gcc=aarch64-conda-linux-gnu-gcc
    # hashtree-rs runs make, which knows only CC.
    export CC=$gcc HOST_CC=cc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$gcc
    export QEMU_LD_PREFIX=$tools/cross/env/aarch64-conda-linux-gnu/sysroot
    install_once cross cross_into $cross_rust
    QEMU_SET_ENV=LD_LIBRARY_PATH=$(dirname "$("$tools/cross/bin/$gcc" -print-file-name=libgcc_s.so.1)")
    export QEMU_SET_ENV CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64
    cross test $target --package proofmill-cpu --tests
    cross build $target --package proofmill-cli --no-default-features
    mkdir "$scratch/aarch64"
    enter "$scratch/aarch64"
    qemu-aarch64 "$CARGO_TARGET_DIR/$target/debug/proofmill" groth16 fullprove input.json circuit.wasm circuit.zkey
    "$SNARKJS" groth16 verify verification_key.json public.json proof.json
)

# Only a Mac has the headers that the dependencies' C needs, so `true` stands in for its compiler.
# wasmtime needs Rust 1.95, and is left to the workflow's job on macOS.
for_macos() {
    CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true cross check aarch64-apple-darwin \
        --package proofmill --package proofmill-cli --package proofmill-node \
        --no-default-features --features proofmill-cli/bellperson,proofmill-cli/service
}

(($#)) || set -- git package npm wheel aarch64 macos
for check; do
    case $check in
    git) from_git ;;
    package) from_packages ;;
    npm) from_npm ;;
    wheel) from_wheel ;;
    aarch64) on_aarch64 ;;
    macos) for_macos ;;
    *) echo "there is no check called $check" >&2 && exit 2 ;;
    esac
    echo "== $check passed" >&2
done
