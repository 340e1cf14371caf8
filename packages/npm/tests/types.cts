import snarkjs = require("snarkjs");

export const valid: Promise<boolean> = snarkjs.powersOfTau.verify("a.ptau");
