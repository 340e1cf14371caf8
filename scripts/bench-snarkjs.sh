#!/usr/bin/env bash
# Times whole commands on the CPU against snarkjs, and prints the rows of docs/performance.md. proofmill's times are
# medians of three, and snarkjs's are single runs. Every file that proofmill writes is checked: a deterministic
# one against snarkjs's bytes, and any other by one of snarkjs's verify commands.
# usage: bench-snarkjs.sh PROOFMILL, which is a release build
set -euo pipefail
proofmill=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh
semaphore=$PWD/tests/fixtures/witness/semaphore.circom
# The npm package of circom sees little beyond its folder.
work=$(mktemp -d -p "$tools/circuits")
trap 'rm -rf "$work"' EXIT
cd "$work"
export PROOFMILL_DEVICE=cpu TIMEFORMAT=%R

# Shows a command's output only if it fails.
quietly() {
    "$@" </dev/null >log 2>&1 || { cat log >&3 && return 1; }
}
exec 3>&2

# race LABEL OUTPUT ARGUMENT..., where OUTPUT is the argument that names the result, or else -
# It leaves proofmill's result in OUTPUT, and snarkjs's in `theirs`.
race() {
    local ours theirs
    theirs=$({ time quietly "$SNARKJS" "${@:3}"; } 2>&1)
    [[ $2 == - ]] || mv "$2" theirs
    ours=$(for _ in 1 2 3; do
        rm -f -- "$2"
        { time quietly "$proofmill" "${@:3}"; } 2>&1 || exit
    done | sort -n | sed -n 2p)
    awk '{ printf "| %s | %.3f | %.2f | %.1f× |\n", label, $1, $2, $2 / $1 }' label="$1" <<<"$ours $theirs"
}

race_to_same_bytes() {
    race "$@"
    cmp "$2" theirs
}

# compile NAME, from the source on stdin
compile() {
    cat >"$1.circom"
    (cd .. && quietly "$tools/circom/node_modules/.bin/circom2" "${work##*/}/$1.circom" --O1 --r1cs -o "${work##*/}" \
        -l node_modules -l node_modules/circomlib/circuits -l node_modules/@zk-kit/binary-merkle-root.circom/src)
}

for depth in 2 20; do
    sed "s/Semaphore(32)/Semaphore($depth)/" "$semaphore" | compile "semaphore$depth"
done
beacon=(0102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f 10)

race_to_same_bytes "powersoftau new" 0.ptau powersoftau new bn128 14 0.ptau
race "powersoftau contribute" 1.ptau powersoftau contribute 0.ptau 1.ptau -e=one
race_to_same_bytes "powersoftau export challenge" challenge powersoftau export challenge 1.ptau challenge
race "powersoftau challenge contribute" response powersoftau challenge contribute bn128 challenge response -e=two
race_to_same_bytes "powersoftau import response" 2.ptau powersoftau import response 1.ptau response 2.ptau
race_to_same_bytes "powersoftau beacon" 3.ptau powersoftau beacon 2.ptau 3.ptau "${beacon[@]}"
race_to_same_bytes "powersoftau prepare phase2" 4.ptau powersoftau prepare phase2 3.ptau 4.ptau
race "powersoftau verify" - powersoftau verify 4.ptau
race_to_same_bytes "powersoftau truncate" 4_13.ptau powersoftau truncate 4.ptau
race_to_same_bytes "powersoftau convert" 5.ptau powersoftau convert 4.ptau 5.ptau

race_to_same_bytes "groth16 setup" 0.zkey groth16 setup semaphore20.r1cs 4.ptau 0.zkey
race_to_same_bytes "plonk setup" plonk.zkey plonk setup semaphore2.r1cs 4.ptau plonk.zkey
race "zkey contribute" 1.zkey zkey contribute 0.zkey 1.zkey -e=three
race_to_same_bytes "zkey export bellman" challenge zkey export bellman 1.zkey challenge
race "zkey bellman contribute" response zkey bellman contribute bn128 challenge response -e=four
race_to_same_bytes "zkey import bellman" 2.zkey zkey import bellman 1.zkey response 2.zkey
race_to_same_bytes "zkey beacon" 3.zkey zkey beacon 2.zkey 3.zkey "${beacon[@]}"
race "zkey verify" - zkey verify semaphore20.r1cs 4.ptau 3.zkey

# Each row has the constant, and a number of terms whose coefficients are full-width.
for terms in 4 16 64; do
    compile terms <<END
pragma circom 2.1.5;
template Terms(rows, terms) {
    signal input x[rows];
    signal y[rows];
    var coefficient = 1 / 7;
    for (var i = 0; i < rows; i++) {
        var sum = 1;
        for (var j = 0; j < terms; j++) {
            coefficient = coefficient * coefficient + 3;
            sum += coefficient * x[(i + j) % rows];
        }
        y[i] <== sum * x[i];
    }
}
component main = Terms(16000, $terms);
END
    race_to_same_bytes "groth16 setup, $terms terms" terms.zkey groth16 setup terms.r1cs 4.ptau terms.zkey
    rm terms.zkey
done

for case in groth16:18 fflonk:14; do
    scheme=${case%:*} power=${case#*:}
    quietly "$proofmill" bench "$scheme" --log-n "$power" --runs 1 --write "$scheme"
    race "$scheme prove, 2^$power" proof.json "$scheme" prove "$scheme"/{circuit.zkey,witness.wtns} proof.json public.json
    quietly "$SNARKJS" "$scheme" verify "$scheme/verification_key.json" public.json proof.json
done
