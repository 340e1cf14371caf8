// Runs one operation of the native addon, whose side is in crates/proofmill-node.
"use strict";

const path = require("node:path");
const { coded, failure } = require("./errors.cjs");
const { complete } = require("./files.cjs");
const { nativeFolder } = require("./locate.cjs");
const { Semaphore, checkAborted, inTurn, onAbort, paced, takeTurn } = require("./pacing.cjs");

/**
 * @typedef {import("./files.cjs").Input} Input
 * @typedef {{ level: "circuit" | "error" | "warn" | "info", text: string }} Line
 * @typedef {object} Reply
 * @property {{ code: import("../index.d.cts").ErrorCode, message: string }} [failure]
 * @property {string | Buffer} pieces
 * @property {Uint8Array} [output]
 * @property {Line[]} log
 */

/**
 * @typedef {object} Call
 * @property {(path: string) => void} addPath
 * @property {(name: string, length: number) => boolean} addBytes
 * @property {(part: Uint8Array) => void} append
 * @property {(part: Uint8Array) => void} hash
 * @property {(isKey: boolean) => boolean} addPrepared
 * @property {(request: string) => Promise<Reply>} start
 * @property {() => void} reset
 * @property {() => void} cancel
 * @property {() => void} join
 */

/** @typedef {{ logger?: import("../index.d.cts").Logger, signal?: AbortSignal, longBeacons: boolean }} Context */

/** Copying this much takes well under a millisecond. */
const SLICE_BYTES = 1 << 19;

/** Each call that runs has a thread. */
const threads = new Semaphore(128);
/** One call at a time copies a key or a `.wasm` that isn't prepared, so that the others find it ready. */
const copier = new Semaphore(1);

/** @type {Set<Call>} */
const running = new Set();
/** @type {Call[]} */
const idle = [];
/** @type {{ Call: new () => Call, templates: () => string[] } | undefined} */
let addon;

/** It is loaded by the first call, so that a failure is a rejection. */
function native() {
  if (addon) return addon;
  const loaded = coded("NOT_INSTALLED", "the native addon can't be loaded", () =>
    require(path.join(nativeFolder(), "lib/proofmill.node")),
  );
  // After `process.exit`, no draft of an output is left, and no thread is inside the GPU's driver.
  process.on("exit", () => {
    running.forEach((call) => call.cancel());
    running.forEach((call) => call.join());
  });
  return /** @type {NonNullable<typeof addon>} */ (addon = loaded);
}

/**
 * Reads the optional arguments that end a function's list: a logger, and objects of options or a bare signal.
 * @param {any[]} rest
 * @returns {Context}
 */
function contextOf(rest) {
  const signal = rest
    .map((argument) => (argument instanceof AbortSignal ? argument : argument?.signal))
    .findLast(Boolean);
  if (signal && typeof signal.addEventListener !== "function") {
    throw failure("BAD_ARGUMENT", "the signal is no AbortSignal; give an AbortController's `signal`");
  }
  const isLogger = (/** @type {any} */ argument) =>
    ["info", "warn", "error"].some((level) => typeof argument?.[level] === "function");
  return { logger: rest.find(isLogger), signal, longBeacons: rest.some((argument) => argument?.longBeacons === true) };
}

/** @param {Uint8Array[]} parts */
function* slices(parts) {
  for (const part of parts) {
    for (let start = 0; start < part.length; start += SLICE_BYTES) yield part.subarray(start, start + SLICE_BYTES);
  }
}

/** @param {Reply["pieces"]} text */
function* lines(text) {
  // Node 20's `indexOf` gives a negative index beyond 2 GiB, so each search starts at 0.
  let rest = typeof text === "string" ? Buffer.from(text) : text;
  for (let end; (end = rest.indexOf(10)) >= 0; rest = rest.subarray(end + 1)) yield rest.toString("utf8", 0, end);
}

/**
 * Builds a result from the pieces that `pieces.rs` describes.
 * @param {Reply["pieces"]} pieces
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<any>}
 */
async function assemble(pieces, signal) {
  /** @type {{ root?: unknown }} */
  const top = {};
  await paced(lines(pieces), signal, (line) => {
    const [steps, value] = JSON.parse(line);
    const route = ["root", ...steps];
    const last = route.pop();
    const parent = route.reduce((node, step) => node[step], top);
    if (parent[last] === undefined) parent[last] = value;
    else parent[last].push(...value);
  });
  return top.root;
}

/**
 * A warning is never lost for want of a logger.
 * @param {Line} line
 * @param {Context["logger"]} logger
 */
function report({ level, text }, logger) {
  if (level === "circuit") console.log(text);
  else if (logger?.[level]) logger[level](text);
  else if (level !== "info") process.emitWarning(text, "ProofmillWarning");
}

/**
 * @param {Record<string, unknown>} request
 * @param {Input[]} inputs
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<Reply>}
 */
async function execute(request, inputs, signal) {
  const { Call } = native();
  const text = coded("BAD_ARGUMENT", "an argument can't be used", () => JSON.stringify(request));
  let isCopier = false;
  /** @param {Exclude<Input, string>} file */
  const addIfPrepared = async ({ parts, role }) => {
    await paced(slices(parts), signal, (slice) => call.hash(slice));
    return call.addPrepared(role === "key");
  };
  for (const file of inputs) await complete(file, signal);
  await threads.enter(signal);
  await takeTurn();
  const call = idle.pop() ?? new Call();
  const stopListening = onAbort(signal, () => call.cancel());
  try {
    for (const file of inputs) {
      if (typeof file === "string") {
        call.addPath(file);
        continue;
      }
      if (file.role && (await addIfPrepared(file))) continue;
      if (file.role && !isCopier) {
        await copier.enter(signal);
        isCopier = true;
        if (await addIfPrepared(file)) continue;
      }
      const length = file.parts.reduce((sum, part) => sum + part.length, 0);
      if (!call.addBytes(file.name, length))
        throw failure("OUT_OF_MEMORY", `${file.name} can't be copied; give its path instead`);
      await paced(slices(file.parts), signal, (slice) => call.append(slice));
    }
    // Starting a thread is slow on a busy machine, so it counts against the turn.
    return await inTurn(signal, () => {
      running.add(call);
      return coded("OUT_OF_MEMORY", "no thread can be started", () => call.start(text)).catch((cause) => {
        // A reply carries the call's own failure, so this is Node's. Version 20 has no byte array of over 4 GiB.
        throw failure("OUT_OF_MEMORY", `Node can't hold the result: ${cause.message}; write it to a file`, { cause });
      });
    });
  } finally {
    running.delete(call);
    stopListening();
    call.reset();
    idle.push(call);
    if (isCopier) copier.leave();
    threads.leave();
  }
}

/**
 * @param {Record<string, unknown>} request The operation and its arguments, as `request.rs` has them.
 * @param {Input[]} inputs
 * @param {Context} context
 * @param {ReturnType<typeof import("./files.cjs").output>} [output]
 * @returns {Promise<any>}
 */
async function run(request, inputs, { logger, signal, longBeacons }, output) {
  const reply = await execute({ ...request, longBeacons, output: output?.path }, inputs, signal);
  await takeTurn();
  await paced(reply.log, undefined, (line) => report(line, logger));
  if (reply.failure?.code === "ABORT_ERR") checkAborted(signal);
  if (reply.failure) throw failure(reply.failure.code, reply.failure.message);
  if (reply.output) output?.fill(reply.output);
  // Once its output is in place, a call has succeeded.
  return assemble(reply.pieces, output ? undefined : signal);
}

/**
 * Runs a verification, and tells the logger of its verdict.
 * @param {Record<string, unknown>} request
 * @param {Input[]} inputs
 * @param {Context} context
 * @returns {Promise<boolean>}
 */
async function verdict(request, inputs, context) {
  const { valid, reason, contributions = [] } = await run(request, inputs, context);
  for (const [index, { name, hash }] of contributions.entries()) {
    context.logger?.info?.(`Contribution #${index + 1} ${JSON.stringify(name)}: ${hash}`);
  }
  if (valid) context.logger?.info?.("OK!");
  else context.logger?.error?.(reason);
  return valid;
}

module.exports = { contextOf, native, run, verdict };
