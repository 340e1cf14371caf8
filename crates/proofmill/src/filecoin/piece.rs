//! Piece commitments, and a sector's commitment from its pieces'.

use super::{
    Data, Node, height_of,
    node::cid,
    pipeline::{Form, Hashed, Pipeline},
    unpadded,
};
use crate::{Device, Engine, Error, Result};

/// A payload's commitment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// CommP.
    pub root: Node,
    /// The bytes of its leaves, a power of two.
    pub padded_size: u64,
    /// The bytes of its payload.
    pub payload_size: u64,
    /// The device that finished the hashing.
    pub device: Device,
}

impl Piece {
    /// The `bafkzcib…` form of FRC-0069, which has the sizes too.
    pub fn cid_v2(&self) -> String {
        const RAW: u64 = 0x55;
        const FR32_SHA256_TRUNC254_PADBINTREE: u64 = 0x1011;
        // The digest is the padding's length in LEB128, the tree's height and the root.
        let (mut digest, mut padding) =
            (Vec::new(), unpadded(self.padded_size).saturating_sub(self.payload_size));
        while padding >= 0x80 {
            digest.push(padding as u8 | 0x80);
            padding >>= 7;
        }
        digest.extend(
            [padding as u8, (self.padded_size / 32).trailing_zeros() as u8]
                .into_iter()
                .chain(self.root.0),
        );
        cid(RAW, FR32_SHA256_TRUNC254_PADBINTREE, &digest)
    }
}

fn height_from(min_bytes: u64, what: &str, bytes: u64) -> Result<u32> {
    height_of(bytes).filter(|_| bytes >= min_bytes).ok_or_else(|| {
        Error::Usage(format!(
            "{what} of {bytes} bytes is impossible; give a power of two from {min_bytes} up"
        ))
    })
}

/// Computes CommP of a payload after Fr32 padding. `padded_size` defaults to the smallest that fits.
pub fn commp(engine: &Engine, payload: Data<'_>, padded_size: Option<u64>) -> Result<Piece> {
    let height = padded_size.map(|bytes| height_from(128, "a padded size", bytes)).transpose()?;
    let Hashed { root, height, len, device } =
        Pipeline { data: &payload, form: Form::Payload, height, sink: None }.run(engine)?;
    Ok(Piece { root, padded_size: 32 << height, payload_size: len, device })
}

/// A sector's CommD, from each piece's root and padded size. A piece starts at the next multiple of its
/// own size, and the gaps and the tail are zeros.
pub fn comm_d(pieces: &[(Node, u64)], sector_size: u64) -> Result<Node> {
    let (top, mut end, mut placed) = (height_from(64, "a sector", sector_size)?, 0u64, Vec::new());
    for (number, &(root, size)) in pieces.iter().enumerate() {
        let (height, start) =
            (height_from(128, "a piece", size)?, end.next_multiple_of(size.max(1)));
        end = start + size;
        if end > sector_size {
            return Err(Error::Usage(format!(
                "piece {number} would end at byte {end} of a sector of {sector_size}; leave it out, or put larger pieces first"
            )));
        }
        placed.push((start, height, root));
    }
    Ok(root_over(&placed, top))
}

/// The root of one subtree, from the start, height and root of each piece within it.
fn root_over(pieces: &[(u64, u32, Node)], height: u32) -> Node {
    match *pieces {
        [] => Node::zero(height),
        [(_, own, root)] if own == height => root,
        _ => {
            let (left, right) =
                pieces.split_at(pieces.partition_point(|(start, ..)| start & 16 << height == 0));
            Node::parent(root_over(left, height - 1), root_over(right, height - 1))
        }
    }
}
