//! Writing a PLONK or fflonk key.

use std::io::{self, Write};
use std::iter::successors;

use ark_ff::Field;

use crate::container::{ContainerWriter, push_count, push_modulus};
use crate::encoding::{Montgomery, SCALAR_BYTES};
use crate::fflonk::{self, PARTS_OF_C0};
use crate::key_layout::{self, ADDITION_BYTES, BLOCK_ROWS, Order};
use crate::key_points::{push_point, write_points};
use crate::{Curve, PlonkKey, PlonkVerifyingKey, PlonkWiring};

/// Writes a key that snarkjs can prove with. `extend` gives the values of a polynomial at the powers
/// of the 4n-th root of unity, in natural order.
///
/// A key whose parts disagree in length gives [`io::ErrorKind::InvalidInput`].
pub fn write_plonk<E: Curve, const N: usize>(
    key: &PlonkKey<E, N>,
    order: Order,
    extend: impl Fn(&[E::ScalarField]) -> io::Result<Vec<E::ScalarField>>,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    let (header, size) = (header(key)?, key.fixed[0].len());
    let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
    let last = if layout.is_fflonk() { key_layout::C0 } else { layout.tau };
    let mut writer = ContainerWriter::begin(out, &key_layout::FORMAT, last.number)?;
    let front = [
        (key_layout::PROTOCOL, &(layout.protocol as u32).to_le_bytes()[..]),
        (key_layout::HEADER, &header),
    ];
    // snarkjs's setup writes the header last, and for PLONK the protocol too.
    let (front, back) =
        front.split_at(if order == Order::Setup { layout.is_fflonk().into() } else { 2 });
    front.iter().try_for_each(|&(id, payload)| writer.section(id, payload))?;
    writer.array(
        key_layout::ADDITIONS,
        &key.wiring.additions,
        ADDITION_BYTES,
        |addition, bytes| {
            let (wires, factors) = bytes.split_at_mut(8);
            wires.copy_from_slice(addition.wires.map(u32::to_le_bytes).as_flattened());
            let places = factors.chunks_mut(SCALAR_BYTES);
            addition
                .factors
                .iter()
                .zip(places)
                .for_each(|(factor, place)| factor.write_montgomery(place));
        },
    )?;
    for (id, column) in key_layout::COLUMNS.into_iter().zip(&key.wiring.columns) {
        writer.array(id, column, 4, |wire, bytes| bytes.copy_from_slice(&wire.to_le_bytes()))?;
    }

    let block_bytes = BLOCK_ROWS * size * SCALAR_BYTES;
    let block = |writer: &mut ContainerWriter<_>, coefficients: &[E::ScalarField]| {
        let values = extend(coefficients)?;
        key_layout::require_consistent(size + values.len() == BLOCK_ROWS * size)?;
        writer.items(coefficients, SCALAR_BYTES, Montgomery::write_montgomery)?;
        writer.items(&values, SCALAR_BYTES, Montgomery::write_montgomery)
    };
    for &(id, places) in layout.fixed {
        writer.begin_section(id, places.len() * block_bytes)?;
        places.iter().try_for_each(|&place| block(&mut writer, &key.fixed[place]))?;
    }

    // Coefficient j of L_i is ω^(−ij)/n.
    let (count, one) = (key.verifying_key.public.max(1), E::ScalarField::ONE);
    let (n_inv, step) = (one / E::ScalarField::from(size as u64), one / key.verifying_key.root());
    writer.begin_section(layout.lagrange, count * block_bytes)?;
    for ratio in successors(Some(one), |&ratio| Some(ratio * step)).take(count) {
        block(
            &mut writer,
            &Vec::from_iter(successors(Some(n_inv), |&term| Some(term * ratio)).take(size)),
        )?;
    }
    write_points(&mut writer, layout.tau, &key.powers)?;
    if layout.is_fflonk() {
        let c0 = (0..8 * size).map(|index| &key.fixed[PARTS_OF_C0[index % 8]][index / 8]);
        writer.begin_section(key_layout::C0, c0.len() * SCALAR_BYTES)?;
        writer.items(c0, SCALAR_BYTES, Montgomery::write_montgomery)?;
    }
    back.iter().try_for_each(|&(id, payload)| writer.section(id, payload))
}

fn header<E: Curve, const N: usize>(key: &PlonkKey<E, N>) -> io::Result<Vec<u8>> {
    let (vk, PlonkWiring { wires, additions, columns }) = (&key.verifying_key, &key.wiring);
    let (size, rows) = (key.fixed[0].len(), columns[0].len());
    let layout = PlonkVerifyingKey::<E, N>::LAYOUT;
    key_layout::require_consistent(
        1usize.checked_shl(vk.log_n) == Some(size)
            && key.fixed.iter().all(|polynomial| polynomial.len() == size)
            && columns.iter().all(|column| column.len() == rows)
            && vk.public <= rows
            && rows + layout.spare_rows <= size
            && key.powers.len() == layout.powers(size),
    )?;
    let mut header = Vec::new();
    push_modulus::<E::BaseField>(&mut header)?;
    push_modulus::<E::ScalarField>(&mut header)?;
    for count in [wires + additions.len(), vk.public, size, additions.len(), rows] {
        push_count(&mut header, count)?;
    }
    let roots = layout.is_fflonk().then(|| fflonk::roots::<E>(vk.log_n).map(|(_, root)| root));
    for scalar in vk.shifts.into_iter().chain(roots.into_iter().flatten()) {
        let mut bytes = [0; SCALAR_BYTES];
        scalar.write_montgomery(&mut bytes);
        header.extend(bytes);
    }
    let (before, after) = vk.fixed.split_at(if layout.is_fflonk() { 0 } else { N });
    before.iter().for_each(|point| push_point(&mut header, point));
    push_point(&mut header, &vk.tau_g2);
    after.iter().for_each(|point| push_point(&mut header, point));
    Ok(header)
}
