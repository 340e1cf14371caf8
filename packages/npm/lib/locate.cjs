// Finds the package that has the native code. As a program, it prints the path of the command.
"use strict";

const path = require("node:path");
const { failure } = require("./errors.cjs");

/** @returns {string} The folder that holds `bin`, `lib` and `share`. */
function nativeFolder() {
  const { version } = require(path.join(__dirname, "../package.json"));
  const name = `proofmill-${process.platform}-${process.arch}-gnu`;
  let manifest;
  try {
    manifest = require.resolve(`${name}/package.json`);
  } catch {
    throw failure(
      "NOT_INSTALLED",
      `the package ${name} is missing; install it beside proofmill. It exists only for Linux on x86-64 with glibc`,
    );
  }
  const found = require(manifest).version;
  if (found !== version) {
    throw failure("NOT_INSTALLED", `${name} is of version ${found}; install ${version}, which is proofmill's`);
  }
  return path.dirname(manifest);
}

if (require.main === module) {
  try {
    console.log(path.join(nativeFolder(), "bin/proofmill"));
  } catch (error) {
    console.error(`error: ${/** @type {Error} */ (error).message}`);
    process.exitCode = 1;
  }
}

module.exports = { nativeFolder };
