//! Powers of tau as JSON. It has snarkjs's names, but whole points and hashes, where snarkjs prints the first 32
//! bytes of each as a number.

use std::io;

use ark_ff::PrimeField;
use serde_json::{Value, json};

use super::{Hash, Heads, Knowledge, PointArray, Record, ptau::Ptau};
use crate::Curve;
use crate::json::{Printer, point, string};

const READ_AT_ONCE: usize = 1 << 14;

fn points<E: Curve>(printer: &mut Printer<'_>, array: &PointArray) -> io::Result<()> {
    printer.list(|printer| {
        (0..array.len()).step_by(READ_AT_ONCE).try_for_each(|start| {
            let part = array.part(start..array.len().min(start + READ_AT_ONCE));
            match array.is_g2() {
                true => part
                    .read::<E::G2Config>()?
                    .iter()
                    .try_for_each(|one| printer.value(&point(one))),
                false => part
                    .read::<E::G1Config>()?
                    .iter()
                    .try_for_each(|one| printer.value(&point(one))),
            }
        })
    })
}

fn contribution<E: Curve>(number: usize, record: &Record<E>, response: Hash) -> Value {
    let Record { heads: Heads { g1, g2 }, key, partial_hash, next_challenge, note } = record;
    let [tau, alpha, beta] = key.each_ref().map(
        |Knowledge { s, x, y }| json!({ "g1_s": point(s), "g1_sx": point(x), "g2_spx": point(y) }),
    );
    let mut all = json!({
        "tauG1": point(&g1[0]),
        "tauG2": point(&g2[0]),
        "alphaG1": point(&g1[1]),
        "betaG1": point(&g1[2]),
        "betaG2": point(&g2[1]),
        "key": { "tau": tau, "alpha": alpha, "beta": beta },
        "partialHash": hex::encode(partial_hash),
        "nextChallenge": string(next_challenge),
        "type": u8::from(note.beacon.is_some()),
        "responseHash": string(response),
    });
    if !note.name.is_empty() {
        all["name"] = string(&note.name);
    }
    if let Some(beacon) = &note.beacon {
        all["numIterationsExp"] = beacon.exponent.into();
        all["beaconHash"] = hex::encode(&beacon.bytes).into();
    }
    all["id"] = number.into();
    all
}

impl Ptau<'_> {
    /// Prints the file, a block at a time. `response` gives the hash of a record's response.
    pub fn print<E: Curve>(
        &self,
        printer: &mut Printer<'_>,
        response: impl Fn(&Record<E>) -> Hash,
    ) -> io::Result<()> {
        let (powers, records, power) = (self.powers()?, self.records::<E>()?, self.size().power);
        let forms = self.is_prepared().then(|| self.lagrange()).transpose()?;
        printer.object(|printer| {
            printer.members([("q", string(E::BaseField::MODULUS)), ("power", power.into())])?;
            printer.key("contributions")?.list(|printer| {
                (1..).zip(&records).try_for_each(|(number, record)| {
                    printer.value(&contribution(number, record, response(record)))
                })
            })?;
            for array in &powers {
                points::<E>(printer.key(array.section.id().name)?, array)?;
            }
            forms.iter().flat_map(|(forms, _)| forms).try_for_each(|form| {
                printer.key(form.section.id().name)?.list(|printer| {
                    (0..=power).try_for_each(|level| {
                        points::<E>(printer, &form.part((1 << level) - 1..(2 << level) - 1))
                    })
                })
            })
        })
    }
}
