//! Reading a constraint system from start to end, a block at a time.

use std::collections::BTreeMap;

use ark_ff::PrimeField;

use super::{CONSTRAINTS, COUNT_BYTES, R1cs, TERM_BYTES};
use crate::encoding::u32_at;
use crate::section::{BLOCK_BYTES, Section};
use crate::{Error, Result};

/// Each wire's coefficient in a sum. Those of a wire that the file repeats are added up.
pub type Sum<F> = BTreeMap<u32, F>;

/// A section of short fields.
pub(super) struct Buffered<'s> {
    pub section: Section<'s>,
    buffer: Vec<u8>,
    used: usize,
}

impl<'s> Buffered<'s> {
    pub(super) fn new(section: Section<'s>) -> Self {
        Self { section, buffer: Vec::new(), used: 0 }
    }

    pub(super) fn take<const LEN: usize>(&mut self) -> Result<[u8; LEN]> {
        if self.used + LEN > self.buffer.len() {
            self.buffer.drain(..std::mem::take(&mut self.used));
            let more =
                self.section.len().clamp((LEN - self.buffer.len()) as u64, BLOCK_BYTES as u64);
            self.buffer.extend(self.section.take(more as usize)?);
        }
        self.used += LEN;
        Ok(*self.buffer[..self.used].last_chunk().expect("they have been read"))
    }

    pub(super) fn take_count(&mut self) -> Result<u32> {
        Ok(u32_at(&self.take::<COUNT_BYTES>()?, 0))
    }
}

impl R1cs<'_> {
    /// Gives `visit` each constraint's three sums in turn.
    pub fn for_each_constraint<F: PrimeField, E: From<Error>>(
        &self,
        mut visit: impl FnMut([Sum<F>; 3]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.curve.require_scalar_field::<F>(self.name())?;
        let mut file = Buffered::new(self.container.section(CONSTRAINTS)?);
        for row in 0..self.rows {
            let mut sums = [(); 3].map(|()| Sum::new());
            for sum in &mut sums {
                for _ in 0..file.take_count()? {
                    let bytes = file.take::<TERM_BYTES>()?;
                    let (wire, value) = self.term::<F>(&file.section, row, &bytes)?;
                    *sum.entry(wire).or_default() += value;
                }
            }
            visit(sums)?;
        }
        if file.section.len() > 0 || file.used < file.buffer.len() {
            return Err(self.too_long(&file.section).into());
        }
        Ok(self.source().require_unchanged()?)
    }
}
