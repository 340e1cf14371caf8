//! Rows with `mulx` and the two carry chains of `adox` and `adcx`, and corrections with `cmov`.
#![allow(unsafe_code)]

use std::arch::asm;

use super::words::{LimbOps, Portable};
use crate::{Instructions, instructions::Set};

/// Proof that the processor has ADX and BMI2.
pub(super) struct Adx(());

impl Adx {
    pub(super) fn new(instructions: Instructions) -> Self {
        assert_eq!(instructions.0, Set::Adx);
        Self(())
    }

    /// It is there if the default instructions include these.
    #[inline(always)]
    pub(super) fn chosen() -> Option<Self> {
        (Instructions::default().without_lanes().0 == Set::Adx).then_some(Self(()))
    }
}

/// The low half of x·a[i] joins limb i through the overflow flag, and the high half joins the next
/// limb through the carry flag. Operands 0 to N − 1 are the low limbs, and operand N is the top.
macro_rules! row {
    ($low:ident, $top:ident, $x:ident, $a:ident, $last:literal: $($i:literal $next:literal),+) => {
        asm!(
            "xor {lo:e}, {lo:e}",
            $(
                concat!("mulx {hi}, {lo}, qword ptr [{a} + 8 * ", $i, "]"),
                concat!("adox {", $i, "}, {lo}"),
                concat!("adcx {", $next, "}, {hi}"),
            )+
            "mov {lo:e}, 0",
            concat!("adox {", $last, "}, {lo}"),
            $(inout(reg) $low[$i],)+
            inout(reg) *$top,
            a = in(reg) $a.as_ptr(),
            lo = out(reg) _,
            hi = out(reg) _,
            in("rdx") $x,
            options(pure, readonly, nostack),
        )
    };
}

impl LimbOps for Adx {
    #[inline(always)]
    fn add_row<const N: usize>(&self, low: &mut [u64; N], top: &mut u64, x: u64, a: &[u64; N]) {
        const { assert!(N == 4 || N == 6) };
        // SAFETY: `self` shows that the instructions exist, and they read only the N limbs of `a`.
        unsafe {
            if N == 4 {
                row!(low, top, x, a, 4: 0 1, 1 2, 2 3, 3 4);
            } else {
                row!(low, top, x, a, 6: 0 1, 1 2, 2 3, 3 4, 4 5, 5 6);
            }
        }
    }

    /// Six limbs and their copies would leave no register free, so only four take conditional moves.
    #[inline(always)]
    fn subtract<const N: usize>(&self, mut a: [u64; N], b: [u64; N], p: &[u64; N]) -> [u64; N] {
        if N != 4 {
            return Portable.subtract(a, b, p);
        }
        // SAFETY: it reads only the four limbs of `p`.
        unsafe {
            asm!(
                "sub {0}, {4}; sbb {1}, {5}; sbb {2}, {6}; sbb {3}, {7}",
                "mov {4:e}, 0; mov {5:e}, 0; mov {6:e}, 0; mov {7:e}, 0",
                "cmovc {4}, [{p}]; cmovc {5}, [{p} + 8]; cmovc {6}, [{p} + 16]; cmovc {7}, [{p} + 24]",
                "add {0}, {4}; adc {1}, {5}; adc {2}, {6}; adc {3}, {7}",
                inout(reg) a[0], inout(reg) a[1], inout(reg) a[2], inout(reg) a[3],
                inout(reg) b[0] => _, inout(reg) b[1] => _, inout(reg) b[2] => _, inout(reg) b[3] => _,
                p = in(reg) p.as_ptr(),
                options(pure, readonly, nostack),
            );
        }
        a
    }

    #[inline(always)]
    fn reduce<const N: usize>(&self, mut a: [u64; N], p: &[u64; N]) -> [u64; N] {
        if N != 4 {
            return Portable.reduce(a, p);
        }
        // SAFETY: it reads only the four limbs of `p`.
        unsafe {
            asm!(
                "sub {4}, [{p}]; sbb {5}, [{p} + 8]; sbb {6}, [{p} + 16]; sbb {7}, [{p} + 24]",
                "cmovnc {0}, {4}; cmovnc {1}, {5}; cmovnc {2}, {6}; cmovnc {3}, {7}",
                inout(reg) a[0], inout(reg) a[1], inout(reg) a[2], inout(reg) a[3],
                inout(reg) a[0] => _, inout(reg) a[1] => _, inout(reg) a[2] => _, inout(reg) a[3] => _,
                p = in(reg) p.as_ptr(),
                options(pure, readonly, nostack),
            );
        }
        a
    }
}
