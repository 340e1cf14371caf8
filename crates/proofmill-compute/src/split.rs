//! Splitting a scalar k into halves with k₀ + k₁·λ = k, after Gallant, Lambert and Vanstone (2001).
//!
//! The pairs (a, b) with a + b·λ = 0 mod r form a lattice, which has a basis of two short rows. Taking from
//! (k, 0) the lattice point whose coordinates are its own, rounded down, leaves a pair about as short.

use ark_ff::{BigInteger, PrimeField};
use num_bigint::{BigInt, Sign};

use crate::{Error, Glv, Result, Scalar};

const HALF_LIMBS: usize = 5;
/// Each half has this many digits from −8 to 7.
pub(crate) const HALF_DIGITS: usize = 33;

/// A half, with 8 added to each digit. That is an integer of 132 bits, whatever the half's sign.
pub(crate) type Half = [u32; HALF_LIMBS];
pub(crate) const ZERO: Half = [0x8888_8888, 0x8888_8888, 0x8888_8888, 0x8888_8888, 8];

pub(crate) fn digit(half: &Half, place: usize) -> i32 {
    (half[place / 8] >> (4 * (place % 8)) & 15) as i32 - 8
}

/// The half that stands for an integer.
pub(crate) fn half_of(integer: u128) -> Half {
    let mut half = ZERO;
    add_product(&mut half, &[1], &[0, 32, 64, 96].map(|shift| (integer >> shift) as u32));
    half
}

/// sum += a·b, modulo the size of the sum.
fn add_product(sum: &mut [u32], a: &[u32], b: &[u32]) {
    for (i, &a) in a.iter().enumerate() {
        let mut carry = 0;
        for (j, limb) in sum[i..].iter_mut().enumerate() {
            carry += u64::from(*limb) + u64::from(a) * u64::from(b.get(j).copied().unwrap_or(0));
            (*limb, carry) = (carry as u32, carry >> 32);
        }
    }
}

/// A group's lattice. For each row, k's coordinate has the magnitude ⌊k·quotient/2^256⌋, and that times the
/// factors is added to the halves, modulo 2^160.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    quotients: [Half; 2],
    factors: [[Half; 2]; 2],
}

impl Split {
    /// A coordinate is off by less than 2. So with the rows' entries below 2^128, the halves are below 2^130.
    pub(crate) fn of<G: Glv>() -> Result<Self> {
        let is_short =
            G::SCALAR_DECOMP_COEFFS.iter().all(|(_, magnitude)| magnitude.num_bits() <= 128);
        if !is_short || <G::ScalarField as PrimeField>::BigInt::NUM_LIMBS != 4 {
            return Err(Error::Unsupported(
                "scaling points needs scalars of 256 bits, which split into halves of 128".into(),
            ));
        }
        let [a, b, c, d] = G::SCALAR_DECOMP_COEFFS.map(|(is_positive, magnitude)| {
            BigInt::from_biguint(
                if is_positive { Sign::Plus } else { Sign::Minus },
                magnitude.into(),
            )
        });
        let limbs = |integer: BigInt| -> Half {
            std::array::from_fn(|i| {
                ((&integer >> (32 * i)) & BigInt::from(u32::MAX)).try_into().expect("it is masked")
            })
        };
        let determinant = &a * &d - &b * &c;
        let rows = [(d.clone(), [&a, &b]), (-&b, [&c, &d])].map(|(cofactor, row)| {
            let quotient: BigInt = (cofactor << 256) / &determinant;
            let sign = if quotient.sign() == Sign::Minus { -1 } else { 1 };
            (limbs(quotient * sign), row.map(|entry| limbs(entry * -sign)))
        });
        Ok(Self { quotients: rows.map(|row| row.0), factors: rows.map(|row| row.1) })
    }

    /// As the kernels take it.
    pub(crate) fn words(&self) -> Vec<u32> {
        [self.quotients.as_flattened(), self.factors.as_flattened().as_flattened()].concat()
    }

    pub(crate) fn halves<F: Scalar>(&self, scalar: F) -> [Half; 2] {
        let (integer, mut halves) = (scalar.into_bigint(), [ZERO; 2]);
        let k: [u32; 8] =
            std::array::from_fn(|i| (integer.as_ref()[i / 2] >> (32 * (i % 2))) as u32);
        add_product(&mut halves[0], &[1], &k);
        for (quotient, factors) in self.quotients.iter().zip(&self.factors) {
            let mut wide = [0; 8 + HALF_LIMBS];
            add_product(&mut wide, &k, quotient);
            halves
                .iter_mut()
                .zip(factors)
                .for_each(|(half, factor)| add_product(half, &wide[8..], factor));
        }
        halves
    }
}
