//! A constraint system as snarkjs's JSON.

use std::io;

use ark_ff::PrimeField;
use serde_json::Value;

use super::stream::Buffered;
use super::{CUSTOM_GATE_USES, CUSTOM_GATES, LABELS, R1cs, Sum};
use crate::encoding::{Flaw, SCALAR_BYTES, read_reduced};
use crate::json::{Printer, element, string};

/// No template's name is longer.
const MAX_NAME_BYTES: usize = 1 << 16;

/// Prints a count's worth of items.
fn counted<'w>(
    printer: &mut Printer<'w>,
    file: &mut Buffered<'_>,
    item: impl Fn(&mut Printer<'w>, &mut Buffered<'_>) -> io::Result<()>,
) -> io::Result<()> {
    printer.list(|printer| (0..file.take_count()?).try_for_each(|_| item(printer, file)))
}

fn label(printer: &mut Printer<'_>, file: &mut Buffered<'_>) -> io::Result<()> {
    printer.value(&u64::from_le_bytes(file.take()?).into())
}

/// A name that ends in a NUL, and the template's parameters.
fn gate<F: PrimeField>(printer: &mut Printer<'_>, file: &mut Buffered<'_>) -> io::Result<()> {
    let mut name = Vec::new();
    while let [byte @ 1..=u8::MAX] = file.take()? {
        name.push(byte);
        if name.len() > MAX_NAME_BYTES {
            return Err(file.section.malformed("has a name without an end").into());
        }
    }
    printer.object(|printer| {
        printer.key("templateName")?.value(&string(String::from_utf8_lossy(&name)))?;
        counted(printer.key("parameters")?, file, |printer, file| {
            let value = read_reduced::<F>(&file.take::<SCALAR_BYTES>()?);
            printer.value(&string(
                value.ok_or_else(|| file.section.invalid("a parameter", Flaw::Unreduced))?,
            ))
        })
    })
}

fn gate_use(printer: &mut Printer<'_>, file: &mut Buffered<'_>) -> io::Result<()> {
    printer.object(|printer| {
        printer.key("id")?.value(&file.take_count()?.into())?;
        counted(printer.key("signals")?, file, label)
    })
}

impl R1cs<'_> {
    /// Prints the file, a block at a time.
    pub fn print<F: PrimeField>(&self, printer: &mut Printer<'_>) -> io::Result<()> {
        let optional =
            |id| self.container.optional_section(id).map(|found| found.map(Buffered::new));
        let custom = optional(CUSTOM_GATES)?.zip(optional(CUSTOM_GATE_USES)?);
        printer.object(|printer| {
            printer.members([
                ("n8", SCALAR_BYTES.into()),
                ("prime", string(F::MODULUS)),
                ("nVars", self.wires.into()),
                ("nOutputs", self.signals.outputs.into()),
                ("nPubInputs", self.signals.public_inputs.into()),
                ("nPrvInputs", self.signals.private_inputs.into()),
                ("nLabels", self.signals.labels.into()),
                ("nConstraints", self.rows.into()),
                ("useCustomGates", custom.is_some().into()),
            ])?;
            let terms = |sum: &Sum<F>| {
                Value::from_iter(sum.iter().map(|(wire, value)| (wire.to_string(), element(value))))
            };
            printer.key("constraints")?.list(|printer| {
                self.for_each_constraint(|sums| printer.value(&sums.iter().map(terms).collect()))
            })?;
            let labels = &mut Buffered::new(self.container.section(LABELS)?);
            printer
                .key("map")?
                .list(|printer| (0..self.wires).try_for_each(|_| label(printer, labels)))?;
            let Some((mut gates, mut uses)) = custom else {
                return printer.members(
                    ["customGates", "customGatesUses"].map(|name| (name, Value::Array(Vec::new()))),
                );
            };
            counted(printer.key("customGates")?, &mut gates, gate::<F>)?;
            counted(printer.key("customGatesUses")?, &mut uses, gate_use)
        })
    }
}
