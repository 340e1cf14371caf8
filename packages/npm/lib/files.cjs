// Turns callers' files and values into a call's inputs, and fills their outputs.
"use strict";

const path = require("node:path");
const { isBoxedPrimitive, isUint8Array } = require("node:util/types");
const { coded, failure } = require("./errors.cjs");
const { paced } = require("./pacing.cjs");

/**
 * A path, or bytes with a name for errors. A `key` or a `wasm` stays prepared between calls.
 * @typedef {string | { name: string, parts: Uint8Array[], text?: Iterable<string>, role?: "key" | "wasm" }} Input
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

/** An array's text is made this many items at a time, which takes well under a millisecond. */
const ITEMS_AT_ONCE = 256;
const MAX_DEPTH = 128;

/**
 * A copy of a value as plain data. That is far faster than making its text.
 * @param {any} value
 * @param {number} depth
 * @returns {any}
 */
function snapshot(value, depth) {
  if (typeof value !== "object" || value === null) return value;
  if (depth > MAX_DEPTH) throw new Error(`it is circular, or nested over ${MAX_DEPTH} deep; give plain data`);
  if (Array.isArray(value)) return value.map((item) => snapshot(item, depth + 1));
  if (ArrayBuffer.isView(value)) return Array.from(/** @type {Uint8Array} */ (value));
  if (isBoxedPrimitive(value)) return value.valueOf();
  // A library's big number is read from its `toString`. bn.js's `toJSON` gives hexadecimal that can pass for decimal.
  const text = typeof value.toString === "function" ? value.toString() : "";
  if (/^(-?[0-9]+|0x[0-9a-f]+)$/i.test(text)) return text;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, snapshot(item, depth + 1)]));
}

/**
 * A snapshot's JSON, in short pieces. Its numbers may be bigints or hexadecimal.
 * @param {string} what
 * @param {string} key The nearest name above it.
 * @param {any} value
 * @returns {Generator<string>}
 */
function* pieces(what, key, value) {
  const isLeaf = (/** @type {unknown} */ item) => typeof item !== "object" || item === null;
  const leaf = (/** @type {unknown} */ item) => {
    if (typeof item === "bigint") return `"${item}"`;
    if (typeof item === "string" && /^0x[0-9a-f]{1,128}$/i.test(item)) return `"${BigInt(item)}"`;
    if (typeof item !== "number" || Number.isSafeInteger(item)) return JSON.stringify(item) ?? "null";
    throw failure(
      "BAD_INPUT",
      `${what}: "${key}" is a fraction or beyond 2^53, so it may have been rounded; give a bigint or a string`,
    );
  };
  if (isLeaf(value)) return yield leaf(value);
  const isArray = Array.isArray(value);
  const names = isArray ? undefined : Object.keys(value).filter((name) => typeof value[name] !== "function");
  let text = isArray ? "[" : "{";
  for (let index = 0; index < (names ?? value).length; index++) {
    const item = value[names?.[index] ?? index];
    text += `${index > 0 ? "," : ""}${names ? `${JSON.stringify(names[index])}:` : ""}`;
    if (isLeaf(item) && !names && (index + 1) % ITEMS_AT_ONCE > 0) {
      text += leaf(item);
    } else {
      yield text;
      yield* pieces(what, names?.[index] ?? key, item);
      text = "";
    }
  }
  yield text + (isArray ? "]" : "}");
}

/**
 * Copies a value now, so that the caller is free to change it. Its text is made later, in turns.
 * @param {string} what
 * @param {any} value
 * @returns {Input}
 */
function json(what, value) {
  if (typeof value?.then === "function") throw failure("BAD_INPUT", `${what}: this is a promise; await it first`);
  if (typeof value === "string" || Buffer.isBuffer(value)) {
    throw failure("BAD_INPUT", `${what}: this is a path or text; give what JSON.parse makes of the file`);
  }
  const copy = coded("BAD_INPUT", what, () => snapshot(value, 0));
  return { name: what, parts: [], text: pieces(what, "", copy) };
}

/**
 * Turns any text that an input is still waiting for into its bytes.
 * @param {Input} file
 * @param {AbortSignal | undefined} signal
 */
async function complete(file, signal) {
  if (typeof file === "string" || !file.text) return;
  let text = "";
  await paced(file.text, signal, (piece) => {
    text += piece;
    if (text.length < 1 << 16) return;
    file.parts.push(Buffer.from(text));
    text = "";
  });
  file.parts.push(Buffer.from(text));
  delete file.text;
}

module.exports = { complete, input, json, output, prefixed };
