//! Calldata and contracts, against snarkjs's on an EVM.

use std::str::FromStr;

use ark_ff::PrimeField;
use revm::{
    Context, ExecuteEvm, MainBuilder, MainContext,
    context::TxEnv,
    database::InMemoryDB,
    primitives::{Address, TxKind, U256, hex, keccak256},
    state::{AccountInfo, Bytecode},
};

use crate::support::*;

const CALLDATA: &str = "zkey export soliditycalldata public.json proof.json";
const GAS_LIMIT: u64 = 1_000_000;

#[test]
fn calldata_is_what_snarkjs_prints() {
    for fixture in [
        TINY,
        TINY_BLS,
        "groth16-bn128-nopublic",
        "plonk-bn128-tiny",
        "plonk-bls12381-tiny",
        "fflonk-bn128-tiny",
        "fflonk-bn128-nopublic",
    ] {
        let folder = Folder::of(fixture);
        assert_eq!(folder.proofmill("zkesc").succeeds().stdout, folder.snarkjs(CALLDATA));
    }
}

/// Arrays of fixed sizes are encoded as their words in order.
fn calldata(folder: &Folder) -> Vec<U256> {
    let text = folder.proofmill(CALLDATA).succeeds().stdout;
    text.split("0x").skip(1).map(|word| U256::from_str_radix(&word[..64], 16).unwrap()).collect()
}

struct Contract {
    code: Bytecode,
    signature: String,
}

impl Contract {
    /// Compiles these sources, whose contracts have snarkjs's name and signature.
    fn of<const N: usize>(
        folder: &Folder,
        (protocol, signals): (&str, usize),
        stems: [&str; N],
        options: &str,
    ) -> [Self; N] {
        let (name, proof) = match protocol {
            "groth16" => ("Groth16", "uint256[2],uint256[2][2],uint256[2]"),
            "plonk" => ("Plonk", "uint256[24]"),
            _ => ("Fflonk", "bytes32[24]"),
        };
        folder.solc(&format!(
            "--bin {options} {}",
            stems.map(|stem| format!("{stem}.sol")).join(" ")
        ));
        stems.map(|stem| {
            let creation =
                hex::decode(folder.take(&format!("{stem}_sol_{name}Verifier.bin"))).unwrap();
            let transaction =
                TxEnv::builder().kind(TxKind::Create).data(creation.into()).gas_limit(16_000_000);
            let mut evm = Context::mainnet().with_db(InMemoryDB::default()).build_mainnet();
            let result = evm.transact(transaction.build().unwrap()).unwrap().result;
            assert!(result.is_success(), "{result:?}");
            let code = Bytecode::new_raw(result.output().unwrap().clone());
            Self { code, signature: format!("verifyProof({proof},uint256[{signals}])") }
        })
    }

    /// Its verdict, unless it reverts, and the transaction's gas.
    fn call(&self, words: &[U256], gas_limit: u64) -> (Option<bool>, u64) {
        let (address, mut db) = (Address::repeat_byte(7), InMemoryDB::default());
        db.insert_account_info(address, AccountInfo::default().with_code(self.code.clone()));
        let data = keccak256(&self.signature)[..4]
            .iter()
            .copied()
            .chain(words.iter().flat_map(U256::to_be_bytes::<32>))
            .collect();
        let transaction =
            TxEnv::builder().kind(TxKind::Call(address)).data(data).gas_limit(gas_limit);
        let result = Context::mainnet()
            .with_db(db)
            .build_mainnet()
            .transact(transaction.build().unwrap())
            .unwrap()
            .result;
        let verdict =
            result.is_success().then(|| U256::from_be_slice(result.output().unwrap()) == U256::ONE);
        (verdict, result.tx_gas_used())
    }

    #[track_caller]
    fn assert_accepts(&self, words: &[U256]) -> u64 {
        let (verdict, gas) = self.call(words, GAS_LIMIT);
        assert_eq!(verdict, Some(true));
        gas
    }

    /// Each word is changed, zeroed, negated as a coordinate, and given another spelling in either field.
    fn assert_refuses_every_change(&self, words: &[U256]) {
        let [r, q] = [ark_bn254::Fr::MODULUS, ark_bn254::Fq::MODULUS]
            .map(|modulus| U256::from_str(&modulus.to_string()).unwrap());
        for (index, &word) in words.iter().enumerate() {
            for other in [word ^ U256::ONE, U256::ZERO, q - word, word + r, word + q]
                .into_iter()
                .filter(|&other| other != word)
            {
                let mut changed = words.to_vec();
                changed[index] = other;
                assert_eq!(
                    self.call(&changed, GAS_LIMIT).0,
                    Some(false),
                    "word {index} as {other}"
                );
            }
        }
    }
}

/// With `--nocapture` this prints the gas of `docs/performance.md`.
fn both_contracts_accept_both_provers_and_ours_costs_no_more(protocol: &str) {
    let folder = Folder::of(&format!("{protocol}-bn128-tiny"));
    let theirs = calldata(&folder);
    folder.proofmill(&format!("{protocol} prove circuit.zkey")).succeeds();
    let proofs = [theirs, calldata(&folder)];
    folder.snarkjs("zkey export solidityverifier circuit.zkey theirs.sol");
    assert_eq!(
        folder.proofmill("zkey export solidityverifier circuit.zkey ours.sol").succeeds().stderr,
        ""
    );
    folder.solhint("ours.sol");
    for options in ["", "--optimize"] {
        let contracts @ [ours, _] =
            &Contract::of(&folder, (protocol, 2), ["ours", "theirs"], options);
        for proof in &proofs {
            let [our_gas, their_gas] =
                contracts.each_ref().map(|contract| contract.assert_accepts(proof));
            println!("gas of {protocol} {options}: ours {our_gas}, snarkjs's {their_gas}");
            assert!(our_gas <= their_gas);
        }
        ours.assert_refuses_every_change(&proofs[0]);
        // With too little gas, one precompile after another fails.
        let needed = ours.assert_accepts(&proofs[0]);
        assert!(
            (60_000..needed)
                .step_by(2500)
                .all(|limit| ours.call(&proofs[0], limit).0 != Some(true))
        );
    }
}

/// Without signals, the list has one word, which must be zero.
fn a_circuit_may_have_no_signals(protocol: &str) {
    let folder = Folder::of(&format!("{protocol}-bn128-nopublic"));
    folder.proofmill("zkesv circuit.zkey").succeeds();
    let ([ours], proof) = (
        Contract::of(&folder, (protocol, 1), ["verifier"], ""),
        [calldata(&folder), vec![U256::ZERO]].concat(),
    );
    ours.assert_accepts(&proof);
    ours.assert_refuses_every_change(&proof);
}

/// A call to an empty account succeeds, and leaves its output area as it was. That begins with an opening's x in
/// PLONK and fflonk, which is 1 for the generator.
fn a_chain_without_pairings_accepts_nothing(protocol: &str) {
    let folder = Folder::of(&format!("{protocol}-bn128-tiny"));
    folder.proofmill("zkesv circuit.zkey").succeeds();
    let text = String::from_utf8(folder.read("verifier.sol")).unwrap();
    folder.write("verifier.sol", text.replace("EC_PAIRING = 8", "EC_PAIRING = 0x1000"));
    let ([ours], mut proof) =
        (Contract::of(&folder, (protocol, 2), ["verifier"], ""), calldata(&folder));
    let opening = if protocol == "plonk" { 14 } else { 6 };
    proof[opening..][..2].copy_from_slice(&[1, 2].map(U256::from));
    assert_eq!(ours.call(&proof, GAS_LIMIT).0, Some(false));
}

/// The circuit has no constraints, so any values satisfy it.
fn costs_no_more_with(protocol: &str, signals: u32, options: &str) {
    let folder = Folder::empty();
    folder.write("circuit.r1cs", crate::ceremony::r1cs("bn128", signals + 1, signals, &Vec::new()));
    let (values, mut witness) = (
        Vec::from_iter((1..=signals + 1).flat_map(|value| U256::from(value).to_le_bytes::<32>())),
        fixture_file(TINY, "witness.wtns"),
    );
    witness.truncate(60);
    witness.extend(
        [
            (signals + 1).to_le_bytes(),
            2u32.to_le_bytes(),
            (values.len() as u32).to_le_bytes(),
            [0; 4],
        ]
        .concat(),
    );
    folder.write("witness.wtns", [witness, values].concat());
    folder.proofmill(&format!("{protocol} dev-setup circuit.r1cs circuit.zkey")).succeeds();
    folder.proofmill(&format!("{protocol} prove circuit.zkey")).succeeds();
    folder.snarkjs("zkesv circuit.zkey theirs.sol");
    assert_says(
        &folder.proofmill("zkesv circuit.zkey ours.sol").succeeds().stderr,
        &["warning: ", "development only"],
    );
    assert_says(
        String::from_utf8(folder.read("ours.sol")).unwrap().lines().nth(1).unwrap(),
        &["FOR DEVELOPMENT ONLY"],
    );
    let contracts =
        Contract::of(&folder, (protocol, signals as usize), ["ours", "theirs"], options);
    let [ours, theirs] = contracts.map(|contract| contract.assert_accepts(&calldata(&folder)));
    println!("gas of {protocol} {options} with {signals} signals: ours {ours}, snarkjs's {theirs}");
    assert!(ours <= theirs);
}

/// With many, snarkjs's fflonk contract is too large to deploy unless it is optimised.
fn one_signal_or_many_cost_no_more_either(protocol: &str) {
    for (signals, options) in [(1, ""), (1, "--optimize"), (30, "--optimize")] {
        costs_no_more_with(protocol, signals, options);
    }
}

macro_rules! for_every_protocol {
    ($($case:ident),+) => {$(
        mod $case {
            #[test]
            fn groth16() {
                super::$case("groth16");
            }

            #[test]
            fn plonk() {
                super::$case("plonk");
            }

            #[test]
            fn fflonk() {
                super::$case("fflonk");
            }
        }
    )+};
}

for_every_protocol!(
    both_contracts_accept_both_provers_and_ours_costs_no_more,
    a_circuit_may_have_no_signals,
    a_chain_without_pairings_accepts_nothing,
    one_signal_or_many_cost_no_more_either
);

#[test]
fn a_contract_says_when_its_key_has_no_contribution() {
    let folder = Folder::of(TINY);
    for line in [
        "ptn bn128 7 0.ptau",
        "pt2 0.ptau blank.ptau",
        "g16s circuit.r1cs blank.ptau 0.zkey",
        "zkc 0.zkey 1.zkey",
        "pks circuit.r1cs blank.ptau 2.zkey",
        "ffs circuit.r1cs blank.ptau 3.zkey",
    ] {
        folder.proofmill(line).succeeds();
    }
    for key in 0..4 {
        assert_says(
            &folder.proofmill(&format!("zkesv {key}.zkey")).succeeds().stderr,
            &["warning: ", "no contribution"],
        );
        assert_says(
            &String::from_utf8_lossy(&folder.read("verifier.sol")[..200]),
            &["FOR DEVELOPMENT ONLY", "no contribution"],
        );
    }
}

#[test]
fn another_curve_has_no_contract() {
    for fixture in [TINY_BLS, "plonk-bls12381-tiny"] {
        Folder::of(fixture)
            .proofmill("zkesv circuit.zkey")
            .fails(2, &["circuit.zkey", "BLS12-381", "--prime bn128"]);
    }
}
