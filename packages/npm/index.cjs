"use strict";

const { powersOfTau, zKey } = require("./lib/ceremonies.cjs");
const { r1cs, wtns } = require("./lib/circuits.cjs");
const { curves } = require("./lib/curves.cjs");
const { fflonk, groth16, plonk } = require("./lib/protocols.cjs");

/** @type {typeof import("./index.d.cts")} */
module.exports = { curves, fflonk, groth16, plonk, powersOfTau, r1cs, wtns, zKey };
