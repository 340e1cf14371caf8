#!/usr/bin/env bash
# Packs the two npm packages. PREFIX holds bin/proofmill, lib/proofmill.node and any share/proofmill/kernels.
# usage: pack-npm.sh PREFIX FOLDER
set -euo pipefail
mkdir -p "$2"
prefix=$(realpath "$1") out=$(realpath "$2") stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$(dirname "${BASH_SOURCE[0]}")/.."
read -r _ version < <("$prefix/bin/proofmill" --version)
native=proofmill-linux-x64-gnu

cp -r packages/npm "$stage/proofmill"
cp -r packages/npm-linux-x64-gnu "$stage/$native"
cp -r "$prefix"/* "$stage/$native"
node packages/npm/write-templates.cjs "$prefix/lib/proofmill.node" "$stage/proofmill/templates"
# ejs travels inside the package, so that installing it downloads nothing.
npm install --prefix "$stage/proofmill" --loglevel error --no-audit --no-fund --no-package-lock --ignore-scripts >&2
npm pkg set --prefix "$stage/proofmill" "optionalDependencies.$native=$version"
for package in proofmill $native; do
    cp LICENSE-MIT LICENSE-APACHE packages/README.md "$stage/$package"
    npm pkg set --prefix "$stage/$package" "version=$version"
    (cd "$stage/$package" && npm pack --loglevel error --pack-destination "$out")
done
