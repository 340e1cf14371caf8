#!/usr/bin/env bash
# Shows sharing and recovery on GPU 0. It needs a C++ compiler and the CUDA toolkit's headers.
# usage: run.sh FOLDER, which has `proofmill` and the `preemption` example, both built for release
set -euo pipefail
PATH=$(realpath "$1"):$PATH
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
toolkit=$(dirname "$(realpath "$(command -v nvcc)")")/..
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PROOFMILL_DEVICE=gpu:0 PROOFMILL_LOCK_DIR=$scratch/locks

background() {
    proofmill bench groth16 --log-n 24 --runs "$1" --priority background --json
}

# Making the key takes one lease, and the proofs take later ones.
until_proving() {
    local used=0
    while ((used < 16000)); do
        sleep 0.2
        used=$(nvidia-smi -i 0 --query-gpu=memory.used --format=csv,noheader,nounits)
    done
    sleep 1
}

echo "== the background proof alone"
background 9

echo "== with urgent jobs beside it"
background 80 &
until_proving
preemption
proofmill devices
wait $!

echo "== with urgent jobs that don't fit beside it"
background 90 &
until_proving
preemption --crowd
wait $!

echo "== after an illegal access"
c++ -shared -fPIC -o illegal.so "$here/illegal_access.cpp" \
    -I "$toolkit/include" -L "$toolkit/lib64/stubs" -lcuda
proofmill bench groth16 --log-n 22 --runs 1 --write . >/dev/null
LD_PRELOAD=$PWD/illegal.so proofmill groth16 prove circuit.zkey witness.wtns proof.json public.json --json
proofmill groth16 verify verification_key.json public.json proof.json
