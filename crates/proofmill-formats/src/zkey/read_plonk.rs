//! Reading a PLONK or fflonk key. Its stored evaluations, Lagrange polynomials and c0 aren't read.

use ark_ff::FftField;
use rayon::prelude::*;

use crate::array::{try_from_fn, try_map};
use crate::container::Container;
use crate::encoding::{Flaw, Montgomery, PointCheck, SCALAR_BYTES, point_bytes, u32_at};
use crate::key_layout::{self, ADDITION_BYTES, BLOCK_ROWS, GateLayout, Shape};
use crate::key_points::{read_points, take_point};
use crate::section::{Array, Section};
use crate::{Addition, Curve, PlonkKey, PlonkVerifyingKey, PlonkWiring, Result, fflonk};

/// A checked header, and the other sections with their sizes checked against it.
pub(super) struct PlonkSections<'s, E: Curve, const N: usize> {
    pub shape: Shape,
    pub verifying_key: PlonkVerifyingKey<E, N>,
    additions: Array<'s>,
    columns: [Array<'s>; 3],
    /// The coefficients of the fixed polynomials.
    fixed: [Array<'s>; 8],
    powers: Array<'s>,
}

fn scalar<F: Montgomery>(bytes: &[u8]) -> std::result::Result<F, Flaw> {
    F::read_montgomery(bytes).ok_or(Flaw::Unreduced)
}

/// The sizes, the number of additions and the number of rows in use.
fn take_shape<E: Curve>(header: &mut Section, layout: GateLayout) -> Result<(Shape, usize, usize)> {
    let [all_wires, public, domain_size, additions, rows] = try_from_fn(|_| header.take_count())?;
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
    } else if !(public..=domain_size - layout.spare_rows).contains(&rows) {
        format!("declares {rows} rows, for {public} public signals in a domain of {domain_size}")
    } else {
        return Ok((Shape { wires, public, domain_size }, additions, rows));
    };
    Err(header.malformed(fault))
}

fn take_verifying_key<E: Curve, const N: usize>(
    mut header: Section,
    Shape { public, domain_size, .. }: Shape,
) -> Result<PlonkVerifyingKey<E, N>> {
    let take_scalar = |header: &mut Section, name| {
        scalar(&header.take(SCALAR_BYTES)?).map_err(|flaw| header.invalid(name, flaw))
    };
    let take_fixed = |header: &mut Section| {
        try_map(PlonkVerifyingKey::<E, N>::names(), |name| {
            take_point(header, name, PointCheck::InSubgroup)
        })
    };
    let take_tau = |header: &mut Section| take_point(header, "X_2", PointCheck::Generator);
    let log_n = domain_size.ilog2();
    let shifts = try_map(["k1", "k2"], |name| take_scalar(&mut header, name))?;
    let (fixed, tau_g2) = if PlonkVerifyingKey::<E, N>::LAYOUT.is_fflonk() {
        for (name, root) in fflonk::roots::<E>(log_n) {
            if take_scalar(&mut header, name)? != root {
                return Err(header.invalid(name, "is not snarkjs's root"));
            }
        }
        let tau_g2 = take_tau(&mut header)?;
        (take_fixed(&mut header)?, tau_g2)
    } else {
        (take_fixed(&mut header)?, take_tau(&mut header)?)
    };
    header.finish().map(|()| PlonkVerifyingKey { public, log_n, shifts, fixed, tau_g2 })
}

impl<'s, E: Curve, const N: usize> PlonkSections<'s, E, N> {
    /// `header` must be positioned after its moduli.
    pub(super) fn locate(container: &'s Container, mut header: Section) -> Result<Self> {
        let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
        let (shape, additions, rows) = take_shape::<E>(&mut header, layout)?;
        let (verifying_key, size) = (take_verifying_key(header, shape)?, shape.domain_size);
        let array = |id, count, size| container.section(id)?.into_array(count, size);
        let blocks = |id, count| array(id, count * BLOCK_ROWS * size, SCALAR_BYTES);
        blocks(layout.lagrange, shape.public.max(1))?;
        if layout.is_fflonk() {
            container.section(key_layout::C0)?;
        }
        let coefficients = |place| {
            let find = |&(id, places): &(_, &[usize])| {
                Some((id, places.len(), places.iter().position(|&own| own == place)?))
            };
            let (id, count, index) = layout.fixed.iter().find_map(find).expect("all are listed");
            Ok(blocks(id, count)?.part(index * BLOCK_ROWS * size, size))
        };
        Ok(Self {
            shape,
            verifying_key,
            additions: array(key_layout::ADDITIONS, additions, ADDITION_BYTES)?,
            columns: try_map(key_layout::COLUMNS, |id| array(id, rows, 4))?,
            fixed: try_from_fn(coefficients)?,
            powers: array(layout.tau, layout.powers(size), point_bytes::<E::G1Config>())?,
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
        let columns = try_map(self.columns.each_ref(), |array| {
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

    pub(super) fn key(self) -> Result<PlonkKey<E, N>> {
        Ok(PlonkKey {
            wiring: self.wiring()?,
            fixed: try_map(self.fixed.each_ref(), |array| array.decoded("coefficient", scalar))?,
            powers: read_points(&self.powers, PointCheck::OnCurve)?,
            verifying_key: self.verifying_key,
        })
    }
}
