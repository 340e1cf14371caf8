//! How data becomes a sector's leaves.

use super::{
    Data, height_of, misfit,
    pipeline::{Form, Pipeline, SAY_WHICH},
};
use crate::Result;

/// How data becomes a sector's leaves. By default it is a file whose bytes are the leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The bytes of leaves. A stream needs it, and so does data that is shorter than its sector.
    pub sector_size: Option<u64>,
    /// Whether the data is a payload, which gets Fr32 padding and is then extended with zeros.
    pub is_unpadded: bool,
    /// Whether the data already has Fr32 padding, as a staged sector does, and is only extended with zeros.
    /// Short data with neither flag is refused.
    pub is_padded: bool,
}

impl Layout {
    /// A pipeline for data in this layout, if what is known of the data fits.
    pub(super) fn settled<'a, 'd>(self, data: &'a Data<'d>) -> Result<Pipeline<'a, 'd>> {
        let (name, known) = (&data.name, data.known_len());
        let form = match (self.is_padded, self.is_unpadded) {
            (false, false) => Form::Sector,
            (true, false) => Form::Padded,
            (false, true) => Form::Payload,
            (true, true) => {
                return Err(misfit(name, "it can't be both padded and unpadded; choose one"));
            }
        };
        let size = self.sector_size.or(known.filter(|_| form == Form::Sector)).ok_or_else(|| {
            misfit(name, "it is empty, a stream or only part of a sector, so the sector's size isn't known; give --sector-size")
        })?;
        let height = height_of(size).ok_or_else(|| {
            let remedy = match self.sector_size {
                Some(_) => "give --sector-size a power of two from 64 up, such as 32GiB",
                None => &format!(
                    "for a file that is shorter than its sector give --sector-size, and {SAY_WHICH}"
                ),
            };
            misfit(name, format_args!("a sector of {size} bytes is impossible; {remedy}"))
        })?;
        let pipeline = Pipeline { data, form, height: Some(height), sink: None };
        known.map_or(Ok(()), |len| pipeline.check_filled(len)).map(|()| pipeline)
    }
}
