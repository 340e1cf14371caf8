// Times a warm `groth16.fullProve` of Semaphore's published circuit against snarkjs, and the event loop's delays.
import assert from "node:assert/strict";
import fs from "node:fs";
import { setTimeout } from "node:timers/promises";
import * as snarkjs from "snarkjs";
import { memory, readJson, real, semaphore, stopReal } from "./support.mjs";

const paths = [semaphore("semaphore-32.wasm"), semaphore("semaphore-32.zkey")];
const bytes = paths.map((path) => fs.readFileSync(path));
const siblings = Array.from({ length: 32 }, (_, index) => 7n ** 80n + BigInt(index));
const input = {
  secret: 5n ** 100n,
  merkleProofLength: 32,
  merkleProofIndex: 1234567,
  merkleProofSiblings: siblings,
  message: 1n,
  scope: 2n,
};
const verificationKey = readJson(semaphore("semaphore-32.json"));

/**
 * Watches a timer of 1 ms. The function that it returns stops that, and describes the longest gap between ticks: by the
 * clock, which includes waiting for a core, and in the time that the event loop's own thread ran.
 */
function watchEventLoop() {
  const now = () => [performance.now(), parseInt(fs.readFileSync("/proc/thread-self/schedstat", "latin1")) / 1e6];
  let [last, longest] = [now(), [0, 0]];
  const timer = setInterval(() => {
    const before = last;
    last = now();
    longest = longest.map((gap, kind) => Math.max(gap, last[kind] - before[kind]));
  }, 1);
  return () => (clearInterval(timer), `${longest[0].toFixed(1)} ms by the clock, ${longest[1].toFixed(1)} ms of work`);
}

/** Prints the median time of a call, and the event loop's longest delay meanwhile. Returns every result. */
async function measure(title, runs, call) {
  for (let run = 0; run < 3; run++) await call();
  // The circuit is traced in the background.
  await setTimeout(1000);
  const [stop, times, results] = [watchEventLoop(), [], []];
  for (let run = 0; run < runs; run++) {
    const began = performance.now();
    const result = await call();
    times.push(performance.now() - began);
    results.push(result);
  }
  await setTimeout(5);
  const median = times.sort((a, b) => a - b)[runs >> 1];
  console.log(`${title}: ${median.toFixed(2)} ms; the event loop's longest delay: ${stop()}`);
  return results.flat();
}

const prove = (api, files) => () => api.groth16.fullProve(input, ...files);
const proofs = [
  ...(await measure("from paths", 51, prove(snarkjs, paths))),
  ...(await measure("from byte arrays", 51, prove(snarkjs, bytes))),
  ...(await measure("100 at once", 3, () => Promise.all(Array.from({ length: 100 }, prove(snarkjs, paths))))),
];

// The package's own time: this call does all but the witness and the proof, since its key is for another protocol.
const refused = (files) => () => snarkjs.plonk.fullProve(input, ...files).catch((error) => error.code);
for (const [title, files] of Object.entries({ paths, "byte arrays": bytes })) {
  assert.ok(
    (await measure(`a call that proves nothing, from ${title}`, 501, refused(files))).every(
      (code) => code === "BAD_INPUT",
    ),
  );
}

// Thousands of calls a second, as a GPU makes them.
const client = async () => {
  for (let call = 0; call < 100; call++) assert.equal(await refused(paths)(), "BAD_INPUT");
};
await measure("12,800 such calls, 128 at once", 3, () => Promise.all(Array.from({ length: 128 }, client)));

const witness = memory();
await snarkjs.wtns.calculate(input, paths[0], witness);
const [values] = await measure("wtns.exportJson", 3, async () => [await snarkjs.wtns.exportJson(witness)]);
assert.equal(String(values[1]), proofs[0].publicSignals[0]);
const [rows] = await measure("zKey.exportJson", 1, async () => (await snarkjs.zKey.exportJson(paths[1])).A.length);
assert.equal(rows, values.length);

proofs.push(...(await measure("snarkjs", 9, prove(real, paths))));
for (const { proof, publicSignals } of proofs)
  assert.ok(await real.groth16.verify(verificationKey, publicSignals, proof));
console.log(`snarkjs accepts all ${proofs.length} proofs`);
await stopReal();
