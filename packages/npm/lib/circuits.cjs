// `wtns` and `r1cs`.
"use strict";

const { contextOf, run, verdict } = require("./call.cjs");
const { curves } = require("./curves.cjs");
const { input, json, output } = require("./files.cjs");
const { paced } = require("./pacing.cjs");

/** @type {(signals: unknown, wasm: unknown, file: unknown, sym: unknown, rest: any[]) => Promise<void>} */
async function calculate(signals, wasm, file, sym, rest) {
  const inputs = [json("the input", signals), input("the .wasm", wasm, "wasm")];
  if (sym) inputs.push(input("the symbols", sym));
  await run({ operation: "calculate" }, inputs, contextOf(rest), output(file));
}

/** @type {typeof import("../index.d.cts").wtns} */
const wtns = {
  calculate: (signals, wasm, file, ...rest) => calculate(signals, wasm, file, undefined, rest),
  debug: (signals, wasm, file, sym, ...rest) => calculate(signals, wasm, file, sym, rest),
  check: async (circuit, witness, ...rest) =>
    verdict(
      { operation: "check" },
      [input("the constraints", circuit), input("the witness", witness)],
      contextOf(rest),
    ),
  async exportJson(witness, ...rest) {
    const context = contextOf(rest);
    const values = await run({ operation: "wtns.json" }, [input("the witness", witness)], context);
    await paced(values.keys(), context.signal, (index) => (values[index] = BigInt(values[index])));
    return values;
  },
};

/**
 * snarkjs keeps a coefficient x as the 32 little-endian bytes of x·2^256 mod p, which is Montgomery's form.
 * @param {bigint} p
 */
function field(p) {
  // For an odd p, halving an odd number means halving its sum with p.
  let inverse = 1n;
  for (let bit = 0; bit < 256; bit++) inverse = (inverse + (inverse & 1n) * p) >> 1n;
  /** @type {(element: Uint8Array) => bigint} */
  const toObject = (element) => (BigInt(`0x${Buffer.from(element).reverse().toString("hex")}`) * inverse) % p;
  return {
    p,
    toObject,
    /** @type {(element: Uint8Array, radix?: number) => string} */
    toString: (element, radix) => toObject(element).toString(radix),
    /** @type {(value: string | number | bigint) => Uint8Array} */
    e(value) {
      const residue = (((BigInt(value) % p) + p) << 256n) % p;
      return new Uint8Array(Buffer.from(residue.toString(16).padStart(64, "0"), "hex").reverse());
    },
  };
}

/** @type {typeof import("../index.d.cts").r1cs} */
const r1cs = {
  exportJson: async (file, ...rest) =>
    run({ operation: "r1cs.json" }, [input("the constraints", file)], contextOf(rest)),
  async info(file, ...rest) {
    const { logger, signal } = contextOf(rest);
    const circuit = await r1cs.exportJson(file, ...rest);
    delete circuit.map;
    const prime = BigInt(circuit.prime);
    const [curve, F] = [await curves.getCurveFromR(prime), field(prime)];
    /** @type {Map<string, Uint8Array>} A circuit has few distinct coefficients. */
    const known = new Map();
    const element = (/** @type {string} */ text) => known.get(text) ?? known.set(text, F.e(text)).get(text);
    await paced(circuit.constraints, signal, (/** @type {Record<string, any>[]} */ sums) => {
      for (const sum of sums) for (const wire in sum) sum[wire] = element(sum[wire]);
    });
    for (const gate of circuit.customGates) gate.parameters = gate.parameters.map(element);
    logger?.info?.(`Curve: ${curve.name}`);
    for (const name of ["nVars", "nConstraints", "nPrvInputs", "nPubInputs", "nLabels", "nOutputs"]) {
      logger?.info?.(`${name}: ${circuit[name]}`);
    }
    return { ...circuit, prime, curve, F };
  },
  print({ constraints, F }, { varIdx2Name }, logger) {
    /** @type {(term: [string, Uint8Array | string]) => string} */
    const spelled = ([wire, value]) => {
      const coefficient = typeof value === "string" ? value : F.toString(value);
      return (coefficient === "1" ? "" : coefficient) + (wire === "0" ? "1" : (varIdx2Name[wire] ?? `wire${wire}`));
    };
    for (const sums of constraints) {
      const [a, b, c] = sums.map((/** @type {Record<string, any>} */ sum) =>
        Object.entries(sum).map(spelled).join(" +"),
      );
      logger?.info?.(`[ ${a} ] * [ ${b} ] - [ ${c} ] = 0`);
    }
  },
};

module.exports = { r1cs, wtns };
