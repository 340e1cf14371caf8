//! A Groth16 key as snarkjs's JSON.

use std::io;

use ark_ec::short_weierstrass::SWCurveConfig;
use ark_ff::PrimeField;
use serde_json::{Value, json};

use super::coefficients::{Position, value_of};
use super::{Protocol, Shape, Zkey};
use crate::ceremony::Header;
use crate::encoding::{Montgomery, PointCheck, read_point};
use crate::json::{Printer, element, point, string};
use crate::section::Array;
use crate::{Curve, ErrorKind};

fn points<P: SWCurveConfig<BaseField: Montgomery>>(
    printer: &mut Printer<'_>,
    (name, nulls): (&str, usize),
    array: &Array,
) -> io::Result<()> {
    printer.key(name)?.list(|printer| {
        (0..nulls).try_for_each(|_| printer.value(&Value::Null))?;
        array.for_each(|index, bytes| {
            let read = read_point::<P>(bytes, PointCheck::OnCurve)
                .map_err(|flaw| array.section.invalid(format_args!("point {index}"), flaw))?;
            printer.value(&point(&read))
        })
    })
}

impl Zkey<'_> {
    /// Prints a Groth16 key, a block at a time.
    pub fn print<E: Curve>(&self, printer: &mut Printer<'_>) -> io::Result<()> {
        if self.protocol != Protocol::Groth16 {
            let message = format_args!(
                "this is a {} key, and only Groth16 keys have a JSON form; use `zkey export verificationkey` or `inspect`",
                self.protocol
            );
            return Err(self.source().error(ErrorKind::Mismatch, message).into());
        }
        let key = self.groth16_sections::<E>()?;
        let shape @ Shape { wires, public, domain_size } = key.shape;
        let Header { alpha_g1, beta_g1, beta_g2, gamma_g2, delta_g1, delta_g2 } = &key.header;
        printer.object(|printer| {
            printer.members([
                ("protocol", string("groth16")),
                ("n8q", E::BaseField::STORED_BYTES.into()),
                ("q", string(E::BaseField::MODULUS)),
                ("n8r", E::ScalarField::STORED_BYTES.into()),
                ("r", string(E::ScalarField::MODULUS)),
                ("nVars", wires.into()),
                ("nPublic", public.into()),
                ("domainSize", domain_size.into()),
                ("power", domain_size.ilog2().into()),
                ("vk_alpha_1", point(alpha_g1)),
                ("vk_beta_1", point(beta_g1)),
                ("vk_beta_2", point(beta_g2)),
                ("vk_gamma_2", point(gamma_g2)),
                ("vk_delta_1", point(delta_g1)),
                ("vk_delta_2", point(delta_g2)),
            ])?;
            points::<E::G1Config>(printer, ("IC", 0), &key.ic)?;
            printer.key("ccoefs")?.list(|printer| {
                key.coefficients.for_each(|index, entry| {
                    let Position { matrix, row, wire } = Position::read(&key.coefficients, shape, index, entry)?;
                    let value = element(&value_of::<E::ScalarField>(&key.coefficients, index, entry)?);
                    printer.value(&json!({ "matrix": matrix, "constraint": row, "signal": wire, "value": value }))
                })
            })?;
            points::<E::G1Config>(printer, ("A", 0), &key.a)?;
            points::<E::G1Config>(printer, ("B1", 0), &key.b_g1)?;
            points::<E::G2Config>(printer, ("B2", 0), &key.b_g2)?;
            // The list is indexed by wire, and the public ones have no point.
            let nulls = if wires > public + 1 { public + 1 } else { 0 };
            points::<E::G1Config>(printer, ("C", nulls), &key.c)?;
            points::<E::G1Config>(printer, ("hExps", 0), &key.h)
        })
    }
}
