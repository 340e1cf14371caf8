//! A Groth16 key's record of its ceremony: a hash of the circuit, a count, and the contributions.

use ark_ec::AffineRepr;

use super::{layout, points::take_point};
use crate::Curve;
use crate::container::Container;
use crate::encoding::{PointCheck, point_bytes};

const HASH_BYTES: usize = 64;

/// δ in G1 after the last contribution, or the generator if there is none. Returns `None` if the key has no
/// ceremony record, which proving doesn't need.
pub(super) fn last_delta<E: Curve>(container: &Container) -> Option<E::G1Affine> {
    let mut section = container.section(layout::CEREMONY).ok()?;
    if section.take(HASH_BYTES).ok()? == [0; HASH_BYTES] {
        return None;
    }
    let mut delta = E::G1Affine::generator();
    for _ in 0..section.take_count().ok()? {
        delta = take_point(&mut section, "delta", PointCheck::OnCurve).ok()?;
        // A proof of knowledge in three points, the transcript's hash, and the contribution's type.
        let fixed =
            2 * point_bytes::<E::G1Config>() + point_bytes::<E::G2Config>() + HASH_BYTES + 4;
        section.take(fixed).ok()?;
        let name_and_beacon = section.take_count().ok()?;
        section.take(name_and_beacon).ok()?;
    }
    Some(delta)
}
