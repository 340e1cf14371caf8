// What the tests share. `snarkjs` is our package here, and `real` is snarkjs itself.
import { execFile } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { promisify } from "node:util";

const { CHECKOUT, TOOLS } = process.env;

export const real = createRequire(`${TOOLS}/snarkjs/`)("snarkjs");
export const realFile = (name) => `${TOOLS}/snarkjs/node_modules/snarkjs/${name}`;
export const cubic = (name) => `${CHECKOUT}/examples/cubic/${name}`;
export const fixture = (folder, name) => `${CHECKOUT}/tests/fixtures/circom/${folder}/${name}`;
export const semaphore = (name) => `${TOOLS}/semaphore-artifacts/node_modules/@zk-kit/semaphore-artifacts/${name}`;
export const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
export const memory = () => ({ type: "mem" });
export const scratch = () => fs.mkdtempSync(path.resolve("scratch-"));
export const command = (...words) => promisify(execFile)("node_modules/.bin/proofmill", words);

/** Runs a program that has the package as `snarkjs`. It fails unless that exits by itself. */
export const program = (source, env = {}) =>
  promisify(execFile)("node", ["--input-type=module", "--eval", `import * as snarkjs from "snarkjs"; ${source}`], {
    env: { ...process.env, ...env },
    timeout: 120_000,
  });

/** A logger that keeps its lines. */
export function recorder() {
  const lines = [];
  const keep = (line) => void lines.push(line);
  return { lines, debug() {}, info: keep, warn: keep, error: keep };
}

/** The real snarkjs's threads would keep the process alive. */
export const stopReal = () =>
  Promise.all([globalThis.curve_bn128?.terminate(), globalThis.curve_bls12381?.terminate()]);

export async function preparedPowers(snarkjs, power, file) {
  const [blank, contributed] = [memory(), memory()];
  await snarkjs.powersOfTau.newAccumulator(await snarkjs.curves.getCurveFromName("bn128"), power, blank);
  await snarkjs.powersOfTau.contribute(blank, contributed, "first", "entropy");
  await snarkjs.powersOfTau.preparePhase2(contributed, file);
}
