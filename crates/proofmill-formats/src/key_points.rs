//! The points of a key's header and sections.

use std::io::{self, Write};

use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::Field;
use proofmill_cpu::{Instructions, all_on_curve};

use crate::Result;
use crate::container::ContainerWriter;
use crate::encoding::{Montgomery, PointCheck, point_bytes, read_point, write_point};
use crate::section::{Array, Section, SectionId};

pub(crate) fn take_point<P: SWCurveConfig<BaseField: Montgomery>>(
    header: &mut Section,
    name: &str,
    check: PointCheck,
) -> Result<Affine<P>> {
    let bytes = header.take(point_bytes::<P>())?;
    read_point(&bytes, check).map_err(|flaw| header.invalid(name, flaw))
}

pub(crate) fn read_points<P: SWCurveConfig<BaseField: Montgomery>>(
    array: &Array,
    check: PointCheck,
) -> Result<Vec<Affine<P>>> {
    let (mut points, mut b) = (array.allocate()?, vec![0; P::BaseField::STORED_BYTES]);
    P::COEFF_B.write_montgomery(&mut b);
    let b = Vec::from_iter(b.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    // The on-curve check is most of the cost of reading a key, so it is batched by block. A block that fails
    // is rechecked point by point to name the bad one. Coordinates are range-checked either way.
    let (instructions, modulus) = (Instructions::default(), P::BaseField::characteristic());
    let is_sound = |block: &[u8]| {
        check == PointCheck::OnCurve && all_on_curve(instructions, modulus, &b, block)
    };
    let decode = |bytes: &[u8], is_sound| {
        read_point(bytes, if is_sound { PointCheck::InRange } else { check })
    };
    array.decode_blocks(&mut points, "point", is_sound, decode).map(|()| points)
}

pub(crate) fn push_point<P: SWCurveConfig<BaseField: Montgomery>>(
    header: &mut Vec<u8>,
    point: &Affine<P>,
) {
    let start = header.len();
    header.resize(start + point_bytes::<P>(), 0);
    write_point(point, &mut header[start..]);
}

pub(crate) fn write_points<P: SWCurveConfig<BaseField: Montgomery>>(
    writer: &mut ContainerWriter<impl Write + ?Sized>,
    id: SectionId,
    points: &[Affine<P>],
) -> io::Result<()> {
    writer.array(id, points, point_bytes::<P>(), write_point)
}
