// Turns callers' files and values into a call's inputs, and fills their outputs.
"use strict";

const path = require("node:path");
const { isUint8Array } = require("node:util/types");
const { coded, failure } = require("./errors.cjs");

/**
 * A path, or bytes with a name for errors. A `key` or a `wasm` stays prepared between calls.
 * @typedef {string | { name: string, parts: Uint8Array[], role?: "key" | "wasm" }} Input
 */

/** The size of each part of a `bigMem` file. */
const PAGE_BYTES = 1 << 22;

/**
 * It is resolved now, in case the process changes its folder.
 * @param {any} file
 * @returns {string | undefined}
 */
function pathOf(file) {
  const given = file?.type === "file" ? file.fileName : file;
  return typeof given === "string" && /^[^\0\p{Surrogate}]+$/u.test(given) ? path.resolve(given) : undefined;
}

/**
 * @param {string} what What the file should be, such as `the key`.
 * @param {any} file
 * @param {"key" | "wasm"} [role]
 * @returns {Input}
 */
function input(what, file, role) {
  const parts = file?.type === "bigMem" ? file.data : [file?.type === "mem" ? file.data : file];
  if (Array.isArray(parts) && parts.every(isUint8Array)) return { name: what, parts: [...parts], role };
  const found = pathOf(file);
  if (found) return found;
  throw failure("BAD_ARGUMENT", `${what} is no file; give a path, a Uint8Array, or {type: "mem"} with its data`);
}

/**
 * @param {any} file
 * @returns {{ path?: string, fill: (bytes: Uint8Array) => void }}
 */
function output(file) {
  const paged = (/** @type {Uint8Array} */ bytes) =>
    Array.from({ length: Math.ceil(bytes.length / PAGE_BYTES) }, (_, page) =>
      bytes.subarray(page * PAGE_BYTES, (page + 1) * PAGE_BYTES),
    );
  if (file?.type === "mem") return { fill: (bytes) => (file.data = bytes) };
  if (file?.type === "bigMem") return { fill: (bytes) => (file.data = paged(bytes)) };
  const found = pathOf(file);
  if (found) return { path: found, fill() {} };
  throw failure("BAD_ARGUMENT", `the output is no file; give a path, or {type: "mem"} to receive its data`);
}

/**
 * The outputs whose paths begin with `prefix`. A placeholder for the rest keeps any final slash or dot.
 * @param {string} prefix
 * @returns {ReturnType<typeof output>}
 */
const prefixed = (prefix) => ({ path: path.resolve(`${prefix}0`).slice(0, -1), fill() {} });

/**
 * Takes a value's text now, so that the caller is free to change it. Its numbers may be bigints or hexadecimal.
 * @param {string} what
 * @param {unknown} value
 * @returns {Input}
 */
function json(what, value) {
  /** @type {(key: string, item: any) => unknown} */
  const replacer = (key, item) => {
    switch (typeof item) {
      case "bigint":
        return item.toString();
      case "string":
        return item.startsWith("0x") && /^0x[0-9a-f]{1,128}$/i.test(item) ? BigInt(item).toString() : item;
      case "number":
        if (Number.isSafeInteger(item)) return item;
        throw failure(
          "BAD_INPUT",
          `${what}: "${key}" is a fraction or beyond 2^53, so it may have been rounded; give a bigint or a string`,
        );
      case "undefined":
        return null;
      default:
        return ArrayBuffer.isView(item) ? Array.from(/** @type {Uint8Array} */ (item)) : item;
    }
  };
  return { name: what, parts: [coded("BAD_INPUT", what, () => Buffer.from(JSON.stringify(value, replacer)))] };
}

module.exports = { input, json, output, prefixed };
