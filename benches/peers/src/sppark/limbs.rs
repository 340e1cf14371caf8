//! Field elements as sppark holds them.

use ark_ff::{BigInt, Field, Fp, Fp2, Fp2Config, MontBackend, MontConfig};

/// A field whose elements convert to and from Montgomery limbs.
///
/// arkworks and sppark both take R = 2^(64 · limbs), so converting is copying.
pub trait MontgomeryLimbs: Field {
    const LIMBS: usize;

    fn limbs(self) -> impl Iterator<Item = u64>;

    /// Reads the first `LIMBS` limbs.
    fn from_limbs(limbs: &[u64]) -> Self;
}

impl<C: MontConfig<N>, const N: usize> MontgomeryLimbs for Fp<MontBackend<C, N>, N> {
    const LIMBS: usize = N;

    fn limbs(self) -> impl Iterator<Item = u64> {
        self.0.0.into_iter()
    }

    fn from_limbs(limbs: &[u64]) -> Self {
        Self::new_unchecked(BigInt(std::array::from_fn(|i| limbs[i])))
    }
}

impl<C: Fp2Config<Fp: MontgomeryLimbs>> MontgomeryLimbs for Fp2<C> {
    const LIMBS: usize = 2 * C::Fp::LIMBS;

    fn limbs(self) -> impl Iterator<Item = u64> {
        self.c0.limbs().chain(self.c1.limbs())
    }

    fn from_limbs(limbs: &[u64]) -> Self {
        Self::new(C::Fp::from_limbs(limbs), C::Fp::from_limbs(&limbs[C::Fp::LIMBS..]))
    }
}
