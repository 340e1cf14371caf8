// Handles that name a curve. They have no arithmetic and hold no threads.
"use strict";

const { failure } = require("./errors.cjs");

/** @typedef {import("../index.d.cts").Curve} Curve */

/** @type {{ names: string[], r: bigint, q: bigint }[]} snarkjs's name comes first. */
const CURVES = [
  {
    names: ["bn128", "bn254", "altbn128"],
    r: 0x30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001n,
    q: 0x30644e72e131a029b85045b68181585d97816a916871ca8d3c208c16d87cfd47n,
  },
  {
    names: ["bls12381"],
    r: 0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001n,
    q: 0x1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaabn,
  },
];

/**
 * @param {unknown} given
 * @param {(curve: (typeof CURVES)[number]) => boolean} matches
 * @returns {Curve}
 */
function find(given, matches) {
  const found = CURVES.find(matches);
  if (!found) throw failure("BAD_ARGUMENT", `${String(given)} is of no curve that is supported; use bn128 or bls12381`);
  return { name: found.names[0], r: found.r, q: found.q, terminate: async () => {} };
}

/** @type {typeof import("../index.d.cts").curves} */
const curves = {
  getCurveFromName: async (name) =>
    find(name, ({ names }) =>
      names.includes(
        String(name)
          .toLowerCase()
          .replace(/[^a-z0-9]/g, ""),
      ),
    ),
  getCurveFromR: async (order) => find(order, ({ r }) => String(r) === String(order)),
  getCurveFromQ: async (modulus) => find(modulus, ({ q }) => String(q) === String(modulus)),
};

module.exports = { curves };
