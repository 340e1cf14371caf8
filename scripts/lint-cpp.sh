#!/usr/bin/env bash
# Checks the C++ and CUDA sources with clang-format and clang-tidy. With --fix, it formats them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if [[ $* != "" && $* != --fix ]]; then
    echo "usage: scripts/lint-cpp.sh [--fix]" >&2
    exit 2
fi
source scripts/tools.sh

# Not `git ls-files`, so that it also works in an unpacked archive.
sources() {
    find crates benches -name target -prune -o -type f \
        \( -name '*.cu' -o -name '*.cuh' -o -name '*.h' -o -name '*.c' -o -name '*.cpp' \) "$@"
}

format() {
    sources -exec clang-format "$@" {} +
}

if [[ $* == --fix ]]; then
    format -i
    exit
fi

# Every check runs, so that one pass shows all the findings.
status=0
format --dry-run --Werror || status=1

emulator=crates/proofmill-driver/src/emulator/cpp

# tidy FLAG... < FILES, whose names end in NUL
# The analyser skips included files unless told otherwise, and a module includes all of its code.
tidy() {
    xargs -0 -P "$(nproc)" -I {} clang-tidy --quiet --config-file .clang-tidy {} -- \
        -x c++ -std=c++17 -fno-exceptions -DPROOFMILL_EMULATOR \
        -Xclang -analyzer-opt-analyze-headers "$@"
}

modules=$(mktemp -d)
trap 'rm -rf "$modules"' EXIT
# With every package and feature, this is the build that the tests use too.
cargo run --quiet --locked --all-features --example kernel_sources -- "$modules"

# clang-tidy takes minutes, so it isn't run again on what it has passed.
stamp=${CARGO_TARGET_DIR:-target}/clang-tidy.passed
inputs=$({
    sources -print0 | sort -z | xargs -0 sha256sum
    cat "$modules"/*.cu .clang-tidy scripts/lint-cpp.sh scripts/tools.sh
} | sha256sum)
[[ ! -f $stamp || $(<"$stamp") != "$inputs" ]] || exit "$status"

printf '%s\0' "$emulator"/*.cpp | tidy || status=1
printf '%s\0' "$emulator"/*.cpp | tidy -DPROOFMILL_UCONTEXT || status=1
# Kernels are checked as the emulator builds them, which needs no CUDA toolkit.
printf '%s\0' crates/proofmill-driver/tests/kernels/*.cu "$modules"/*.cu |
    tidy -include "$emulator/entry.h" -include "$emulator/prelude.h" \
        -I crates/proofmill-compute/kernels || status=1
# These three have all the code that only OpenCL's targets compile.
printf '%s\0' "$modules"/{filter,ntt-255bit,sort}.module.cu |
    tidy -DTARGET_WARP_LANES=1 -DTARGET_CARRY_FLAG=0 -DTARGET_EARLY_RETURN=0 -include "$emulator/entry.h" \
        -include "$emulator/prelude.h" -I crates/proofmill-compute/kernels || status=1
for target in "hip --offload=spirv64 --offload-device-only" "cuda --cuda-device-only"; do
    # shellcheck disable=SC2086 # They are separate flags.
    clang-tidy --quiet --config-file .clang-tidy crates/proofmill-driver/tests/kernels/conformance.cu -- \
        -x $target -std=c++17 -nogpuinc -nogpulib -include crates/proofmill-driver/src/compiler/prelude.h || status=1
done
clang-tidy --quiet --config-file .clang-tidy crates/proofmill-capi/tests/drive.c -- \
    -std=c11 -I crates/proofmill-capi/include || status=1
((status)) || echo "$inputs" >"$stamp"
exit "$status"
