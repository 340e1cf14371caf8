//! The word-level SHA-256 against the real gadget.

use bellperson::{
    ConstraintSystem, SynthesisError, Variable,
    gadgets::boolean::{AllocatedBit, Boolean},
    util_cs::{test_cs::TestConstraintSystem, witness_cs::WitnessCS},
};
use blstrs::Scalar;
use rand::{Rng, SeedableRng, rngs::StdRng};

type Gadget<CS> = fn(&mut CS, &[Boolean]) -> Result<Vec<Boolean>, SynthesisError>;

/// Runs of constant, plain, negated and mixed bits, so that words of each kind meet.
fn input(system: &mut impl ConstraintSystem<Scalar>, seed: u64, bytes: usize) -> Vec<Boolean> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let (mut constant, mut negated) = (0.0, 0.0);
    Vec::from_iter((0..8 * bytes).map(|index| {
        if index % [8, 32, 256, 512][seed as usize % 4] == 0 {
            [constant, negated] = [(); 2].map(|()| [0.0, 0.5, 0.97, 1.0][rng.gen_range(0..4)]);
        }
        if rng.gen_bool(constant) {
            return Boolean::Constant(rng.r#gen());
        }
        let bit =
            AllocatedBit::alloc(system.namespace(|| index.to_string()), Some(rng.r#gen())).unwrap();
        if rng.gen_bool(negated) { Boolean::Not(bit) } else { Boolean::Is(bit) }
    }))
}

/// A bit's value, and any wire with whether it is negated.
fn parts(bit: Boolean) -> (Option<bool>, Option<(Variable, bool)>) {
    let wire = match &bit {
        Boolean::Constant(_) => None,
        Boolean::Is(own) | Boolean::Not(own) => {
            Some((own.get_variable(), matches!(bit, Boolean::Not(_))))
        }
    };
    (bit.get_value(), wire)
}

#[test]
fn a_witness_generator_gets_the_real_gadgets_wires() {
    let gadgets: [Gadget<WitnessCS<Scalar>>; 2] = [
        |system, bits| bellperson::gadgets::sha256::sha256(system, bits),
        |system, bits| real::gadgets::sha256::sha256(system, bits),
    ];
    for seed in 0..240 {
        let bytes = [0, 1, 4, 32, 55, 56, 63, 64, 65, 119, 200][seed as usize % 11];
        let [ours, theirs] = gadgets.map(|gadget| {
            let mut system = WitnessCS::new();
            let input = input(&mut system, seed, bytes);
            let digest =
                Vec::from_iter(gadget(&mut system, &input).unwrap().into_iter().map(parts));
            (system.aux_slice().to_vec(), digest)
        });
        assert!(ours == theirs, "seed {seed}");
    }
}

#[test]
fn any_other_system_gets_the_real_constraints() {
    let gadgets: [Gadget<TestConstraintSystem<Scalar>>; 2] = [
        |system, bits| bellperson::gadgets::sha256::sha256(system, bits),
        |system, bits| real::gadgets::sha256::sha256(system, bits),
    ];
    let [ours, theirs] = gadgets.map(|gadget| {
        let mut system = TestConstraintSystem::new();
        let input = input(&mut system, 1, 40);
        gadget(&mut system, &input).unwrap();
        assert!(system.is_satisfied() && system.num_constraints() > 20_000);
        system.hash()
    });
    assert_eq!(ours, theirs);
}
