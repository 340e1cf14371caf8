// A whole ceremony, whose every deterministic step must give snarkjs's bytes and result.
import assert from "node:assert/strict";
import fs from "node:fs";
import { after, test } from "node:test";
import * as snarkjs from "snarkjs";
import { cubic, memory, real, recorder, scratch, stopReal } from "./support.mjs";

after(stopReal);

const BEACON = "0102030405060708090a0b0c0d0e0f10";

/** Runs a step with both, and returns its output. */
async function alike(step) {
  const [ours, theirs] = [memory(), memory()];
  assert.deepEqual(await step(snarkjs, ours, recorder()), await step(real, theirs, recorder()));
  assert.deepEqual(ours.data, theirs.data);
  return ours;
}

test("both phases", async () => {
  const { powersOfTau, zKey } = snarkjs;
  const [curve, r1cs, folder] = [await real.curves.getCurveFromName("bn128"), cubic("circuit.r1cs"), scratch()];
  const blank = await alike((api, out) => api.powersOfTau.newAccumulator(curve, 7, out));
  const [contributed, response, logger] = [memory(), memory(), recorder()];
  const hash = await powersOfTau.contribute(blank, contributed, "first", new Uint8Array([1, 2, 3]), logger);
  assert.ok(logger.lines.includes(`Contribution hash: ${Buffer.from(hash).toString("hex")}`));
  const challenge = await alike((api, out) => api.powersOfTau.exportChallenge(contributed, out));
  await powersOfTau.challengeContribute(curve, challenge, response, "entropy");
  const imported = await alike((api, out) =>
    api.powersOfTau.importResponse(contributed, response, out, "second", true),
  );
  const ended = await alike((api, out) => api.powersOfTau.beacon(imported, out, "last", BEACON, "10"));
  const powers = memory();
  await powersOfTau.preparePhase2(ended, powers);
  assert.equal(await real.powersOfTau.verify(powers), true);
  assert.equal(await powersOfTau.verify(powers, logger), true);
  assert.ok(logger.lines.includes(`Contribution #1 "first": ${Buffer.from(hash).toString("hex")}`));
  assert.equal((await powersOfTau.exportJson(powers)).contributions.length, 3);

  const damaged = powers.data.slice();
  damaged[500] ^= 1;
  assert.equal(await powersOfTau.verify(damaged), false);

  assert.equal(
    await powersOfTau.truncate(powers, `${folder}/`),
    await real.powersOfTau.truncate(powers, `${folder}/real`),
  );
  assert.deepEqual(fs.readFileSync(`${folder}/04.ptau`), fs.readFileSync(`${folder}/real04.ptau`));

  for (const protocol of ["plonk", "fflonk"]) {
    const key = await alike((api, out, log) => api[protocol].setup(r1cs, powers, out, log));
    const { proof, publicSignals } = await snarkjs[protocol].fullProve({ x: 3, y: 35 }, cubic("circuit.wasm"), key);
    assert.equal(
      await real[protocol].verify(await zKey.exportVerificationKey(key), publicSignals, proof, recorder()),
      true,
    );
  }

  const initial = await alike((api, out, log) => api.zKey.newZKey(r1cs, powers, out, log));
  const [first, answered] = [`${folder}/first.zkey`, memory()];
  assert.equal((await zKey.contribute(initial, first, "first")).length, 64);
  const parameters = await alike((api, out) => api.zKey.exportBellman(first, out));
  assert.equal((await zKey.bellmanContribute(curve, parameters, answered, "entropy")).length, 64);
  const second = await alike((api, out) => api.zKey.importBellman(first, answered, out, "second"));
  const final = await alike((api, out) =>
    api.zKey.beacon(second, out, "last", api === real ? BEACON : `0x${BEACON}`, 10),
  );
  for (const api of [snarkjs, real]) {
    assert.equal(await api.zKey.verifyFromR1cs(r1cs, powers, final), true);
    assert.equal(await api.zKey.verifyFromInit(initial, powers, final), true);
    assert.equal(await api.zKey.verifyFromInit(initial, powers, cubic("circuit.zkey")), false);
  }

  await assert.rejects(zKey.beacon(second, memory(), "", "0xabc", 10), { code: "BAD_ARGUMENT" });
  await assert.rejects(zKey.contribute(first, first, ""), { code: "BAD_ARGUMENT" });
  await assert.rejects(zKey.newZKey(r1cs, ended, memory()), { code: "BAD_INPUT", message: /prepare/ });
});
