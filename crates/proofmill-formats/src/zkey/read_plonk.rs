//! Reading a PLONK key. Its stored evaluations and Lagrange polynomials are only checked for size.

use ark_ff::FftField;
use rayon::prelude::*;

use super::layout::{self, ADDITION_BYTES, BLOCK_ROWS, MORE_POWERS, Shape};
use super::points::{read_points, take_point};
use crate::container::Container;
use crate::encoding::{Flaw, Montgomery, PointCheck, SCALAR_BYTES, point_bytes, u32_at};
use crate::plonk::{FIXED, each};
use crate::section::{Array, Section};
use crate::{Addition, Curve, PlonkKey, PlonkVerifyingKey, PlonkWiring, Result};

/// A checked header, and the other sections with their sizes checked against it.
pub(super) struct PlonkSections<'s, E: Curve> {
    pub shape: Shape,
    pub verifying_key: PlonkVerifyingKey<E>,
    additions: Array<'s>,
    columns: [Array<'s>; 3],
    selectors: [Array<'s>; 5],
    permutation: Array<'s>,
    powers: Array<'s>,
}

fn scalar<F: Montgomery>(bytes: &[u8]) -> std::result::Result<F, Flaw> {
    F::read_montgomery(bytes).ok_or(Flaw::Unreduced)
}

/// The sizes, the number of additions and the number of rows in use.
fn take_shape<E: Curve>(header: &mut Section) -> Result<(Shape, usize, usize)> {
    let [all_wires, public, domain_size, additions, rows] =
        each([(); 5], |()| header.take_count())?;
    // The quotient needs four times as many points.
    let (wires, max_log_n) = (all_wires.saturating_sub(additions), E::ScalarField::TWO_ADICITY - 2);
    let fault = if public >= wires {
        format!(
            "declares {public} public signals and {additions} additions among {all_wires} wires"
        )
    } else if !domain_size.is_power_of_two() || !(3..=max_log_n).contains(&domain_size.ilog2()) {
        format!(
            "declares a domain of {domain_size} points, which is not a power of two from 8 to 2^{max_log_n}"
        )
    } else if !(public..=domain_size).contains(&rows) {
        format!("declares {rows} rows, for {public} public signals in a domain of {domain_size}")
    } else {
        return Ok((Shape { wires, public, domain_size }, additions, rows));
    };
    Err(header.malformed(fault))
}

impl<'s, E: Curve> PlonkSections<'s, E> {
    /// `header` must be positioned after its moduli.
    pub(super) fn locate(container: &'s Container, mut header: Section) -> Result<Self> {
        let (shape, additions, rows) = take_shape::<E>(&mut header)?;
        let Shape { public, domain_size, .. } = shape;
        let verifying_key = PlonkVerifyingKey {
            public,
            log_n: domain_size.ilog2(),
            shifts: each(["k1", "k2"], |name| {
                scalar(&header.take(SCALAR_BYTES)?).map_err(|flaw| header.invalid(name, flaw))
            })?,
            fixed: each(FIXED, |name| take_point(&mut header, name, PointCheck::InSubgroup))?,
            tau_g2: take_point(&mut header, "X_2", PointCheck::Generator)?,
        };
        header.finish()?;
        let array = |id, count, size| container.section(id)?.into_array(count, size);
        let blocks = |id, count| array(id, count * BLOCK_ROWS * domain_size, SCALAR_BYTES);
        blocks(layout::LAGRANGE, public.max(1))?;
        Ok(Self {
            shape,
            verifying_key,
            additions: array(layout::ADDITIONS, additions, ADDITION_BYTES)?,
            columns: each(layout::COLUMNS, |id| array(id, rows, 4))?,
            selectors: each(layout::SELECTORS, |id| blocks(id, 1))?,
            permutation: blocks(layout::PERMUTATION, 3)?,
            powers: array(layout::POWERS, domain_size + MORE_POWERS, point_bytes::<E::G1Config>())?,
        })
    }

    fn wiring(&self) -> Result<PlonkWiring<E::ScalarField>> {
        let wires = self.shape.wires;
        let additions = self.additions.decoded("a factor of addition", |bytes| {
            let (first, second) = bytes[8..].split_at(SCALAR_BYTES);
            Ok(Addition {
                wires: [0, 4].map(|at| u32_at(bytes, at)),
                factors: [scalar(first)?, scalar(second)?],
            })
        })?;
        let looks_ahead = |(index, addition): (usize, &Addition<_>)| {
            addition.wires.iter().any(|&wire| wire as usize >= wires + index)
        };
        if let Some(index) = additions.par_iter().enumerate().position_first(looks_ahead) {
            return Err(self.additions.section.malformed(format_args!(
                "has a wire out of range in addition {index}: it must be below {}",
                wires + index
            )));
        }
        let limit = wires + additions.len();
        let columns = each(self.columns.each_ref(), |array| {
            let column = array.decoded("wire", |bytes| Ok(u32_at(bytes, 0)))?;
            match column.par_iter().position_first(|&wire| wire as usize >= limit) {
                None => Ok(column),
                Some(row) => Err(array.section.malformed(format_args!(
                    "has wire {} in row {row}, out of range: it must be below {limit}",
                    column[row]
                ))),
            }
        })?;
        Ok(PlonkWiring { wires, additions, columns })
    }

    pub(super) fn key(self) -> Result<PlonkKey<E>> {
        let size = self.shape.domain_size;
        let coefficients = |number: usize| match self.selectors.get(number) {
            Some(selector) => selector.part(0, size),
            None => {
                self.permutation.part((number - self.selectors.len()) * BLOCK_ROWS * size, size)
            }
        };
        Ok(PlonkKey {
            wiring: self.wiring()?,
            fixed: each(std::array::from_fn(coefficients), |array| {
                array.decoded("coefficient", scalar)
            })?,
            powers: read_points(&self.powers, PointCheck::OnCurve)?,
            verifying_key: self.verifying_key,
        })
    }
}
