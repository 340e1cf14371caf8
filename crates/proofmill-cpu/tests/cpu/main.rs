//! MSMs and transforms against arkworks, with each set of instructions that this processor has.

mod membership;
mod msm;
mod ntt;

use std::io::{Write, stderr};

use ark_ff::{BigInteger, Field, PrimeField};
use ark_std::rand::{SeedableRng, rngs::StdRng};
use proofmill_cpu::Instructions;

/// It writes to standard error itself, which the test harness doesn't capture.
#[test]
fn instruction_sets_that_the_processor_lacks_are_named_as_skipped() {
    for name in Instructions::NAMES {
        match Instructions::named(name) {
            Some(set) => assert!(Instructions::available().any(|other| other == set)),
            None => writeln!(stderr(), "skipped: this processor lacks {name}").unwrap(),
        }
    }
}

fn seeded(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn radix<F: PrimeField>() -> F {
    F::from(2u8).pow([64 * F::BigInt::NUM_LIMBS as u64])
}

/// The Montgomery forms of some elements.
fn limbs<F: Field>(elements: impl IntoIterator<Item = F>) -> Vec<u64> {
    let (radix, mut limbs) = (radix::<F::BasePrimeField>(), Vec::new());
    for element in elements {
        for component in element.to_base_prime_field_elements() {
            limbs.extend((component * radix).into_bigint().as_ref());
        }
    }
    limbs
}

/// The reverse, for limbs that must be reduced.
fn elements<F: Field>(limbs: &[u64]) -> Vec<F> {
    let scale = radix::<F::BasePrimeField>().inverse().unwrap();
    let component = |limbs: &[u64]| {
        let mut integer = <F::BasePrimeField as PrimeField>::BigInt::default();
        integer.as_mut().copy_from_slice(limbs);
        F::BasePrimeField::from_bigint(integer).expect("it is reduced") * scale
    };
    let components: Vec<_> = limbs.chunks(F::characteristic().len()).map(component).collect();
    let element = |own: &[_]| F::from_base_prime_field_elems(own.iter().copied()).unwrap();
    components.chunks(F::extension_degree() as usize).map(element).collect()
}
