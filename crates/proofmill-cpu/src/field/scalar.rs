//! Single operations in a field of four limbs, for code that has no vectors to work on.

#[cfg(target_arch = "x86_64")]
use super::adx::Adx;
use super::{Arithmetic, Inverter, Portable, Words};

type Limbs = [u64; 4];

/// Montgomery arithmetic modulo an odd prime p < 2^255, with R = 2^256. Arguments and results are below p.
pub struct ScalarField {
    portable: Words<Portable, 4>,
    #[cfg(target_arch = "x86_64")]
    adx: Option<Words<Adx, 4>>,
    inverter: Inverter<4>,
}

impl ScalarField {
    /// The field with this modulus, in the fastest instructions that the processor has.
    pub fn new(p: &Limbs) -> Self {
        Self {
            portable: Words::new(Portable, p),
            #[cfg(target_arch = "x86_64")]
            adx: Adx::chosen().map(|adx| Words::new(adx, p)),
            inverter: Inverter::new(p),
        }
    }

    /// a + b mod p.
    #[inline(always)]
    pub fn add(&self, a: Limbs, b: Limbs) -> Limbs {
        self.portable.add(a, b)
    }

    /// a·b/R mod p.
    #[inline(always)]
    pub fn mul(&self, a: Limbs, b: Limbs) -> Limbs {
        #[cfg(target_arch = "x86_64")]
        if let Some(adx) = &self.adx {
            return adx.mul(a, b);
        }
        self.portable.mul(a, b)
    }

    /// a/R mod p, in half the time of a product by 1.
    #[inline(always)]
    pub fn divide_by_radix(&self, a: Limbs) -> Limbs {
        #[cfg(target_arch = "x86_64")]
        if let Some(adx) = &self.adx {
            return adx.divide_by_radix(a);
        }
        self.portable.divide_by_radix(a)
    }

    /// R²/a mod p, or zero for zero.
    pub fn invert(&self, a: Limbs) -> Limbs {
        self.inverter.invert(&a)
    }
}
