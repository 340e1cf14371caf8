//! Writing a Groth16 key.

use std::io::{self, Write};
use std::ops::Range;

use ark_ff::PrimeField;
use rayon::prelude::*;

use super::Protocol;
use crate::ceremony::{Header, header_bytes};
use crate::container::{ContainerWriter, push_count};
use crate::encoding::{Montgomery, write_double_montgomery};
use crate::key_layout::{self, ENTRY_BYTES, ENTRY_INDEX_BYTES, Order, Shape};
use crate::key_points::write_points;
use crate::{Curve, Groth16Key, Matrix};

/// The rows that one thread encodes at a time.
const ROWS_PER_JOB: usize = 2048;

/// A circuit hash of 64 bytes and a count of contributions, all zero.
const NO_CEREMONY: [u8; 68] = [0; 68];

/// Writes a key that snarkjs and rapidsnark can prove with. It ends in an empty transcript, whose circuit hash
/// is zero, so `zkey verify` refuses it as it is.
///
/// A key whose parts disagree in length gives [`io::ErrorKind::InvalidInput`].
pub fn write_groth16<E: Curve>(
    key: &Groth16Key<E>,
    order: Order,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    let (ic, wires, domain_size) = (&key.verifying_key.ic, key.a.len(), key.h.len());
    let consistent = !ic.is_empty()
        && [key.b_g1.len(), key.b_g2.len(), ic.len() + key.c.len()] == [wires; 3]
        && [key.a_matrix.rows(), key.b_matrix.rows()] == [domain_size; 2]
        && domain_size.is_power_of_two();
    key_layout::require_consistent(consistent)?;
    let header =
        header_bytes(Shape { wires, public: ic.len() - 1, domain_size }, &Header::of(key))?;
    let writer = &mut ContainerWriter::begin(out, &key_layout::FORMAT, 10)?;
    order.of_groth16().into_iter().try_for_each(|id| match id {
        key_layout::PROTOCOL => writer.section(id, &(Protocol::Groth16 as u32).to_le_bytes()),
        key_layout::HEADER => writer.section(id, &header),
        key_layout::IC => write_points(writer, id, ic),
        key_layout::COEFFICIENTS => write_coefficients(writer, [&key.a_matrix, &key.b_matrix]),
        key_layout::A => write_points(writer, id, &key.a),
        key_layout::B_G1 => write_points(writer, id, &key.b_g1),
        key_layout::B_G2 => write_points(writer, id, &key.b_g2),
        key_layout::C => write_points(writer, id, &key.c),
        key_layout::H => write_points(writer, id, &key.h),
        _ => writer.section(id, &NO_CEREMONY),
    })
}

/// Each value costs a multiplication, so a batch of rows is encoded in parallel, then written.
fn write_coefficients<F: PrimeField + Montgomery>(
    writer: &mut ContainerWriter<impl Write + ?Sized>,
    matrices: [&Matrix<F>; 2],
) -> io::Result<()> {
    let rows = matrices[0].rows();
    let entries = matrices.iter().map(|matrix| matrix.entries(0..rows).len()).sum();
    let mut count = Vec::new();
    push_count(&mut count, entries)?;
    writer.begin_section(key_layout::COEFFICIENTS, count.len() + entries * ENTRY_BYTES)?;
    writer.out.write_all(&count)?;

    let mut buffers = vec![Vec::new(); 4 * rayon::current_num_threads()];
    for batch_start in (0..rows).step_by(buffers.len() * ROWS_PER_JOB) {
        buffers.par_iter_mut().enumerate().for_each(|(job, buffer)| {
            let start = batch_start + job * ROWS_PER_JOB;
            encode_rows(matrices, start..rows.min(start + ROWS_PER_JOB), buffer);
        });
        buffers.iter().try_for_each(|buffer| writer.out.write_all(buffer))?;
    }
    Ok(())
}

/// Encodes in snarkjs's order: by row, and within a row A's entries before B's.
fn encode_rows<F: PrimeField + Montgomery>(
    matrices: [&Matrix<F>; 2],
    rows: Range<usize>,
    buffer: &mut Vec<u8>,
) {
    buffer.clear();
    for row in rows {
        for (number, matrix) in (0u32..).zip(matrices) {
            for (wire, value) in matrix.row(row) {
                let mut entry = [0; ENTRY_BYTES];
                let (indices, value_bytes) = entry.split_at_mut(ENTRY_INDEX_BYTES);
                let position = [number, row as u32, wire].map(u32::to_le_bytes);
                indices.copy_from_slice(position.as_flattened());
                write_double_montgomery(&value, value_bytes);
                buffer.extend_from_slice(&entry);
            }
        }
    }
}
