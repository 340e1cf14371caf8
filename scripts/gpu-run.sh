#!/usr/bin/env bash
# Runs the GPU's tests, the sanitizer and the benchmarks of docs/performance.md, from the programs that
# gpu-bundle.sh built. It needs this checkout, the CUDA toolkit and 110 GiB of memory, but no Rust or
# network. A part that fails is named, and the others still run.
# usage: gpu-run.sh FOLDER [PART...], by default all of them
set -uo pipefail
parts=(tests sanitizer sppark proofs tables skew memory commands witnesses jobs semaphore ceremony
    large_ceremony bellperson filecoin porep window commp trees service sharing launches opencl)
bundle=$(realpath "$1") root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..") origin=$PWD
(($# == 1)) || parts=("${@:2}")
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
PATH=$bundle:$PATH
export PROOFMILL_CACHE_DIR=${PROOFMILL_CACHE_DIR:-$scratch/cache} PROOFMILL_DEVICE=gpu
export PROOFMILL_TUNE_FILE=$scratch/none CARGO_BIN_EXE_proofmill=$bundle/proofmill
export CARGO_TARGET_TMPDIR=$scratch TIMEFORMAT='%R s'

# run_tests PROGRAM ARGUMENT..., under any WRAPPER
run_tests() {
    local name
    name=$(basename "$1")
    echo "-- $name"
    CARGO_MANIFEST_DIR=$root/crates/${name%.*} env -u PROOFMILL_DEVICE ${WRAPPER:+"${WRAPPER[@]}"} \
        "$@" --ignored --skip tmpfs --skip every_architecture --skip snarkjs_gives --quiet
}

part_tests() {
    local program skips=() status=0
    if [[ ! -d $root/.tools/snarkjs ]]; then
        echo "skipped: the tests that need snarkjs, which scripts/test.sh installs"
        skips=(--skip snarkjs --skip real_circuit)
    fi
    for program in "$bundle"/tests/proofmill*; do
        run_tests "$program" "${skips[@]}" || status=1
    done
    return $status
}

part_sanitizer() {
    local tool WRAPPER
    for tool in memcheck racecheck; do
        WRAPPER=(compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no)
        for work in groth16 plonk fflonk; do
            "${WRAPPER[@]}" proofmill bench $work --log-n 13 --runs 1 | grep -E 'checked|SUMMARY'
        done
    done
    # Checking every launch of the chains for races would take far too long.
    "${WRAPPER[@]}" --kernel-name kns=add_chains --launch-count 2 \
        proofmill bench msm --group g2 --table --log-n 18 --runs 1 | grep -E 'arrange|SUMMARY'
    WRAPPER[2]=memcheck
    run_tests "$bundle/tests/proofmill-compute.suite"
}

# It leaves speed.svg in the folder that this was started in.
part_sppark() {
    cd "$origin"
    proofmill-peers
}

part_proofs() {
    proofmill bench groth16 --log-n 12,16,20,22,24 --runs 9
    proofmill bench groth16 --log-n 12,16,20,22,24 --runs 9 --shape bits
    proofmill bench plonk --log-n 20,22,24 --runs 9
    proofmill bench plonk --log-n 22 --runs 5 --curve bls12-381
    proofmill bench fflonk --log-n 16,20 --runs 9
}

part_tables() {
    proofmill bench msm --log-n 16,20,22,24 --runs 1 --table | grep -E 'msm|preparing|memory'
}

part_skew() {
    for curve in bn254 bls12-381; do for group in g1 g2; do for shape in dense equal bits small; do
        proofmill bench msm --curve $curve --group $group --shape $shape --log-n 22 --runs 9 | grep msm
    done; done; done
}

part_memory() {
    for option in --gpu-memory={12,6,3,1}GiB --device=gpu:0,0; do
        printf '%s: ' "$option"
        proofmill bench groth16 --log-n 24 --runs 5 "$option" | grep checked
    done
    proofmill bench plonk --log-n 22 --runs 5 --gpu-memory 4GiB | grep checked
}

part_commands() {
    proofmill bench groth16 --log-n 11 --runs 1 --write . >/dev/null
    time PROOFMILL_CACHE_DIR=$PWD/empty proofmill groth16 prove circuit.zkey witness.wtns
    proofmill bench groth16 --log-n 22 --runs 9 --write . | grep -E 'checked|file'
    for _ in 1 2 3; do time proofmill groth16 prove circuit.zkey witness.wtns; done
    proofmill groth16 verify
    proofmill bench groth16 --log-n 20 --runs 1 --write . >/dev/null
    for _ in 1 2 3; do time proofmill groth16 prove circuit.zkey witness.wtns --device cpu; done
}

# Starts a server for the folder `keys`, and sets its `url`.
serve() {
    coproc proofmill serve --keys keys --state state --listen 127.0.0.1:0
    trap 'kill $COPROC_PID' EXIT
    read -r _ _ url <&"${COPROC[0]}"
}

part_witnesses() {
    local module name
    mkdir keys
    serve
    for module in "$bundle"/corpus/*.wasm; do
        name=$(basename "$module" .wasm)
        echo "-- $name"
        proofmill bench witness "$module" "${module%.*}.json"
        proofmill precompile "$module" "${module%.*}.json"
        proofmill groth16 dev-setup "${module%.*}.r1cs" "keys/$name.zkey"
        cp "$module" keys
        for clients in 1 32; do
            proofmill loadtest proofs "keys/$name.zkey" "${module%.*}.json" --server "$url" \
                --clients $clients --seconds 6 | grep -v '^memory'
        done
    done
}

# median RUNS COMMAND..., in seconds
median() {
    for _ in $(seq "$1"); do
        { time "${@:2}" >/dev/null 2>&3; } 3>&2 2>>seconds
    done
    sort -n seconds | sed -n "$((($1 + 1) / 2))p"
    rm seconds
}

# Whole commands from input.json, without and then with their circuits' tapes.
part_jobs() {
    local module device email=$bundle/corpus/email
    # Another part may have left tapes beside the kernels.
    install -D -t cache "$PROOFMILL_CACHE_DIR"/*.cubin
    export PROOFMILL_CACHE_DIR=$PWD/cache
    proofmill groth16 dev-setup "$email.r1cs" email.zkey
    for tapes in without with; do
        echo "-- $tapes tapes"
        for module in "$bundle"/corpus/*.wasm; do
            [[ $tapes == without ]] || proofmill precompile "$module" "${module%.*}.json" >/dev/null
            printf 'wtns calculate, %s: ' "$(basename "$module" .wasm)"
            median 11 proofmill wtns calculate "$module" "${module%.*}.json" witness.wtns
        done
        for device in cpu gpu; do
            printf 'groth16 fullprove, email, %s: ' $device
            median 5 proofmill groth16 fullprove "$email".{json,wasm} email.zkey --device $device
        done
    done
}

# Semaphore's published key, of depth 10.
part_semaphore() {
    cp -r "$bundle/semaphore" keys
    serve
    for clients in 1 32 128; do
        proofmill loadtest proofs keys/semaphore-10.zkey keys/input.json --server "$url" \
            --clients $clients --seconds 6 | grep -v '^memory'
    done
}

part_bellperson() {
    groth16-cuda "$bundle/proofmill" .
    groth16-supraseal "$bundle/proofmill" .
}

# Runs a command, and prints its peak resident memory to stderr.
with_peak() {
    python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"host memory: {peak / 2**20:.2f} GiB", file=sys.stderr)' "$@"
}

measured() {
    echo "-- $1 $2"
    time with_peak proofmill "$@" </dev/null >/dev/null
}

# ceremony POWER R1CS, which leaves the key in 1.zkey
ceremony() {
    measured powersoftau new bn128 "$1" 0.ptau
    measured powersoftau contribute 0.ptau 1.ptau
    measured powersoftau prepare phase2 1.ptau 2.ptau
    rm 0.ptau 1.ptau
    measured powersoftau verify 2.ptau
    measured groth16 setup "$2" 2.ptau 0.zkey
    measured zkey contribute 0.zkey 1.zkey
    measured zkey verify "$2" 2.ptau 1.zkey
}

part_ceremony() {
    ceremony 20 "$bundle/corpus/signed.r1cs"
    measured groth16 fullprove "$bundle"/corpus/signed.{json,wasm} 1.zkey
}

part_large_ceremony() {
    bit_circuit 24
    ceremony 24 bits.r1cs
    measured groth16 prove 1.zkey bits.wtns
}

part_filecoin() {
    export FIL_PROOFS_PARAMETER_CACHE=$PWD
    filecoin-bench winning-32GiB --runs 21
    filecoin-bench porep-512MiB
    for peer in real-cuda real-supraseal; do $peer winning-32GiB porep-512MiB; done
}

part_porep() {
    FIL_PROOFS_PARAMETER_CACHE=$PWD filecoin-bench porep-32GiB --beside-in 24GiB
}

part_window() {
    FIL_PROOFS_PARAMETER_CACHE=$PWD filecoin-bench window-32GiB --beside-in 24GiB --cold matrices
}

# 32 GiB with no zeros to skip, written by many processes since one is slow.
make_sector() {
    head -c 256M /dev/urandom >block
    fallocate --length 32GiB sector
    seq 0 127 | xargs -P 16 -I @ dd if=block of=sector bs=256M seek=@ conv=notrunc status=none
}

part_commp() {
    make_sector
    for device in gpu gpu gpu cpu; do time proofmill commp sector --device $device | grep CommP; done
}

part_trees() {
    treed "$bundle/proofmill" .
    make_sector
    for device in gpu cpu; do
        rm -f tree
        time with_peak proofmill treed sector tree --device $device | tee $device
    done
    cmp gpu cpu
}

part_service() {
    proofmill bench groth16 --log-n 20 --runs 1 --write keys >/dev/null
    serve
    proofmill loadtest proofs keys/circuit.zkey keys/witness.wtns --server "$url" --seconds 30
}

part_sharing() {
    "$root/benches/sharing/run.sh" "$bundle"
    proofmill bench groth16 --log-n 20 --runs 1 --write . >/dev/null
    beside "$bundle/proofmill" .
}

# The tests have kernels of their own, so they need clang.
part_opencl() {
    export PROOFMILL_CACHE_DIR=$bundle/opencl
    for device in gpu opencl; do
        proofmill bench groth16 --log-n 16,20,22 --runs 9 --device $device
    done
    groth16-opencl "$bundle/proofmill" .
    if ! command -v "${PROOFMILL_CLANG:-clang-22}" >/dev/null; then
        echo "skipped: the tests through OpenCL, which need clang 22"
        return
    fi
    CARGO_MANIFEST_DIR=$root/crates/proofmill-driver "$bundle/tests/proofmill-driver.driver" conformance::opencl --quiet
    for program in proofmill-compute.suite proofmill.prover; do
        PROOFMILL_TEST_OPENCL=1 run_tests "$bundle/tests/$program"
    done
}

part_launches() {
    queue
}

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
grep -m 1 'model name' /proc/cpuinfo
proofmill precompile || exit
failed=()
for part in "${parts[@]}"; do
    echo "== [${SECONDS}s] $part"
    mkdir "$scratch/$part"
    (
        set -e
        cd "$scratch/$part"
        "part_$part"
    )
    # Within a condition, `set -e` would have no effect.
    status=$?
    ((status == 0)) || failed+=("$part")
    rm -rf "${scratch:?}/$part"
done
echo "== [${SECONDS}s] failed: ${failed[*]:-nothing}"
((${#failed[@]} == 0))
