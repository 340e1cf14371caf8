#!/usr/bin/env bash
# Runs Prettier, ESLint and TypeScript's checker on the npm package.
# usage: lint-js.sh [--fix]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/tools.sh
install_javascript_linters
modules=$tools/javascript/node_modules
cd packages/npm
[[ ${1:-} == --fix ]] && mode=--write || mode=--check
"$modules/.bin/prettier" --log-level warn --print-width 120 "$mode" .
NODE_PATH=$modules "$modules/.bin/eslint" --max-warnings 0 .
"$modules/.bin/tsc" --typeRoots "$modules/@types"
