//! Each operation against big integers, at the bounds that it states.

use ark_ff::PrimeField;
use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use num_bigint::BigUint;

use super::{Arithmetic, Inverter, MAX_LANES, Work, dispatch};
use crate::Instructions;

fn big(limbs: &[u64]) -> BigUint {
    limbs.iter().rev().fold(BigUint::ZERO, |high, &limb| (high << 64) + limb)
}

fn limbs<const N: usize>(integer: &BigUint) -> [u64; N] {
    let mut digits = integer.iter_u64_digits();
    std::array::from_fn(|_| digits.next().unwrap_or(0))
}

/// Integers below a bound: those at both ends, runs of ones that end at each limb of any width, and
/// random ones. There are enough to fill whole vectors.
fn below(bound: &BigUint) -> Vec<BigUint> {
    let (rng, one) = (&mut StdRng::seed_from_u64(bound.bits()), BigUint::from(1u8));
    let mut all = vec![BigUint::ZERO, one.clone(), bound - 1u8, bound - 2u8, bound >> 1];
    let edges = (1..bound.bits()).filter(|bit| [52, 62, 64].iter().any(|width| bit % width == 0));
    for power in edges.map(|bit| &one << bit) {
        all.extend([&power - 1u8, (bound / &power * &power) - 1u8, power]);
    }
    let len = (all.len() + 8).next_multiple_of(MAX_LANES);
    all.resize_with(len, || big(&rng.r#gen::<[u64; 7]>()) % bound);
    all.into_iter().map(|integer| integer % bound).collect()
}

struct Laws(BigUint);

impl Laws {
    /// Applies an operation to all pairs of some integers below two bounds.
    fn check<A: Arithmetic<N>, const N: usize>(
        f: &A,
        name: &str,
        bounds: [&BigUint; 2],
        operation: impl Fn(A::Vector, A::Vector) -> A::Vector,
        right: impl Fn(&BigUint, &BigUint, BigUint) -> bool,
    ) {
        let seconds = below(bounds[1]);
        for a in below(bounds[0]) {
            for lanes in seconds.chunks(A::LANES) {
                let mut out: Vec<[u64; N]> = lanes.iter().map(limbs).collect();
                f.store(operation(f.splat(&limbs(&a)), f.load(&out, 1)), &mut out, 1);
                for (b, out) in lanes.iter().zip(&out) {
                    assert!(right(&a, b, big(out)), "{name} of {a:x} and {b:x} gave {out:x?}");
                }
            }
        }
    }
}

impl<const N: usize> Work<N> for Laws {
    type Output = ();

    fn run(self, f: &impl Arithmetic<N>) {
        let (p, r) = (&self.0, &(BigUint::from(1u8) << (64 * N)));
        let (to_p, twice) = (&(p + 1u8), &(p * 2u8));
        Self::check(f, "add", [p, to_p], |a, b| f.add(a, b), |a, b, c| c == (a + b) % p);
        Self::check(f, "sub", [p, to_p], |a, b| f.sub(a, b), |a, b, c| c == (a + p - b) % p);
        Self::check(
            f,
            "difference",
            [p, to_p],
            |a, b| f.difference(a, b),
            |a, b, c| c == a + p - b,
        );
        Self::check(f, "reduce", [p, twice], |_, b| f.reduce(b), |_, b, c| c == b % p);
        let unless_equal = |a, b| f.select(f.equal(a, b), f.splat(&[7; N]), b);
        Self::check(f, "equal", [p, p], unless_equal, |a, b, c| (c == big(&[7; N])) == (a == b));

        let product = |a, b| f.product(f.widen(a), b);
        let within =
            |a: &BigUint, b: &BigUint, c: BigUint| &c * r % p == a * b % p && c * r < a * b + p * r;
        Self::check(f, "product", [p, r], product, within);
        Self::check(f, "product", [&(r - p + 1u8), twice], product, within);

        let bound = r - (BigUint::from(N - 1) << (64 * (N - 1)));
        let scale = |a, b| f.scale(&f.factor(a), b);
        Self::check(f, "scale", [p, &bound], scale, |a, b, c| c < *p && c * r % p == a * b % p);
    }
}

fn check_field<const N: usize, const L: usize>(p: BigUint) {
    for instructions in Instructions::available() {
        dispatch::<N, L, _>(instructions, &limbs(&p), Laws(p.clone()));
    }

    let (inverter, r_squared) =
        (Inverter::<N>::new(&limbs(&p)), (BigUint::from(1u8) << (128 * N)) % &p);
    let rng = &mut StdRng::seed_from_u64(1);
    let random = (0..2000).map(|_| big(&rng.r#gen::<[u64; 7]>()) % &p);
    let powers = (0..p.bits()).map(|bit| BigUint::from(1u8) << bit);
    let all = below(&p).into_iter().chain(powers).chain(random);
    let all: Vec<_> = all.filter(|x| *x != BigUint::ZERO).collect();
    for lanes in all.chunks(1).chain(all.chunks(MAX_LANES)) {
        let mut inverses: Vec<_> = lanes.iter().map(limbs).collect();
        inverter.invert_lanes(&mut inverses);
        for (x, inverse) in lanes.iter().zip(inverses.iter().map(|limbs| big(limbs))) {
            assert!(inverse < p && x * inverse % &p == r_squared, "the inverse of {x:x}");
        }
    }
    assert_eq!(inverter.invert(&[0; N]), [0; N]);
}

#[test]
fn the_fields_of_both_curves() {
    check_field::<4, 5>(ark_bn254::Fq::MODULUS.into());
    check_field::<4, 5>(ark_bn254::Fr::MODULUS.into());
    check_field::<4, 5>(ark_bls12_381::Fr::MODULUS.into());
    check_field::<6, 8>(ark_bls12_381::Fq::MODULUS.into());
}

/// Their limbs are nearly all ones, so every carry is as large as it can be.
#[test]
fn the_largest_primes_that_fit() {
    let power = |bits: u32| BigUint::from(1u8) << bits;
    check_field::<4, 5>(power(255) - 19u8);
    check_field::<6, 8>(power(383) - 31u8);
}
