export { curves, fflonk, groth16, plonk, powersOfTau, r1cs, wtns, zKey } from "./index.cjs";
