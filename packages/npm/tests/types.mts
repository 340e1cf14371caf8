// Whatever compiles against @types/snarkjs must compile against the package.
import type * as published from "published-types";
import * as snarkjs from "snarkjs";

export const everything: typeof published = snarkjs;

type Both<Ours extends Theirs, Theirs extends Again, Again = Ours> = Ours;
export type Names = [
  Both<snarkjs.NumericString, published.NumericString>,
  Both<snarkjs.ZKArtifact, published.ZKArtifact>,
  Both<snarkjs.SignalValueType, published.SignalValueType>,
  Both<snarkjs.CircuitSignals, published.CircuitSignals>,
  Both<snarkjs.PublicSignals, published.PublicSignals>,
  Both<snarkjs.R1CSInfoType, published.R1CSInfoType>,
  Both<snarkjs.Groth16Proof, published.Groth16Proof>,
  Both<snarkjs.PlonkProof, published.PlonkProof>,
  Both<snarkjs.FflonkProof, published.FflonkProof>,
];

const { proof, publicSignals } = await snarkjs.groth16.fullProve({ x: [1n] }, "a.wasm", { type: "mem" }, undefined);
// @ts-expect-error A Groth16 proof isn't PLONK's.
await snarkjs.plonk.verify({}, publicSignals, proof, console, { signal: AbortSignal.timeout(1) });
