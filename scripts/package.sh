#!/usr/bin/env bash
# Builds the two npm packages and the Python wheel, for Linux on x86-64 with glibc 2.28 or later. It needs
# Rust, npm, pip and micromamba, and no GPU.
# usage: package.sh FOLDER
set -euo pipefail
if (($# != 1)); then
    echo "usage: scripts/package.sh FOLDER" >&2
    exit 2
fi
mkdir -p "$1"
out=$(realpath "$1") stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh

glibc=2.28 architectures=sm_75,sm_80,sm_86,sm_90,sm_100,sm_120,spirv,ptx

old_glibc_into() {
    conda_into "$1" gcc_impl_linux-64=13 "sysroot_linux-64=$2" &&
        # conda's compiler would otherwise make programs look for libraries in its own folder.
        sed -i -E 's|%\{!static:-rpath [^}]*\}||' "$1"/env/lib/gcc/*/*/specs
}

install_once old-glibc old_glibc_into $glibc
# A CUDA 12 driver can't load what NVRTC 13 compiles, and sm_100 and sm_120 need 12.8.
install_once nvrtc-12 pip_into nvidia-cuda-nvrtc-cu12==12.9.86
install_opencl
install_once wheel pip_into wheel==0.48.0

# One build makes both programs, which share nearly all of their code.
compiler=$tools/old-glibc/bin/x86_64-conda-linux-gnu-gcc target=$PWD/target/packages
CC=$compiler CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$compiler \
    cargo build --locked --release --target-dir "$target" --package proofmill-cli --package proofmill-node
prefix=$stage/prefix
install -D "$target/release/proofmill" "$prefix/bin/proofmill"
install -D "$target/release/libproofmill_node.so" "$prefix/lib/proofmill.node"

for program in "$prefix"/{bin,lib}/*; do
    newest=$(readelf --version-info "$program" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
    if ! sort --check=quiet -V <<<"$newest"$'\n'$glibc || [[ $(readelf --dynamic "$program") =~ R(UN)?PATH ]]; then
        echo "${program##*/} needs glibc $newest, or names a folder of this machine" >&2
        exit 1
    fi
done

# A warning would mean that another NVRTC had been taken.
PROOFMILL_NVRTC=$tools/nvrtc-12 PROOFMILL_CACHE_DIR=$prefix/share/proofmill/kernels \
    "$prefix/bin/proofmill" precompile --arch $architectures 2>&1 | tee "$stage/log" >&2
if grep -q '^warning' "$stage/log"; then
    exit 1
fi

scripts/pack-npm.sh "$prefix" "$out"

# pip puts a wheel's scripts in PREFIX/bin and its data in PREFIX, which is where the program looks.
read -r _ version < <("$prefix/bin/proofmill" --version)
wheel=$stage/wheel/proofmill-$version
install -D "$prefix/bin/proofmill" "$wheel.data/scripts/proofmill"
mkdir "$wheel.data/data"
cp -r "$prefix/share" "$wheel.data/data"
install -D -m 644 -t "$wheel.dist-info/licenses" LICENSE-MIT LICENSE-APACHE
{ sed "s/@VERSION@/$version/" packages/wheel/METADATA && echo && cat packages/README.md; } >"$wheel.dist-info/METADATA"
sed "s/@GLIBC@/${glibc/./_}/" packages/wheel/WHEEL >"$wheel.dist-info/WHEEL"
PYTHONPATH=$tools/wheel python3 -m wheel pack "$stage/wheel" --dest-dir "$out"
