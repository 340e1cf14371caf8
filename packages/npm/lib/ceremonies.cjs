// `powersOfTau` and `zKey`.
"use strict";

const { isUint8Array } = require("node:util/types");
const { contextOf, run, verdict } = require("./call.cjs");
const { contract } = require("./contracts.cjs");
const { failure } = require("./errors.cjs");
const { input, output, prefixed } = require("./files.cjs");

/** @typedef {import("./files.cjs").Input} Input */

const TITLES = {
  circuit: "Circuit",
  challenge: "Challenge",
  contribution: "Contribution",
  nextChallenge: "Next challenge",
};

/**
 * Runs an operation that writes a file, and returns its hashes.
 * @param {Record<string, unknown>} request
 * @param {Input[]} inputs
 * @param {unknown} file
 * @param {any[]} rest
 * @returns {Promise<Record<keyof typeof TITLES, Uint8Array>>}
 */
async function step(request, inputs, file, rest) {
  const context = contextOf(rest);
  const hashes = await run(request, inputs, context, output(file));
  for (const [name, title] of Object.entries(TITLES)) {
    if (!hashes[name]) continue;
    context.logger?.info?.(`${title} hash: ${hashes[name]}`);
    hashes[name] = new Uint8Array(Buffer.from(hashes[name], "hex"));
  }
  return hashes;
}

/**
 * It is mixed with the system's randomness, so there may be none.
 * @param {unknown} given
 * @returns {Input}
 */
const entropy = (given) => ({
  name: "the entropy",
  parts: [isUint8Array(given) ? Buffer.from(given) : Buffer.from(String(given ?? ""))],
});

/**
 * @param {unknown} given
 * @returns {Input}
 */
function beacon(given) {
  if (isUint8Array(given)) return { name: "the beacon", parts: [Buffer.from(given)] };
  const digits = typeof given === "string" && /^(?:0x)?((?:[0-9a-f]{2})+)$/i.exec(given)?.[1];
  if (!digits)
    throw failure("BAD_ARGUMENT", "the beacon isn't hexadecimal; give two digits for each byte, or a Uint8Array");
  return { name: "the beacon", parts: [Buffer.from(digits, "hex")] };
}

/**
 * @param {string} what
 * @param {unknown} given
 * @returns {number}
 */
function count(what, given) {
  if (!/^[0-9]{1,9}$/.test(String(given)))
    throw failure("BAD_ARGUMENT", `${what} is ${String(given)}; give a whole number`);
  return Number(given);
}

/** @type {(curve: any) => string} */
const curveName = (curve) => String(curve?.name ?? curve);
/** @type {(name: unknown) => string} */
const label = (name) => String(name ?? "");
/** @type {(file: unknown) => Input} */
const ptau = (file) => input("the powers of tau", file);
/** @type {(file: unknown) => Input} */
const zkey = (file) => input("the key", file);

/**
 * @param {"groth16" | "plonk" | "fflonk"} protocol
 * @param {unknown} r1cs
 * @param {unknown} powers
 * @param {unknown} key
 * @param {any[]} rest
 */
const setup = (protocol, r1cs, powers, key, rest) =>
  step({ operation: "setup", protocol }, [input("the constraints", r1cs), ptau(powers)], key, rest);

/** @type {typeof import("../index.d.cts").powersOfTau} */
const powersOfTau = {
  async newAccumulator(curve, power, file, ...rest) {
    const request = { operation: "ptau.new", curve: curveName(curve), power: count("the power", power) };
    return (await step(request, [], file, rest)).challenge;
  },
  async contribute(old, file, name, secret, ...rest) {
    const request = { operation: "ptau.contribute", name: label(name) };
    return (await step(request, [ptau(old), entropy(secret)], file, rest)).contribution;
  },
  async beacon(old, file, name, value, exponent, ...rest) {
    const request = { operation: "ptau.contribute", name: label(name), exponent: count("the exponent", exponent) };
    return (await step(request, [ptau(old), beacon(value)], file, rest)).contribution;
  },
  async exportChallenge(old, file, ...rest) {
    return (await step({ operation: "ptau.export" }, [ptau(old)], file, rest)).challenge;
  },
  async challengeContribute(curve, challenge, file, secret, ...rest) {
    const request = { operation: "ptau.answer", curve: curveName(curve) };
    await step(request, [input("the challenge", challenge), entropy(secret)], file, rest);
  },
  async importResponse(old, response, file, name, withPoints, ...rest) {
    const request = { operation: "ptau.import", name: label(name), withPoints: Boolean(withPoints) };
    return (await step(request, [ptau(old), input("the response", response)], file, rest)).nextChallenge;
  },
  async preparePhase2(old, file, ...rest) {
    await step({ operation: "ptau.prepare" }, [ptau(old)], file, rest);
  },
  async convert(old, file, ...rest) {
    await step({ operation: "ptau.convert" }, [ptau(old)], file, rest);
  },
  async truncate(old, prefix, ...rest) {
    if (typeof prefix !== "string")
      throw failure("BAD_ARGUMENT", "truncate writes many files; give the start of their paths");
    await run({ operation: "ptau.truncate" }, [ptau(old)], contextOf(rest), prefixed(prefix));
    return true;
  },
  verify: async (file, ...rest) => verdict({ operation: "verifyCeremony" }, [ptau(file)], contextOf(rest)),
  exportJson: async (file, ...rest) => run({ operation: "ptau.json" }, [ptau(file)], contextOf(rest)),
};

/** @type {(what: string) => typeof zKey.verifyFromR1cs} */
const verifyFrom =
  (what) =>
  async (origin, powers, key, ...rest) =>
    verdict({ operation: "verifyCeremony" }, [input(what, origin), ptau(powers), zkey(key)], contextOf(rest));

/** @type {typeof import("../index.d.cts").zKey} */
const zKey = {
  newZKey: async (r1cs, powers, file, ...rest) => (await setup("groth16", r1cs, powers, file, rest)).circuit,
  async contribute(old, file, name, secret, ...rest) {
    const request = { operation: "zkey.contribute", name: label(name) };
    return (await step(request, [zkey(old), entropy(secret)], file, rest)).contribution;
  },
  async beacon(old, file, name, value, exponent, ...rest) {
    const request = { operation: "zkey.contribute", name: label(name), exponent: count("the exponent", exponent) };
    return (await step(request, [zkey(old), beacon(value)], file, rest)).contribution;
  },
  async exportBellman(key, file, ...rest) {
    await step({ operation: "zkey.export" }, [zkey(key)], file, rest);
  },
  async bellmanContribute(curve, old, file, secret, ...rest) {
    const request = { operation: "zkey.answer", curve: curveName(curve) };
    return (await step(request, [input("the parameters", old), entropy(secret)], file, rest)).contribution;
  },
  async importBellman(old, parameters, file, name, ...rest) {
    await step(
      { operation: "zkey.import", name: label(name) },
      [zkey(old), input("the parameters", parameters)],
      file,
      rest,
    );
    return true;
  },
  verifyFromR1cs: verifyFrom("the constraints"),
  verifyFromInit: verifyFrom("the initial key"),
  exportVerificationKey: async (key, ...rest) => run({ operation: "verificationKey" }, [zkey(key)], contextOf(rest)),
  exportSolidityVerifier: async (key, templates, ...rest) =>
    contract("contract", zkey(key), templates, contextOf(rest)),
  async exportJson(key, ...rest) {
    const json = await run({ operation: "zkey.json" }, [zkey(key)], contextOf(rest));
    // The constant and the public signals have no point in C, where snarkjs leaves holes.
    for (let wire = 0; wire <= json.nPublic; wire++) delete json.C[wire];
    return json;
  },
};

module.exports = { powersOfTau, setup, zKey };
