// How the package lives in a process: its cache, concurrency, cancellation and exit.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import * as snarkjs from "snarkjs";
import { command, cubic, memory, preparedPowers, program, recorder, scratch, semaphore } from "./support.mjs";

const { groth16, powersOfTau, zKey } = snarkjs;
const [wasm, key] = [cubic("circuit.wasm"), cubic("circuit.zkey")];
const inputOf = (x) => ({ x, y: x ** 3 + x + 5 });

async function blankPowers() {
  const file = `${scratch()}/0.ptau`;
  await powersOfTau.newAccumulator({ name: "bn128" }, 2, file);
  return file;
}

/** The source of a call that takes minutes, and has a draft beside `file` meanwhile. */
const endless = (file) =>
  `snarkjs.powersOfTau.beacon(${JSON.stringify(file)}, ${JSON.stringify(`${file}.new`)}, "", "01", 32)`;
const siblings = (file) => fs.readdirSync(dirname(file));

async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    assert.ok(tries < 3000);
    await setTimeout(10);
  }
}

test("hundreds of calls at once each get their own result, from an input that is reused", async () => {
  const [bytes, input, calls] = [fs.readFileSync(key), {}, []];
  const { signal } = new AbortController();
  for (let x = 0; x < 300; x++) {
    Object.assign(input, inputOf(x), x % 50 === 7 && { y: 0 });
    calls.push(groth16.fullProve(input, wasm, x % 2 ? key : bytes, { signal }).catch((error) => error));
  }
  for (const [x, { code, publicSignals }] of (await Promise.all(calls)).entries()) {
    assert.deepEqual(code ?? publicSignals, x % 50 === 7 ? "ASSERT_FAILED" : [String(inputOf(x).y)]);
  }
});

test("a key that changes is loaded again, on disk and in memory", async () => {
  const [powers, initial, versions] = [memory(), memory(), [memory(), memory()]];
  await preparedPowers(snarkjs, 4, powers);
  await zKey.newZKey(cubic("circuit.r1cs"), powers, initial, recorder());
  await Promise.all(versions.map((version) => zKey.contribute(initial, version)));
  const [path, bytes] = [`${scratch()}/circuit.zkey`, new Uint8Array(versions[0].data.length)];
  for (const version of [...versions, ...versions]) {
    fs.writeFileSync(path, version.data);
    bytes.set(version.data);
    for (const file of [path, bytes]) {
      const { proof, publicSignals } = await groth16.fullProve(inputOf(3), wasm, file);
      assert.equal(await groth16.verify(await zKey.exportVerificationKey(version), publicSignals, proof), true);
    }
  }
  fs.rmSync(path);
  await assert.rejects(groth16.fullProve(inputOf(3), wasm, path), { code: "UNREADABLE" });
});

test("keys stay prepared within the limit", async () => {
  // Each call loads its key and then fails, since the witness is another circuit's. Linux counts the bytes read.
  const source = `import fs from "node:fs";
    const read = () => Number(/rchar: (\\d+)/.exec(fs.readFileSync("/proc/self/io", "utf8"))[1]);
    const keys = ${JSON.stringify([1, 1, 2, 2, 1].map((depth) => semaphore(`semaphore-${depth}.zkey`)))};
    for (const key of keys) {
      const before = read();
      await snarkjs.groth16.prove(key, ${JSON.stringify(cubic("witness.wtns"))}).catch(() => {});
      process.stdout.write(read() - before > 500_000 ? "L" : "-");
    }`;
  const loads = async (limit) => (await program(source, { PROOFMILL_KEY_MEMORY: limit })).stdout;
  const size = fs.statSync(semaphore("semaphore-2.zkey")).size;
  assert.deepEqual(await Promise.all(["", `${Math.ceil(size / 1024)}KiB`, "1KiB"].map(loads)), [
    "L-L--",
    "L-L-L",
    "LLLLL",
  ]);
});

test("a signal cancels calls that run or wait, and nothing is written", async () => {
  const [file, controller] = [await blankPowers(), new AbortController()];
  const options = { signal: controller.signal };
  const running = powersOfTau.beacon(file, `${file}.new`, "", "01", 32, undefined, options);
  await until(() => siblings(file).length > 1);
  const waiting = Array.from({ length: 300 }, () =>
    groth16.fullProve(inputOf(3), wasm, key, undefined, undefined, options),
  );
  controller.abort("enough");
  const expected = { name: "AbortError", code: "ABORT_ERR", cause: "enough" };
  await Promise.all([running, ...waiting, zKey.exportJson(key, options)].map((call) => assert.rejects(call, expected)));
  assert.deepEqual(siblings(file), ["0.ptau"]);
  assert.deepEqual((await groth16.fullProve(inputOf(3), wasm, key)).publicSignals, ["35"]);
});

test("a process that exits during a call leaves no draft", async () => {
  const file = await blankPowers();
  await program(`${endless(file)}; setTimeout(() => process.exit(0), 500);`);
  assert.deepEqual(siblings(file), ["0.ptau"]);
});

test("a worker thread that is terminated during a call leaves no draft", async () => {
  const file = await blankPowers();
  const worker = new Worker(`const snarkjs = require("snarkjs"); ${endless(file)};`, { eval: true });
  await until(() => siblings(file).length > 1);
  await Promise.all([once(worker, "exit"), worker.terminate()]);
  assert.deepEqual(siblings(file), ["0.ptau"]);
});

test("a process that exits during a worker thread's call leaves no draft", async () => {
  const file = await blankPowers();
  await program(`import fs from "node:fs"; import { Worker } from "node:worker_threads";
    new Worker(${JSON.stringify(`const snarkjs = require("snarkjs"); ${endless(file)};`)}, { eval: true, execArgv: [] });
    setInterval(() => fs.readdirSync(${JSON.stringify(dirname(file))}).length > 1 && process.exit(0), 10);`);
  assert.deepEqual(siblings(file), ["0.ptau"]);
});

test("without a logger, a warning goes to stderr and the process exits by itself", async () => {
  const [powers, initial] = [`${scratch()}/1.ptau`, `${scratch()}/0.zkey`];
  await preparedPowers(snarkjs, 4, powers);
  await zKey.newZKey(cubic("circuit.r1cs"), powers, initial, recorder());
  const { stderr } = await program(`await snarkjs.zKey.exportVerificationKey(${JSON.stringify(initial)});`);
  assert.match(stderr, /ProofmillWarning: .* for development only/);
});

test("a bad setting is a rejection", async () => {
  const source = `console.log(await snarkjs.groth16.prove(${JSON.stringify(key)}, "a").catch((error) => error.code));`;
  for (const name of ["PROOFMILL_DEVICE", "PROOFMILL_KEY_MEMORY"]) {
    assert.equal((await program(source, { [name]: "plenty" })).stdout, "BAD_ARGUMENT\n");
  }
});

test("the command has the program's exit codes", async () => {
  await assert.rejects(command("groth16", "prove", "missing key.zkey"), { code: 2, stderr: /missing key.zkey/ });
});

test("on a GPU, a key outlives the call that loaded it, and calls share batches", async (t) => {
  const source = `const prove = (x) => snarkjs.groth16.fullProve({ x, y: x ** 3 + x + 5 }, ...${JSON.stringify([wasm, key])});
    const first = await prove(0).catch((error) => error);
    const all = first.code ? [] : [first, ...(await Promise.all([1, 2, 3, 4, 5, 6].map(prove)))];
    console.log(first.code ?? all.map((each) => each.publicSignals).join());`;
  const { stdout } = await program(source, { PROOFMILL_DEVICE: "emulator" });
  if (stdout === "BAD_ARGUMENT\n") return t.skip("only a build for tests has the emulator");
  assert.equal(stdout, "5,7,15,35,73,135,227\n");
});
