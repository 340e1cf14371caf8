//! Writing a PLONK key.

use std::io::{self, Write};
use std::iter::successors;

use ark_ff::Field;

use super::layout::{self, ADDITION_BYTES, BLOCK_ROWS, MORE_POWERS, Order, Protocol};
use super::points::{push_point, write_points};
use crate::container::{ContainerWriter, push_count, push_modulus};
use crate::encoding::{Montgomery, SCALAR_BYTES};
use crate::{Curve, PlonkKey, PlonkWiring};

/// Writes a key that snarkjs can prove with. `extend` gives the values of a polynomial at the powers
/// of the 4n-th root of unity, in natural order.
///
/// A key whose parts disagree in length gives [`io::ErrorKind::InvalidInput`].
pub fn write_plonk<E: Curve>(
    key: &PlonkKey<E>,
    order: Order,
    extend: impl Fn(&[E::ScalarField]) -> io::Result<Vec<E::ScalarField>>,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    let (header, size) = (header(key)?, key.fixed[0].len());
    let mut writer = ContainerWriter::begin(out, &layout::FORMAT, 14)?;
    let write_header = |writer: &mut ContainerWriter<_>| {
        writer.section(layout::PROTOCOL, &(Protocol::Plonk as u32).to_le_bytes())?;
        writer.section(layout::HEADER, &header)
    };
    if order != Order::Setup {
        write_header(&mut writer)?;
    }
    writer.array(layout::ADDITIONS, &key.wiring.additions, ADDITION_BYTES, |addition, bytes| {
        let (wires, factors) = bytes.split_at_mut(8);
        wires.copy_from_slice(addition.wires.map(u32::to_le_bytes).as_flattened());
        let places = factors.chunks_mut(SCALAR_BYTES);
        addition
            .factors
            .iter()
            .zip(places)
            .for_each(|(factor, place)| factor.write_montgomery(place));
    })?;
    for (id, column) in layout::COLUMNS.into_iter().zip(&key.wiring.columns) {
        writer.array(id, column, 4, |wire, bytes| bytes.copy_from_slice(&wire.to_le_bytes()))?;
    }

    let block_bytes = BLOCK_ROWS * size * SCALAR_BYTES;
    let block = |writer: &mut ContainerWriter<_>, coefficients: &[E::ScalarField]| {
        let values = extend(coefficients)?;
        layout::require_consistent(size + values.len() == BLOCK_ROWS * size)?;
        writer.items(coefficients, SCALAR_BYTES, Montgomery::write_montgomery)?;
        writer.items(&values, SCALAR_BYTES, Montgomery::write_montgomery)
    };
    let (selectors, permutation) = key.fixed.split_at(layout::SELECTORS.len());
    for (id, selector) in layout::SELECTORS.into_iter().zip(selectors) {
        writer.begin_section(id, block_bytes)?;
        block(&mut writer, selector)?;
    }
    writer.begin_section(layout::PERMUTATION, permutation.len() * block_bytes)?;
    permutation.iter().try_for_each(|polynomial| block(&mut writer, polynomial))?;

    // Coefficient j of L_i is ω^(−ij)/n.
    let (count, one) = (key.verifying_key.public.max(1), E::ScalarField::ONE);
    let (n_inv, step) = (one / E::ScalarField::from(size as u64), one / key.verifying_key.root());
    writer.begin_section(layout::LAGRANGE, count * block_bytes)?;
    for ratio in successors(Some(one), |&ratio| Some(ratio * step)).take(count) {
        block(
            &mut writer,
            &Vec::from_iter(successors(Some(n_inv), |&term| Some(term * ratio)).take(size)),
        )?;
    }
    write_points(&mut writer, layout::POWERS, &key.powers)?;
    if order == Order::Setup { write_header(&mut writer) } else { Ok(()) }
}

fn header<E: Curve>(key: &PlonkKey<E>) -> io::Result<Vec<u8>> {
    let (vk, PlonkWiring { wires, additions, columns }) = (&key.verifying_key, &key.wiring);
    let (size, rows) = (key.fixed[0].len(), columns[0].len());
    layout::require_consistent(
        1usize.checked_shl(vk.log_n) == Some(size)
            && key.fixed.iter().all(|polynomial| polynomial.len() == size)
            && columns.iter().all(|column| column.len() == rows)
            && (vk.public..=size).contains(&rows)
            && key.powers.len() == size + MORE_POWERS,
    )?;
    let mut header = Vec::new();
    push_modulus::<E::BaseField>(&mut header)?;
    push_modulus::<E::ScalarField>(&mut header)?;
    for count in [wires + additions.len(), vk.public, size, additions.len(), rows] {
        push_count(&mut header, count)?;
    }
    for shift in vk.shifts {
        let mut bytes = [0; SCALAR_BYTES];
        shift.write_montgomery(&mut bytes);
        header.extend(bytes);
    }
    vk.fixed.iter().for_each(|point| push_point(&mut header, point));
    push_point(&mut header, &vk.tau_g2);
    Ok(header)
}
