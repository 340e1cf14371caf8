// Where @types/snarkjs has `any`, so do these declarations, since code that is typed against it must compile.

export as namespace snarkjs;

/** The `code` of a rejected promise's error. Later releases may add more. */
export type ErrorCode =
  | "ABORT_ERR"
  | "ASSERT_FAILED"
  | "BAD_ARGUMENT"
  | "BAD_INPUT"
  | "GENERATOR_FAILED"
  | "INTERNAL"
  | "IO_FAILED"
  | "NOT_INSTALLED"
  | "OUT_OF_MEMORY"
  | "PROVER_FAILED"
  | "UNREADABLE"
  | "UNSATISFIED";

export type Logger = Partial<Record<"info" | "warn" | "error", (message: string) => unknown>>;

/** Any function takes these in its logger's place, or after it. */
export interface Options {
  /** Cancels the call. */
  signal?: AbortSignal;
  /** Allows beacons of more than 2^32 hashes. */
  longBeacons?: boolean;
  /** It has no effect. */
  singleThread?: boolean;
}

/** A function's last arguments. */
type Rest = [logger?: any, options?: Options];

/** A path, or a file's bytes. */
export type ZKArtifact = string | Uint8Array;
/** As an output, a `mem` or `bigMem` object is given its `data`. */
export type FileLike =
  | ZKArtifact
  | { type: "mem"; data?: Uint8Array }
  | { type: "bigMem"; data?: Uint8Array[] }
  | { type: "file"; fileName: string };

export type NumericString = string;
export type PublicSignals = NumericString[];
export type SignalValueType = NumericString | number | bigint | SignalValueType[];
export interface CircuitSignals {
  [name: string]: SignalValueType;
}
/** An input may also have booleans, and objects for buses. */
export type Signal = SignalValueType | boolean | readonly Signal[] | { readonly [field: string]: Signal };
export type Signals = { readonly [name: string]: Signal };

type Points<Name extends string> = Record<Name, NumericString[]>;
type Scalars<Name extends string> = Record<Name, NumericString>;
type Labels = { protocol: string; curve: string };

export interface Groth16Proof extends Points<"pi_a" | "pi_c">, Labels {
  pi_b: NumericString[][];
}

export interface PlonkProof
  extends
    Points<"A" | "B" | "C" | "Z" | `T${1 | 2 | 3}` | "Wxi" | "Wxiw">,
    Scalars<`eval_${"a" | "b" | "c" | "s1" | "s2" | "zw"}`>,
    Labels {}

export interface FflonkProof extends Labels {
  polynomials: Points<`${"C" | "W"}${1 | 2}`>;
  evaluations: Scalars<
    `q${"l" | "r" | "m" | "o" | "c"}` | `s${1 | 2 | 3}` | "a" | "b" | "c" | "z" | "zw" | `t${1 | 2}w` | "inv"
  >;
}

export interface R1CSInfoType
  extends
    Record<"n8" | `n${"Vars" | "Outputs" | "PubInputs" | "PrvInputs" | "Labels" | "Constraints"}`, number>,
    Record<"curve" | "F" | "constraints" | "customGates" | "customGatesUses", any> {
  prime: bigint;
  useCustomGates: boolean;
}

export interface Curve {
  /** `bn128` or `bls12381`. */
  name: string;
  /** The order of its groups. */
  r: bigint;
  /** The modulus of its coordinates. */
  q: bigint;
  /** It does nothing, since the process exits by itself. */
  terminate(): Promise<void>;
}

export interface Proved<Proof> {
  proof: Proof;
  publicSignals: PublicSignals;
}

export interface Protocol<Proof> {
  /** Computes the witness and proves it. The proof has been verified. */
  fullProve(
    input: Signals,
    wasm: FileLike,
    key: FileLike,
    logger?: any,
    witnessOptions?: any,
    options?: Options,
  ): Promise<Proved<Proof>>;
  /** The proof has been verified. */
  prove(key: FileLike, witness: FileLike, ...rest: Rest): Promise<Proved<Proof>>;
  /** It is false for any bad proof, and rejects for a bad verification key. */
  verify(verificationKey: any, publicSignals: PublicSignals, proof: Proof, ...rest: Rest): Promise<boolean>;
}

export const groth16: Protocol<Groth16Proof> & {
  exportSolidityCallData(proof: Groth16Proof, publicSignals: PublicSignals, ...rest: Rest): Promise<string>;
};

export const plonk: Protocol<PlonkProof> & {
  setup(r1cs: FileLike, ptau: FileLike, newKey: FileLike, ...rest: Rest): Promise<void>;
  exportSolidityCallData(proof: PlonkProof, publicSignals: PublicSignals, ...rest: Rest): Promise<string>;
};

export const fflonk: Protocol<FflonkProof> & {
  setup(r1cs: FileLike, ptau: FileLike, newKey: FileLike, ...rest: Rest): Promise<0>;
  /** Unlike the other protocols', it takes the signals first. */
  exportSolidityCallData(publicSignals: PublicSignals, proof: FflonkProof, ...rest: Rest): Promise<string>;
  exportSolidityVerifier(verificationKey: any, templates: any, ...rest: Rest): Promise<any>;
};

export const wtns: {
  calculate(input: Signals, wasm: any, newWitness: any, options?: any): Promise<void>;
  debug(input: Signals, wasm: any, newWitness: any, sym?: any, options?: any, logger?: any): Promise<void>;
  /** Resolves to whether every constraint holds. */
  check(r1cs: any, witness: any, ...rest: Rest): Promise<any>;
  exportJson(witness: FileLike, ...rest: Rest): Promise<bigint[]>;
};

export const r1cs: {
  info(r1cs: FileLike, ...rest: Rest): Promise<R1CSInfoType>;
  exportJson(r1cs: FileLike, ...rest: Rest): Promise<any>;
  /** Logs each constraint of what `info` or `exportJson` gave, with the names in `symbols.varIdx2Name`. */
  print(circuit: any, symbols: any, logger?: any): void;
};

/** A hash is a `Uint8Array` of 64 bytes. */
export const powersOfTau: {
  /** Resolves to the first challenge's hash. */
  newAccumulator(curve: any, power: number, newPtau: any, ...rest: Rest): Promise<any>;
  /** Resolves to the contribution's hash. */
  contribute(ptau: any, newPtau: any, name?: string, entropy?: any, ...rest: Rest): Promise<any>;
  /** Resolves to the contribution's hash. */
  beacon(
    ptau: any,
    newPtau: any,
    name: string,
    beacon: string | Uint8Array,
    exponent: number | string,
    ...rest: Rest
  ): Promise<any>;
  /** Resolves to the challenge's hash. */
  exportChallenge(ptau: any, newChallenge: any, ...rest: Rest): Promise<any>;
  challengeContribute(curve: any, challenge: any, newResponse: any, entropy?: any, ...rest: Rest): Promise<void>;
  /** Resolves to the next challenge's hash. Without `withPoints`, only the records are written. */
  importResponse(ptau: any, response: any, newPtau: any, name?: string, withPoints?: any, ...rest: Rest): Promise<any>;
  preparePhase2(ptau: any, newPtau: any, ...rest: Rest): Promise<void>;
  convert(ptau: any, newPtau: any, ...rest: Rest): Promise<void>;
  /** Writes a file for each smaller power, whose path is `prefix`, two digits and `.ptau`. */
  truncate(ptau: any, prefix: any, ...rest: Rest): Promise<any>;
  verify(ptau: any, ...rest: any[]): Promise<boolean>;
  exportJson(ptau: FileLike, ...rest: Rest): Promise<any>;
};

export const zKey: {
  /** Resolves to the circuit's hash. The key needs a contribution before it is safe. */
  newZKey(r1cs: any, ptau: any, newKey: any, ...rest: Rest): Promise<any>;
  /** Resolves to the contribution's hash. */
  contribute(key: any, newKey: any, name?: string, entropy?: any, ...rest: Rest): Promise<any>;
  /** Resolves to the contribution's hash. */
  beacon(
    key: any,
    newKey: any,
    name: string,
    beacon: string | Uint8Array,
    exponent: number | string,
    ...rest: Rest
  ): Promise<any>;
  exportBellman(key: any, newParameters: any, ...rest: Rest): Promise<void>;
  /** Resolves to the contribution's hash. */
  bellmanContribute(curve: any, parameters: any, newParameters: any, entropy?: any, ...rest: Rest): Promise<any>;
  importBellman(key: any, parameters: any, newKey: any, name?: string, ...rest: Rest): Promise<any>;
  verifyFromR1cs(r1cs: any, ptau: any, key: any, ...rest: Rest): Promise<boolean>;
  verifyFromInit(initialKey: any, ptau: any, key: any, ...rest: Rest): Promise<boolean>;
  exportVerificationKey(key: any, ...rest: Rest): Promise<any>;
  /** `templates` has the text of an EJS template under the name of the key's protocol. */
  exportSolidityVerifier(key: any, templates: any, ...rest: Rest): Promise<any>;
  exportJson(key: any, ...rest: Rest): Promise<any>;
};

export const curves: {
  getCurveFromName(name: string, options?: Options): Promise<Curve>;
  getCurveFromR(r: bigint | string, options?: Options): Promise<Curve>;
  getCurveFromQ(q: bigint | string, options?: Options): Promise<Curve>;
};
