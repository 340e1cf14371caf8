// Errors, each with a stable code.
"use strict";

/** @typedef {import("../index.d.cts").ErrorCode} ErrorCode */

/** @type {WeakSet<object>} */
const ours = new WeakSet();

/**
 * @param {ErrorCode} code
 * @param {string} message The cause and then, after a semicolon, the way out.
 * @param {ErrorOptions} [options]
 */
function failure(code, message, options) {
  const error = Object.assign(new Error(message, options), { code });
  if (code === "ABORT_ERR") error.name = "AbortError";
  ours.add(error);
  return error;
}

/**
 * Runs `work`, and gives a code to whatever it throws that isn't one of our errors already.
 * @template T
 * @param {ErrorCode} code
 * @param {string} what What failed.
 * @param {() => T} work
 * @returns {T}
 */
function coded(code, what, work) {
  try {
    return work();
  } catch (cause) {
    if (cause instanceof Object && ours.has(cause)) throw cause;
    throw failure(code, `${what}: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}

module.exports = { coded, failure };
