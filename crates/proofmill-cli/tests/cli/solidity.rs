//! Calldata, against snarkjs's text and its Solidity verifiers on an EVM.

use revm::{
    Context, ExecuteCommitEvm, MainBuilder, MainContext,
    context::TxEnv,
    database::InMemoryDB,
    primitives::{TxKind, U256, hex, keccak256},
};

use crate::support::*;

const CALLDATA: &str = "zkey export soliditycalldata public.json proof.json";

#[test]
fn calldata_is_what_snarkjs_prints() {
    for fixture in
        [TINY, TINY_BLS, "groth16-bn128-nopublic", "plonk-bn128-tiny", "plonk-bls12381-tiny"]
    {
        let folder = Folder::of(fixture);
        assert_eq!(folder.proofmill("zkesc").succeeds().stdout, folder.snarkjs(CALLDATA));
    }
}

#[test]
fn snarkjs_s_contracts_accept_our_calldata_and_no_other_signal() {
    for (protocol, contract, signature) in [
        (
            "groth16",
            "Groth16Verifier",
            "verifyProof(uint256[2],uint256[2][2],uint256[2],uint256[2])",
        ),
        ("plonk", "PlonkVerifier", "verifyProof(uint256[24],uint256[2])"),
    ] {
        let folder = Folder::of(&format!("{protocol}-bn128-tiny"));
        folder.take("proof.json");
        folder.proofmill(&format!("{protocol} prove circuit.zkey")).succeeds();
        folder.snarkjs("zkey export solidityverifier circuit.zkey v.sol");
        folder.solc("--bin v.sol");

        let (mut evm, mut nonce) =
            (Context::mainnet().with_db(InMemoryDB::default()).build_mainnet(), 0..);
        let mut send = |kind, data: Vec<u8>| {
            let transaction =
                TxEnv::builder().kind(kind).data(data.into()).nonce(nonce.next().unwrap());
            evm.transact_commit(transaction.gas_limit(16_000_000).build().unwrap()).unwrap()
        };
        let code = hex::decode(folder.read(&format!("v_sol_{contract}.bin"))).unwrap();
        let address = send(TxKind::Create, code).created_address().unwrap();

        // Arrays of fixed sizes are encoded as their words in order.
        let text = folder.proofmill(CALLDATA).succeeds().stdout;
        let words = text.split('"').skip(1).step_by(2).flat_map(|word| hex::decode(word).unwrap());
        let mut data = Vec::from_iter(keccak256(signature)[..4].iter().copied().chain(words));
        for is_valid in [true, false] {
            let result = send(TxKind::Call(address), data.clone());
            assert_eq!(
                U256::from_be_slice(result.output().unwrap()),
                U256::from(is_valid),
                "{protocol}"
            );
            *data.last_mut().unwrap() ^= 1;
        }
    }
}
