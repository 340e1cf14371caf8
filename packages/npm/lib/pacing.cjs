// Keeping long work from holding up the event loop, and limiting how much runs at once.
"use strict";

const { setImmediate } = require("node:timers/promises");
const { failure } = require("./errors.cjs");

/** All calls together work for this many milliseconds before the event loop gets a turn. */
const QUANTUM = 2;
/** At most this many calls start or end in one turn. The quantum can't limit those, since their callers run later. */
const MAX_CALLS_A_TURN = 16;

/** @type {number | undefined} When this turn's work began. */
let began;
/** @type {Promise<void>} */
let turn = Promise.resolve();
let calls = 0;

/** @returns {boolean} Whether this turn's time is used up. */
function isLate() {
  if (began === undefined) {
    began = performance.now();
    calls = 0;
    turn = setImmediate().then(() => (began = undefined));
  }
  return performance.now() - began > QUANTUM;
}

/** Waits until a call may start or end. */
async function takeTurn() {
  while (isLate() || calls >= MAX_CALLS_A_TURN) await turn;
  calls++;
}

/** @param {AbortSignal | undefined} signal */
function checkAborted(signal) {
  if (signal?.aborted) throw failure("ABORT_ERR", "the call was aborted", { cause: signal.reason });
}

/**
 * Does one step of work, as soon as a turn has time for it.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {() => T} work
 * @returns {Promise<T>}
 */
async function inTurn(signal, work) {
  while (isLate()) await turn;
  checkAborted(signal);
  return work();
}

/**
 * Visits each item, and lets the event loop run between them as needed.
 * @template T
 * @param {Iterable<T>} items
 * @param {AbortSignal | undefined} signal
 * @param {(item: T) => void} visit
 */
async function paced(items, signal, visit) {
  for (const item of items) {
    while (isLate()) await turn;
    checkAborted(signal);
    visit(item);
  }
}

/** @type {WeakMap<AbortSignal, Set<() => void>>} */
const listeners = new WeakMap();

/**
 * Node warns of a leak when a signal has many listeners, so the calls that share a signal share one.
 * @param {AbortSignal | undefined} signal
 * @param {() => void} listener
 * @returns {() => void} What removes the listener.
 */
function onAbort(signal, listener) {
  if (!signal) return () => {};
  const all = listeners.get(signal) ?? new Set();
  if (!listeners.has(signal)) {
    listeners.set(signal, all);
    signal.addEventListener("abort", () => all.forEach((each) => each()), { once: true });
  }
  all.add(listener);
  return () => all.delete(listener);
}

/** First come, first served. */
class Semaphore {
  /** @type {Set<() => void>} */
  #waiting = new Set();
  #free;

  /** @param {number} places */
  constructor(places) {
    this.#free = places;
  }

  /**
   * @param {AbortSignal | undefined} signal
   * @returns {Promise<void>}
   */
  async enter(signal) {
    checkAborted(signal);
    if (this.#free > 0) {
      this.#free--;
      return;
    }
    const isIn = await new Promise((resolve) => {
      const admit = () => {
        stop();
        resolve(true);
      };
      const stop = onAbort(signal, () => this.#waiting.delete(admit) && resolve(false));
      this.#waiting.add(admit);
    });
    if (!isIn) checkAborted(signal);
  }

  leave() {
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      next();
    } else {
      this.#free++;
    }
  }
}

module.exports = { Semaphore, checkAborted, inTurn, onAbort, paced, takeTurn };
