//! The points of a key's header and sections.

use std::io::{self, Write};

use ark_ec::short_weierstrass::{Affine, SWCurveConfig};

use crate::Result;
use crate::container::ContainerWriter;
use crate::encoding::{Montgomery, PointCheck, point_bytes, read_point, write_point};
use crate::section::{Array, Section, SectionId};

pub(super) fn take_point<P: SWCurveConfig<BaseField: Montgomery>>(
    header: &mut Section,
    name: &str,
    check: PointCheck,
) -> Result<Affine<P>> {
    let bytes = header.take(point_bytes::<P>())?;
    read_point(&bytes, check).map_err(|flaw| header.invalid(name, flaw))
}

pub(super) fn read_points<P: SWCurveConfig<BaseField: Montgomery>>(
    array: &Array,
    check: PointCheck,
) -> Result<Vec<Affine<P>>> {
    array.decoded("point", |bytes| read_point(bytes, check))
}

pub(super) fn push_point<P: SWCurveConfig<BaseField: Montgomery>>(
    header: &mut Vec<u8>,
    point: &Affine<P>,
) {
    let start = header.len();
    header.resize(start + point_bytes::<P>(), 0);
    write_point(point, &mut header[start..]);
}

pub(super) fn write_points<P: SWCurveConfig<BaseField: Montgomery>>(
    writer: &mut ContainerWriter<impl Write + ?Sized>,
    id: SectionId,
    points: &[Affine<P>],
) -> io::Result<()> {
    writer.array(id, points, point_bytes::<P>(), write_point)
}
