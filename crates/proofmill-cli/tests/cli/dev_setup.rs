//! `groth16 dev-setup`.

use crate::support::*;

fn snarkjs_proves_with_a_development_key(device: &str) {
    for fixture in [TINY, BITS, "plonk-bls12381-tiny"] {
        let folder = Folder::of(fixture);
        let public = folder.take("public.json");
        folder.take("circuit.zkey");
        let printed = folder.on(device, &format!("{SETUP} --json")).succeeds();
        printed.assert_ran_on(device);
        assert_eq!(printed.json()["development_only"], true);
        assert_says(&printed.stderr, &["circuit.zkey is for development only"]);

        folder.proofmill(EXPORT).succeeds();
        folder.snarkjs_proves_and_verifies();
        assert_eq!(folder.read("public.json"), public);
        folder.on(device, PROVE).succeeds();
    }
}
on_every_device!(snarkjs_proves_with_a_development_key);

#[test]
fn each_key_has_its_own_secrets() {
    let folder = Folder::of(TINY);
    let [first, second] = [(); 2].map(|()| {
        assert_says(&folder.proofmill(SETUP).succeeds().stderr, &["development only"]);
        folder.proofmill(EXPORT).succeeds();
        folder.json("verification_key.json")
    });
    for point in ["vk_alpha_1", "vk_beta_2", "vk_delta_2", "IC"] {
        assert_ne!(first[point], second[point], "{point}");
    }
}
