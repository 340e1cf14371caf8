// Witnesses, proofs and exports, against the real snarkjs.
import assert from "node:assert/strict";
import fs from "node:fs";
import { createRequire } from "node:module";
import { after, test } from "node:test";
import * as snarkjs from "snarkjs";
import {
  command,
  cubic,
  fixture,
  memory,
  readJson,
  real,
  realFile,
  recorder,
  scratch,
  semaphore,
  stopReal,
} from "./support.mjs";

after(stopReal);

const [wasm, key, INPUT] = [cubic("circuit.wasm"), cubic("circuit.zkey"), { x: 3, y: 35 }];
const bits = (name) => fixture("groth16-bn128-bits", name);

test("it has every function of snarkjs's, as ESM and as CommonJS", () => {
  const outline = (api) =>
    Object.entries(api)
      .map(([name, part]) => [name, Object.keys(part).sort()])
      .sort();
  assert.deepEqual(outline(snarkjs), outline(real));
  assert.deepEqual(createRequire(import.meta.url)("snarkjs"), { ...snarkjs });
});

test("curves have snarkjs's names and primes", async () => {
  for (const given of ["BN254", "alt_bn128", "bls12-381"]) {
    const { name, r, q } = await real.curves.getCurveFromName(given);
    const { getCurveFromName, getCurveFromR, getCurveFromQ } = snarkjs.curves;
    for (const curve of await Promise.all([getCurveFromName(given), getCurveFromR(r), getCurveFromQ(q)])) {
      assert.deepEqual([curve.name, curve.r, curve.q, await curve.terminate()], [name, r, q, undefined]);
    }
  }
  await assert.rejects(snarkjs.curves.getCurveFromName("pallas"), { code: "BAD_ARGUMENT" });
});

for (const folder of [
  "groth16-bn128-tiny",
  "groth16-bls12381-tiny",
  "plonk-bn128-tiny",
  "plonk-bls12381-tiny",
  "fflonk-bn128-tiny",
]) {
  test(`${folder}: each accepts the other's proof, and no bad one`, async () => {
    const [protocol] = folder.split("-");
    const [ours, theirs, file] = [snarkjs[protocol], real[protocol], (name) => fixture(folder, name)];
    const verificationKey = await snarkjs.zKey.exportVerificationKey(file("circuit.zkey"), recorder());
    assert.deepEqual(verificationKey, readJson(file("verification_key.json")));
    const { proof, publicSignals } = await ours.prove(file("circuit.zkey"), file("witness.wtns"));
    assert.deepEqual(publicSignals, readJson(file("public.json")));
    assert.equal(await theirs.verify(verificationKey, publicSignals, proof, recorder()), true);
    assert.equal(await ours.verify(verificationKey, publicSignals.map(BigInt), readJson(file("proof.json"))), true);
    assert.equal(
      await ours.verify(
        verificationKey,
        publicSignals.map((text) => `0x${BigInt(text).toString(16)}`),
        proof,
      ),
      true,
    );

    const { r } = await snarkjs.curves.getCurveFromName(verificationKey.curve);
    const changed = (by) => [BigInt(publicSignals[0]) + by, ...publicSignals.slice(1)];
    const offCurve = JSON.parse(JSON.stringify(proof).replace(/"[0-9]{9,}"/, '"5"'));
    for (const claim of [
      [changed(1n), proof],
      [changed(r), proof],
      [[], proof],
      [[0.5], proof],
      [publicSignals, offCurve],
      [publicSignals, {}],
      [],
    ]) {
      const logger = recorder();
      assert.equal(await ours.verify(verificationKey, claim[0], claim[1], logger), false);
      assert.equal(logger.lines.length, 1);
    }
    await assert.rejects(ours.verify({}, publicSignals, proof), { code: "BAD_INPUT" });

    if (verificationKey.curve !== "bn128") return;
    const order = protocol === "fflonk" ? [publicSignals, proof] : [proof, publicSignals];
    assert.equal(await ours.exportSolidityCallData(...order), await theirs.exportSolidityCallData(...order));
  });
}

for (const protocol of ["groth16", "plonk", "fflonk"]) {
  test(`${protocol}: our template gives our contract, and snarkjs's gives snarkjs's`, async () => {
    const [file, name] = [fixture(`${protocol}-bn128-tiny`, "circuit.zkey"), `templates/verifier_${protocol}.sol.ejs`];
    const [own, theirs] = [`node_modules/snarkjs/${name}`, realFile(name)].map((path) => ({
      [protocol]: fs.readFileSync(path, "utf8"),
    }));
    const { exportSolidityVerifier } = snarkjs.zKey;
    assert.equal(
      await exportSolidityVerifier(file, theirs, recorder()),
      await real.zKey.exportSolidityVerifier(file, theirs),
    );
    const written = `${scratch()}/verifier.sol`;
    await command("zkey", "export", "solidityverifier", file, written);
    assert.equal(await exportSolidityVerifier(file, own, recorder()), fs.readFileSync(written, "utf8"));
    for (const templates of [{}, { [protocol]: name }]) {
      await assert.rejects(exportSolidityVerifier(file, templates, recorder()), { code: "BAD_ARGUMENT" });
    }
    await assert.rejects(exportSolidityVerifier(file, { [protocol]: "<%= nothing %>" }, recorder()), {
      code: "BAD_INPUT",
    });
    if (protocol !== "fflonk") return;
    const verificationKey = await snarkjs.zKey.exportVerificationKey(file);
    assert.equal(await snarkjs.fflonk.exportSolidityVerifier(verificationKey, own), fs.readFileSync(written, "utf8"));
  });
}

test("only a caller's template serves BLS12-381", async () => {
  const render = (groth16) =>
    snarkjs.zKey.exportSolidityVerifier(fixture("groth16-bls12381-tiny", "circuit.zkey"), { groth16 });
  assert.equal(await render("<%= curve %>"), "bls12381");
  const own = fs.readFileSync("node_modules/snarkjs/templates/verifier_groth16.sol.ejs", "utf8");
  await assert.rejects(render(own), { code: "BAD_INPUT", message: /BN254/ });
});

test("files may be paths, byte arrays or objects", async () => {
  const view = (file) => new Uint8Array([0, ...fs.readFileSync(file), 0]).subarray(1, -1);
  const forms = [
    (file) => file,
    (file) => ({ type: "file", fileName: file }),
    (file) => fs.readFileSync(file),
    view,
    (file) => ({ type: "mem", data: view(file) }),
    (file) => ({ type: "bigMem", data: [view(file).subarray(0, 99), view(file).subarray(99)] }),
  ];
  for (const form of forms) {
    const { proof, publicSignals } = await snarkjs.groth16.fullProve({ x: 3n, y: "0x23" }, form(wasm), form(key));
    assert.equal(await real.groth16.verify(readJson(cubic("verification_key.json")), publicSignals, proof), true);
  }
  const [small, big, path] = [memory(), { type: "bigMem" }, `${scratch()}/witness.wtns`];
  await Promise.all([small, big].map((file) => snarkjs.wtns.calculate(INPUT, wasm, file)));
  await snarkjs.wtns.debug(INPUT, wasm, path, Buffer.from("1,1,0,main.y\n"), {});
  for (const bytes of [small.data, ...big.data, fs.readFileSync(path)]) {
    assert.deepEqual(Buffer.from(bytes), fs.readFileSync(cubic("witness.wtns")));
  }
  assert.equal(fs.statSync(path).mode & 0o777, 0o600);
  assert.deepEqual((await snarkjs.groth16.prove(key, small)).publicSignals, ["35"]);
});

test("exports equal snarkjs's, however many pieces they come in", async () => {
  for (const [part, file] of [
    ["r1cs", bits("circuit.r1cs")],
    ["wtns", bits("witness.wtns")],
    ["zKey", bits("circuit.zkey")],
  ]) {
    assert.deepEqual(await snarkjs[part].exportJson(file), await real[part].exportJson(file));
  }
  const [ours, theirs] = [await snarkjs.r1cs.info(bits("circuit.r1cs")), await real.r1cs.info(bits("circuit.r1cs"))];
  assert.deepEqual({ ...ours, curve: ours.curve.name, F: 0 }, { ...theirs, curve: theirs.curve.name, F: 0 });
  const symbols = { varIdx2Name: Array.from({ length: ours.nVars }, (_, wire) => (wire ? `main.w[${wire}]` : "one")) };
  const [printed, expected] = [recorder(), recorder()];
  snarkjs.r1cs.print(ours, symbols, printed);
  real.r1cs.print(theirs, symbols, expected);
  assert.deepEqual(printed.lines, expected.lines);
  assert.equal(printed.lines.length, ours.nConstraints);
});

test("a wrong witness fails its check and gives no proof", async () => {
  const witness = fs.readFileSync(cubic("witness.wtns"));
  assert.equal(await snarkjs.wtns.check(cubic("circuit.r1cs"), witness), true);
  witness[witness.length - 32] ^= 1;
  assert.equal(await snarkjs.wtns.check(cubic("circuit.r1cs"), witness), false);
  await assert.rejects(snarkjs.groth16.prove(key, witness), { code: "UNSATISFIED" });
});

test("an input is copied when it is given, however long its arrays are", async () => {
  const input = { x: [[3n]], y: new Uint8Array([35]) };
  const proving = snarkjs.groth16.fullProve(input, wasm, key);
  input.x[0][0] = input.y[0] = 4;
  assert.deepEqual((await proving).publicSignals, ["35"]);
  for (const length of [255, 256, 257, 40_000]) {
    const x = Array.from({ length }, (_, index) => [7n ** 80n, "0x1f", index][index % 3]);
    await assert.rejects(snarkjs.groth16.fullProve({ x: [x, x], y: 35 }, wasm, key), {
      code: "BAD_INPUT",
      message: new RegExp(`\\b${2 * length}\\b`),
    });
  }
});

test("a library's big number and a Buffer are read by their values, and not by their JSON", async () => {
  // As in bn.js.
  const big = (value) => ({ toString: () => String(value), toJSON: () => value.toString(16) });
  const { fullProve, verify } = snarkjs.groth16;
  await assert.rejects(fullProve({ x: big(16), y: 1015 }, wasm, key), { code: "ASSERT_FAILED" });
  const { proof } = await fullProve({ x: Buffer.from([3]), y: big(35) }, wasm, key);
  const accepts = (y) => verify(readJson(cubic("verification_key.json")), [big(y)], proof);
  assert.deepEqual([await accepts(35), await accepts(0x35)], [true, false]);
});

test("every failure is a rejection with a code", async () => {
  const { fullProve } = snarkjs.groth16;
  const circular = {};
  circular.x = circular;
  const copy = `${scratch()}/circuit.zkey`;
  fs.copyFileSync(key, copy);
  const cases = [
    ["ASSERT_FAILED", /Assert Failed/, () => fullProve({ x: 4, y: 35 }, wasm, key)],
    ["BAD_INPUT", /"x" is a fraction or beyond/, () => fullProve({ x: 2 ** 60, y: 35 }, wasm, key)],
    ["BAD_INPUT", /the input/, () => fullProve({ x: undefined, y: 35 }, wasm, key)],
    ["BAD_INPUT", /the input/, () => fullProve({ y: 35 }, wasm, key)],
    ["BAD_INPUT", /JSON.parse/, () => fullProve(cubic("input.json"), wasm, key)],
    ["BAD_INPUT", /await it/, () => fullProve(Promise.resolve(INPUT), wasm, key)],
    ["ABORT_ERR", /aborted/, () => fullProve(INPUT, wasm, key, AbortSignal.abort())],
    ["BAD_INPUT", /circular/, () => fullProve(circular, wasm, key)],
    ["BAD_INPUT", /the key/, () => fullProve(INPUT, wasm, fs.readFileSync(key).subarray(0, 999))],
    ["BAD_INPUT", /circuit.zkey/, () => fullProve(INPUT, key, key)],
    ["BAD_INPUT", /call `groth16`/, () => snarkjs.plonk.fullProve(INPUT, wasm, key)],
    ["BAD_INPUT", /wires/, () => fullProve(INPUT, wasm, semaphore("semaphore-1.zkey"))],
    ["BAD_INPUT", /node/, () => fullProve(INPUT, process.execPath, key)],
    ["UNREADABLE", /missing.zkey/, () => fullProve(INPUT, wasm, "missing.zkey")],
    ["BAD_ARGUMENT", /the key is no file/, () => fullProve(INPUT, wasm, memory())],
    ["BAD_ARGUMENT", /AbortSignal/, () => fullProve(INPUT, wasm, key, { signal: true })],
    ["BAD_ARGUMENT", /circuit.zkey/, () => snarkjs.wtns.calculate(INPUT, wasm, copy)],
    ["IO_FAILED", /folder/, () => snarkjs.wtns.calculate(INPUT, wasm, "no/such/folder.wtns")],
  ];
  for (const [code, message, call] of cases) await assert.rejects(call(), { code, message });
  assert.deepEqual(fs.readFileSync(copy), fs.readFileSync(key));

  const functions = Object.values(snarkjs)
    .flatMap(Object.values)
    .filter((each) => each !== snarkjs.r1cs.print);
  for (const odd of [undefined, null, 7, "", "a\0b", "\ud800", [], {}, Symbol("odd"), new Uint8Array(3)]) {
    for (const each of functions) {
      const outcome = await each(odd, odd, odd, odd, odd).catch((error) => error.code ?? error);
      assert.ok(
        outcome === false || ["BAD_ARGUMENT", "BAD_INPUT", "UNREADABLE"].includes(outcome),
        `${each.name}: ${outcome?.stack ?? outcome}`,
      );
    }
  }
});
