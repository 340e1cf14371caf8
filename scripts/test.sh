#!/usr/bin/env bash
# Runs the lints and tests. It needs Rust, a C++ compiler, pip and npm, and installs the rest under
# .tools/. The tests that need a GPU run if there is one. Those of a fleet and of OpenCL, and the
# check of the dependencies, run if micromamba can install their programs, and must if CI is set.
# Those of integrations/filecoin run if it or the bellperson code differs from CI_BASE, by default HEAD~1.
# Those in tests/slow.txt run only until they have passed once in this checkout.
# usage: test.sh [--all], which adds both, larger circuits, more cases of the sweeps, clippy on benches/, and the
# tests that need a GPU, on an OpenCL runtime for the CPU
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if [[ $* != "" && $* != --all ]]; then
    echo "usage: scripts/test.sh [--all]" >&2
    exit 2
fi
source scripts/tools.sh

step() {
    echo "== [${SECONDS}s] $*" >&2
    "$@"
}

skipped=
has_programs=true
if ! { install_servers && install_opencl && install_once cargo-deny conda_into cargo-deny=0.19.0; }; then
    echo "PostgreSQL, SeaweedFS, PoCL, clang or cargo-deny can't be installed, which takes micromamba." >&2
    [[ -z ${CI:-} ]] || exit 1
    has_programs=false skipped=", but the tests of a fleet and of OpenCL, and cargo-deny, were skipped for want of their programs"
fi

peers=(--manifest-path benches/peers/Cargo.toml)
filecoin=(--manifest-path benches/peers/filecoin/Cargo.toml)
integration=(--manifest-path integrations/filecoin/Cargo.toml)
arkworks=(--manifest-path benches/peers/cpu/Cargo.toml)

step cargo fmt --all --check
step cargo fmt "${peers[@]}" --check
step cargo fmt "${filecoin[@]}" --check
step cargo fmt "${arkworks[@]}" --check
step cargo fmt "${integration[@]}" --all --check
step shellcheck --external-sources .ci/run scripts/*.sh benches/sharing/run.sh packages/npm/bin/proofmill
step scripts/lint-js.sh
! $has_programs || step "$tools/cargo-deny/bin/cargo-deny" --locked check licenses bans sources
step cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
step cargo clippy --locked --workspace --no-default-features -- -D warnings
step cargo clippy --locked "${integration[@]}" --workspace --all-targets --all-features -- -D warnings
if [[ $* == --all ]]; then
    export WHOLE_SWEEPS=1
    step cargo clippy --locked "${peers[@]}" --all-targets -- -D warnings
    # treed_gpu asks for a language feature that has since become stable.
    step env RUSTC_BOOTSTRAP=treed_gpu cargo clippy --locked "${filecoin[@]}" --features lint -- -D warnings
    step cargo clippy --locked "${arkworks[@]}" -- -D warnings
fi
step env RUSTDOCFLAGS="-D warnings" cargo doc --locked --workspace --all-features --no-deps
step scripts/lint-cpp.sh

# These are marked as ignored, since each takes minutes.
longest=(larger_circuits every_architecture snarkjs_gives_the_kept_hashes)
# Many tests wait for a server or a timeout, so more run at once than there are cores.
test_options=(--test-threads $(($(nproc) + 2)))
$has_programs || test_options+=(--skip fleet --skip opencl)
if [[ $(nvidia-smi -L 2>/dev/null) == *"GPU "[0-9]* ]]; then
    test_options+=(--include-ignored --skip tmpfs "${longest[@]/#/--skip=}")
else
    echo "There is no GPU, so the tests that need one are left out." >&2
fi
slow_passed=${CARGO_TARGET_DIR:-target}/slow-tests.passed
if [[ $* != --all && -f $slow_passed ]]; then
    mapfile -t -O ${#test_options[@]} test_options < <(sed -n 's/^[a-z]/--skip=&/p' tests/slow.txt)
    skipped+=", and the tests in tests/slow.txt were skipped, since they have passed here before (--all runs them)"
fi
step cargo test --locked --workspace --all-features -- "${test_options[@]}"
touch "$slow_passed"
[[ $* != --all ]] || step cargo test --locked --workspace --all-features --tests -- --ignored "${longest[@]}"
if [[ $* == --all ]] && $has_programs; then
    # The SPIR-V is optimised already, and PoCL would take minutes to do so again for each large kernel. It keeps a
    # whole work-group's variables on one stack.
    (
        ulimit -s 262144
        step env PROOFMILL_TEST_OPENCL=1 POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable \
            cargo test --locked --workspace --all-features --test suite --test prover -- --ignored gpu
    )
fi
# With --tests, cargo builds the addon from what it has just compiled.
step cargo build --locked --workspace --all-features --lib --bins --tests
built=${CARGO_TARGET_DIR:-target}/debug packed=$(mktemp -d)
trap 'rm -rf "$packed"' EXIT
install -D --strip "$built/proofmill" "$packed/prefix/bin/proofmill"
install -D --strip "$built/libproofmill_node.so" "$packed/prefix/lib/proofmill.node"
step scripts/pack-npm.sh "$packed/prefix" "$packed"
step scripts/test-npm.sh "$packed"
if unshare --map-root-user --mount mount -t tmpfs tmpfs /tmp 2>/dev/null; then
    step cargo test --locked --workspace --all-features --test cli --test service -- --ignored tmpfs
else
    skipped+=", and the tests of a full disk were skipped, since no tmpfs can be mounted"
fi
if [[ $* == --all ]] || ! git diff --quiet "${CI_BASE:-HEAD~1}" -- integrations crates/proofmill/src/bellperson; then
    step cargo test --locked --release "${integration[@]}" --workspace --all-features --tests -- --test-threads 4
else
    skipped+=", and the tests of integrations/filecoin were skipped, since its code is unchanged"
fi
echo "== [${SECONDS}s] everything passed$skipped" >&2
