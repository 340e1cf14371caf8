//! Reading a Groth16 key's header and points.

use ark_ff::FftField;

use super::coefficients::read_matrices;
use crate::ceremony::{Encoding, Header};
use crate::container::Container;
use crate::encoding::{PointCheck, point_bytes};
use crate::key_layout::{self, Shape};
use crate::key_points::read_points;
use crate::section::{Array, Section};
use crate::{Curve, Groth16Key, Groth16VerifyingKey, Result};

/// A checked header, and the other sections with their sizes checked against it.
pub(super) struct Groth16Sections<'s, E: Curve> {
    pub shape: Shape,
    pub header: Header<E>,
    pub ic: Array<'s>,
    pub coefficients: Array<'s>,
    pub a: Array<'s>,
    pub b_g1: Array<'s>,
    pub b_g2: Array<'s>,
    pub c: Array<'s>,
    pub h: Array<'s>,
}

impl<'s, E: Curve> Groth16Sections<'s, E> {
    /// `header` must be positioned after its moduli.
    pub(super) fn locate(container: &'s Container, mut header: Section) -> Result<Self> {
        let shape = take_shape::<E>(&mut header)?;
        let g1_array =
            |id, len| container.section(id)?.into_array(len, point_bytes::<E::G1Config>());
        let mut coefficients = container.section(key_layout::COEFFICIENTS)?;
        let entries = coefficients.take_count()?;
        let sections = Self {
            shape,
            header: Header::take(&mut header, Encoding::Montgomery)?,
            ic: g1_array(key_layout::IC, shape.public + 1)?,
            coefficients: coefficients.into_array(entries, key_layout::ENTRY_BYTES)?,
            a: g1_array(key_layout::A, shape.wires)?,
            b_g1: g1_array(key_layout::B_G1, shape.wires)?,
            b_g2: container
                .section(key_layout::B_G2)?
                .into_array(shape.wires, point_bytes::<E::G2Config>())?,
            c: g1_array(key_layout::C, shape.wires - shape.public - 1)?,
            h: g1_array(key_layout::H, shape.domain_size)?,
        };
        header.finish()?;
        Ok(sections)
    }

    pub(super) fn verifying_key(&self) -> Result<Groth16VerifyingKey<E>> {
        let Header { alpha_g1, beta_g2, gamma_g2, delta_g2, .. } = self.header;
        Ok(Groth16VerifyingKey {
            alpha_g1,
            beta_g2,
            gamma_g2,
            delta_g2,
            ic: read_points(&self.ic, PointCheck::InSubgroup)?,
        })
    }

    pub(super) fn key(&self, with_b_g1: bool) -> Result<Groth16Key<E>> {
        let bases = |array| read_points(array, PointCheck::OnCurve);
        let verifying_key = self.verifying_key()?;
        // Parts of reading the matrices are serial, so the points are read meanwhile.
        let (matrices, points) = rayon::join(
            || read_matrices(&self.coefficients, self.shape),
            || {
                let a = bases(&self.a)?;
                let b_g1 = if with_b_g1 { bases(&self.b_g1)? } else { Vec::new() };
                let b_g2 = read_points(&self.b_g2, PointCheck::OnCurve)?;
                Ok((a, b_g1, b_g2, bases(&self.c)?, bases(&self.h)?))
            },
        );
        let [a_matrix, b_matrix] = matrices?;
        let (a, b_g1, b_g2, c, h) = points?;
        let Header { beta_g1, delta_g1, .. } = self.header;
        Ok(Groth16Key { verifying_key, beta_g1, delta_g1, a_matrix, b_matrix, a, b_g1, b_g2, c, h })
    }
}

fn take_shape<E: Curve>(header: &mut Section) -> Result<Shape> {
    let wires = header.take_count()?;
    let public = header.take_count()?;
    let domain_size = header.take_count()?;
    let max_log_n = E::ScalarField::TWO_ADICITY;
    let fault = if public >= wires {
        format!("declares {public} public signals among {wires} wires")
    } else if !domain_size.is_power_of_two() {
        format!("declares a domain of {domain_size} points, which is not a power of two")
    } else if domain_size.ilog2() > max_log_n {
        let (log_n, curve) = (domain_size.ilog2(), E::ID);
        format!("declares a domain of 2^{log_n} points, but {curve}'s largest has 2^{max_log_n}")
    } else {
        return Ok(Shape { wires, public, domain_size });
    };
    Err(header.malformed(fault))
}
