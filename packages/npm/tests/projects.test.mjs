// Other people's packages, unmodified, with ours in the place of snarkjs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { after, test } from "node:test";
import { Group } from "@semaphore-protocol/group";
import { Identity } from "@semaphore-protocol/identity";
import { generateProof, verifyProof } from "@semaphore-protocol/proof";
import { unpackGroth16Proof } from "@zk-kit/utils/proof-packing";
import { Circomkit } from "circomkit";
import { keccak256, toBeHex } from "ethers";
import * as snarkjs from "snarkjs";
import { cubic, preparedPowers, readJson, real, recorder, scratch, semaphore, stopReal } from "./support.mjs";

after(stopReal);

test("the project has no other snarkjs", () => {
  const copies = JSON.parse(execFileSync("npm", ["query", "#snarkjs, #proofmill"]));
  assert.ok(copies.length > 0);
  for (const { path } of copies) assert.equal(readJson(`${path}/package.json`).name, "proofmill");
});

for (const protocol of ["groth16", "plonk", "fflonk"]) {
  test(`circomkit, with ${protocol}`, async () => {
    const dirBuild = scratch();
    const kit = new Circomkit({ protocol, dirBuild, optimization: 1, logLevel: "ERROR" });
    fs.cpSync(cubic("circuit.r1cs"), `${dirBuild}/cubic/cubic.r1cs`);
    fs.cpSync(cubic("circuit.wasm"), `${dirBuild}/cubic/cubic_js/cubic.wasm`);
    await preparedPowers(snarkjs, 7, `${dirBuild}/local.ptau`);

    const { verifierKeyPath } = await kit.setup("cubic", `${dirBuild}/local.ptau`);
    const folder = await kit.prove("cubic", "three", { x: 3, y: 35n });
    assert.equal(await kit.verify("cubic", "three"), true);
    const [proofName, publicName] = fs.readdirSync(folder).sort();
    const files = [verifierKeyPath, `${folder}/${publicName}`, `${folder}/${proofName}`];
    assert.equal(await real[protocol].verify(...files.map(readJson), recorder()), true);
    assert.match(fs.readFileSync(await kit.contract("cubic"), "utf8"), new RegExp(`contract ${protocol}Verifier`, "i"));
    assert.match(await kit.calldata("cubic", "three"), /0x0{62}23/);
    fs.writeFileSync(files[1], '["36"]');
    assert.equal(await kit.verify("cubic", "three"), false);
  });
}

test("Semaphore, with its published key", async () => {
  const identity = new Identity("a secret");
  const group = new Group([1n, identity.commitment, 2n]);
  const artifacts = { wasm: semaphore("semaphore-10.wasm"), zkey: semaphore("semaphore-10.zkey") };
  const proof = await generateProof(identity, group, 7, 9, 10, artifacts);
  const hash = (value) => BigInt(keccak256(toBeHex(value, 32))) >> 8n;
  const signals = [group.root, proof.nullifier, hash(7), hash(9)];
  assert.equal(
    await real.groth16.verify(readJson(semaphore("semaphore-10.json")), signals, unpackGroth16Proof(proof.points)),
    true,
  );
  assert.equal(await verifyProof(proof), true);
  assert.equal(await verifyProof({ ...proof, message: "8" }), false);
});

test("the manual's program", () => {
  const page = fs.readFileSync(`${process.env.CHECKOUT}/docs/javascript.md`, "utf8");
  const [, source] = /```js\n(.*?)```/s.exec(page);
  const folder = scratch();
  fs.cpSync(cubic(""), folder, { recursive: true });
  fs.writeFileSync(`${folder}/prove.mjs`, source.replace('"proofmill"', '"snarkjs"'));
  assert.match(execFileSync("node", ["prove.mjs"], { cwd: folder, encoding: "utf8" }), /'35' \] true/);
});
