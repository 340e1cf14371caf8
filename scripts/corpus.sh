#!/usr/bin/env bash
# Builds real circuits for `proofmill bench witness`, each as NAME.wasm, NAME.r1cs and NAME.json. Their libraries
# come from npm. Set CIRCOM to a native circom, which is several times faster than the one that is installed here.
# `signed` is too large for that one.
# usage: corpus.sh FOLDER [NAME...], by default semaphore sha256 rsa regex email, and with CIRCOM signed
set -euo pipefail
mkdir -p "$1"
corpus=$(realpath "$1") names=("${@:2}")
((${#names[@]})) || names=(semaphore sha256 rsa regex email ${CIRCOM:+signed})
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh
fixtures=$PWD/tests/fixtures circom=${CIRCOM:-$tools/circom/node_modules/.bin/circom2}

# The npm package of circom sees little beyond its folder.
work=$(mktemp -d -p "$tools/circuits")
trap 'rm -rf "$work"' EXIT
cd "$tools/circuits"
for name in "${names[@]}"; do
    if [[ $name == signed ]]; then
        sed 's/= Signed(1)/= Signed(32)/' "$fixtures/circom/circuits/signed.circom" >"$work/$name.circom"
        cp "$fixtures/circom/circuits/signed.json" "$corpus"
    else
        cp "$fixtures/witness/$name.circom" "$work"
        cp "$fixtures/witness/$name.json" "$corpus"
    fi
    "$circom" "${work##*/}/$name.circom" --O1 --wasm --r1cs -o "${work##*/}" -l node_modules \
        -l node_modules/circomlib/circuits -l node_modules/@zk-kit/binary-merkle-root.circom/src
    mv "$work/$name.r1cs" "$work/${name}_js/$name.wasm" "$corpus"
done
