//! What a verifying key puts in its Solidity template.

use ark_ec::AffineRepr;
use ark_ff::{Field, PrimeField};
use num_bigint::BigUint;
use proofmill_formats::{Groth16VerifyingKey, PlonkVerifyingKey};

use crate::curve::Curve;

const FIRST_PHASE: &str = "powers of tau";

/// What a key puts in its protocol's template.
pub(crate) struct Contract {
    pub(crate) values: Vec<(&'static str, String)>,
    /// A phase of the ceremony whose secrets, as the key's points show, are still 1.
    pub(crate) blank_phase: Option<&'static str>,
}

fn word<F: PrimeField>(element: F) -> String {
    format!("{:064x}", Into::<BigUint>::into(element))
}

/// As the precompiles take them: in an extension c1 comes first, and infinity is all zeros.
fn words<P: AffineRepr>(point: &P) -> Vec<String> {
    let (x, y) = point.xy().unwrap_or_default();
    let reversed = |coordinate: P::BaseField| {
        Vec::from_iter(coordinate.to_base_prime_field_elements().map(word)).into_iter().rev()
    };
    reversed(x).chain(reversed(y)).collect()
}

impl Contract {
    fn new(blank_phase: Option<&'static str>, public: usize) -> Self {
        let contract = Self { values: Vec::new(), blank_phase };
        contract.with("SIGNALS", &public.to_string()).with("WORDS", &public.max(1).to_string())
    }

    fn with(mut self, name: &'static str, text: &str) -> Self {
        self.values.push((name, text.into()));
        self
    }

    /// A constant for each scalar, and for each of a point's words.
    fn constants(name: &str, words: &[String]) -> String {
        let suffixes: &[_] = match words.len() {
            1 => &[""],
            2 => &["_X", "_Y"],
            _ => &["_X1", "_X0", "_Y1", "_Y0"],
        };
        let line =
            |(suffix, word)| format!("    uint256 private constant {name}{suffix} = 0x{word};");
        Vec::from_iter(suffixes.iter().zip(words).map(line)).join("\n")
    }

    fn with_point(self, name: &'static str, point: &impl AffineRepr) -> Self {
        self.with(name, &Self::constants(name, &words(point)))
    }

    pub(crate) fn with_scalar(self, name: &'static str, scalar: impl PrimeField) -> Self {
        self.with(name, &Self::constants(name, &[word(scalar)]))
    }

    /// One string of bytes, with a line for each coordinate.
    fn with_list<P: AffineRepr>(self, name: &'static str, points: &[P]) -> Self {
        let lines = points.iter().flat_map(words).map(|word| format!("        hex\"{word}\""));
        self.with(name, &Vec::from_iter(lines).join("\n"))
    }

    pub(crate) fn of_groth16<E: Curve>(key: &Groth16VerifyingKey<E>) -> Self {
        let first = (key.alpha_g1 == E::G1Affine::generator()).then_some(FIRST_PHASE);
        let second = (key.delta_g2 == key.gamma_g2).then_some("second phase");
        Self::new(first.or(second), key.ic.len() - 1)
            .with_point("ALPHA", &key.alpha_g1)
            .with_point("MINUS_BETA", &-key.beta_g2)
            .with_point("MINUS_GAMMA", &-key.gamma_g2)
            .with_point("MINUS_DELTA", &-key.delta_g2)
            .with_list("IC", &[&key.ic[1..], &key.ic[..1]].concat())
    }

    pub(crate) fn of_gates<E: Curve, const N: usize>(key: &PlonkVerifyingKey<E, N>) -> Self {
        let (root, one) = (key.root(), E::G2Affine::generator());
        Self::new((key.tau_g2 == one).then_some(FIRST_PHASE), key.public)
            .with("POWER", &key.log_n.to_string())
            .with_scalar("OMEGA", root)
            .with_scalar("K1", key.shifts[0])
            .with_scalar("K2", key.shifts[1])
            .with_scalar(
                "OVER_ONE_LESS_OMEGA",
                (E::ScalarField::ONE - root).inverse().unwrap_or_default(),
            )
            .with_point("TAU", &key.tau_g2)
            .with_point("MINUS_G2", &-one)
            .with_point("C0", &key.fixed[0])
            .with_list("FIXED", &key.fixed)
    }
}
