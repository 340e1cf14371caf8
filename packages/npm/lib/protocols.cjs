// `groth16`, `plonk` and `fflonk`.
"use strict";

const { contextOf, run, verdict } = require("./call.cjs");
const { setup } = require("./ceremonies.cjs");
const { contract } = require("./contracts.cjs");
const { complete, input, json } = require("./files.cjs");

/**
 * @param {"groth16" | "plonk" | "fflonk"} protocol
 * @returns {import("../index.d.cts").Protocol<any>}
 */
const common = (protocol) => ({
  async fullProve(signals, wasm, key, ...rest) {
    const inputs = [json("the input", signals), input("the .wasm", wasm, "wasm"), input("the key", key, "key")];
    return run({ operation: "fullProve", protocol }, inputs, contextOf(rest));
  },
  async prove(key, witness, ...rest) {
    return run(
      { operation: "prove", protocol },
      [input("the key", key, "key"), input("the witness", witness)],
      contextOf(rest),
    );
  },
  async verify(key, signals, proof, ...rest) {
    const [context, verificationKey] = [contextOf(rest), json("the verification key", key)];
    let claim;
    try {
      claim = [json("the public signals", signals), json("the proof", proof)];
      for (const part of claim) await complete(part, undefined);
    } catch (error) {
      context.logger?.error?.(/** @type {Error} */ (error).message);
      return false;
    }
    return verdict({ operation: "verify", protocol }, [verificationKey, ...claim], context);
  },
});

/** @type {(proof: unknown, signals: unknown, ...rest: any[]) => Promise<string>} */
const exportSolidityCallData = async (proof, signals, ...rest) =>
  run({ operation: "calldata" }, [json("the public signals", signals), json("the proof", proof)], contextOf(rest));

/** @type {typeof import("../index.d.cts").groth16} */
const groth16 = { ...common("groth16"), exportSolidityCallData };

/** @type {typeof import("../index.d.cts").plonk} */
const plonk = {
  ...common("plonk"),
  exportSolidityCallData,
  async setup(r1cs, ptau, key, ...rest) {
    await setup("plonk", r1cs, ptau, key, rest);
  },
};

/** @type {typeof import("../index.d.cts").fflonk} */
const fflonk = {
  ...common("fflonk"),
  exportSolidityCallData: (signals, proof, ...rest) => exportSolidityCallData(proof, signals, ...rest),
  exportSolidityVerifier: async (key, templates, ...rest) =>
    contract("contractOfJson", json("the verification key", key), templates, contextOf(rest)),
  async setup(r1cs, ptau, key, ...rest) {
    await setup("fflonk", r1cs, ptau, key, rest);
    return 0;
  },
};

module.exports = { fflonk, groth16, plonk };
