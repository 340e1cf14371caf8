#!/usr/bin/env bash
# Tests the npm packages that are in FOLDER, as users have them: in a project outside the checkout, where they
# take the place of snarkjs. With --bench, it runs the benchmark there instead.
# usage: test-npm.sh FOLDER [--bench]
set -euo pipefail
packages=$(realpath "$1") project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh
install_semaphore
install_javascript_linters

cp packages/npm/tests/* "$project"
cp "$packages"/proofmill-[0-9]*.tgz "$project/proofmill.tgz"
cp "$packages"/proofmill-linux-x64-gnu-*.tgz "$project/proofmill-linux-x64-gnu.tgz"
export CHECKOUT=$PWD TOOLS=$tools
cd "$project"
npm_into . --prefer-offline
if [[ ${2:-} == --bench ]]; then
    node bench.mjs
else
    "$tools/javascript/node_modules/.bin/tsc" --typeRoots "$tools/javascript/node_modules/@types"
    node --test ./*.test.?js
fi
