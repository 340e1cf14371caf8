//! bellman's `MPCParameters`, by which a contributor who uses another tool takes part in a key's ceremony.
//!
//! It is the header's points, the arrays IC, H, C, A, B1 and B2, the circuit's hash, and the contributions.
//! Points are uncompressed, and each list begins with a big-endian `u32` count.

use super::{
    ArrayOut, Arrays, Contribution, Draft, Encoding, Hash, Header, Phase2, PointArray, Transcript,
    arrays::Form, draft::Cursor, record::take_contributions,
};
use crate::array::try_from_fn;
use crate::file_kind::{CHECK_ORDER, FileKind, PTAU, R1CS, ZKEY};
use crate::section::{Section, SectionId};
use crate::source::Scratch;
use crate::{Curve, ErrorKind, Result, Source};

const ENCODING: Encoding = Encoding::Uncompressed;
const NAMES: [&str; 6] = ["IC", "H", "C", "A", "B1", "B2"];

fn form<E: Curve>(index: usize) -> Form {
    Form::new(E::ID, NAMES[index] == "B2", ENCODING)
}

fn take_count(section: &mut Section) -> Result<usize> {
    Ok((section.take_count()? as u32).swap_bytes() as usize)
}

/// Reads all but the arrays.
pub fn open<'s, E: Curve>(source: &'s Source<'s>) -> Result<Phase2<'s, E>> {
    let refuse = |cause: String| {
        source.error(
            ErrorKind::Mismatch,
            format_args!("bellman's parameters on {} are needed, but this file {cause}", E::ID),
        )
    };
    if let Some(other @ (PTAU | ZKEY | R1CS)) =
        FileKind::recognise(source.head(&mut Scratch::default())?)
    {
        return Err(refuse(format!("seems to be {}; {CHECK_ORDER}", other.description)));
    }
    let rest =
        &mut Section::new(source, SectionId::unnumbered("the list of parameters"), 0..source.len());
    let header = Header::take(rest, ENCODING).map_err(|error| match error.is_bad_input() {
        true => refuse("doesn't begin like them; check the curve and the path".into()),
        false => error,
    })?;
    let [ic, h, c, a, b_g1, b_g2] = try_from_fn(|index| {
        let len = take_count(rest)?;
        PointArray::take(rest, NAMES[index], form::<E>(index), len)
    })?;
    let (circuit_hash, count) = (Hash::take(rest)?, take_count(rest)?);
    let contributions = take_contributions(rest.clone(), count, |section, number| {
        Contribution::take(section, number, ENCODING)
    })?;
    let (transcript, arrays) =
        (Transcript { circuit_hash, contributions }, Arrays { fixed: [ic, a, b_g1, b_g2], c, h });
    Ok(Phase2 { header, transcript, arrays, matrices: None })
}

/// Writes a key's header and transcript, and leaves room for its arrays.
pub fn write<E: Curve>(draft: &Draft<'_>, key: &Phase2<'_, E>) -> Result<Arrays<ArrayOut>> {
    let (mut cursor, count) = (Cursor::new(draft), |len: usize| (len as u32).to_be_bytes());
    let Arrays { fixed: [ic, a, b_g1, b_g2], c, h } = &key.arrays;
    let lens = [
        ic.len(),
        h.len() - usize::from(key.matrices.is_some()),
        c.len(),
        a.len(),
        b_g1.len(),
        b_g2.len(),
    ];
    cursor.bytes(&key.header.bytes(ENCODING))?;
    let [ic, h, c, a, b_g1, b_g2] = try_from_fn(|index| {
        cursor.bytes(&count(lens[index]))?;
        cursor.array(SectionId::unnumbered(NAMES[index]), form::<E>(index), lens[index])
    })?;
    let Transcript { circuit_hash, contributions } = &key.transcript;
    cursor.bytes(&[&circuit_hash.0[..], &count(contributions.len())].concat())?;
    contributions.iter().try_for_each(|one| cursor.bytes(&one.bytes(ENCODING)))?;
    Ok(Arrays { fixed: [ic, a, b_g1, b_g2], c, h })
}
