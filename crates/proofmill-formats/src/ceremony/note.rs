//! What ends each record of a contribution: its name, and any beacon. No hash covers it.
//!
//! It is a `u32` type, which is 1 for a beacon, a `u32` length, and then items in the order of their tags.

use crate::Result;
use crate::section::Section;

const NAME: u8 = 1;
const EXPONENT: u8 = 2;
const BEACON: u8 = 3;
/// A longer name is cut, as snarkjs cuts it.
const MAX_NAME_UNITS: usize = 64;
/// Each of the three items begins with two bytes, and the name and the beacon have up to 255 more.
const MAX_ITEMS_BYTES: usize = 3 * 2 + 2 * 255;

/// Public randomness. Its seed is SHA-256 applied 2^`exponent` times to the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Beacon {
    /// From 1 to 255 bytes.
    pub bytes: Vec<u8>,
    /// The logarithm of the number of hashes.
    pub exponent: u8,
}

/// A contribution's name and kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Whatever its contributor chose, which may be nothing.
    pub name: String,
    /// Where its secrets came from, if they are public.
    pub beacon: Option<Beacon>,
    /// A record is copied with the bytes that it came with.
    pub(super) bytes: Vec<u8>,
}

impl Note {
    /// A new one.
    ///
    /// # Panics
    /// If a beacon has more than 255 bytes.
    pub fn new(name: &str, beacon: Option<Beacon>) -> Self {
        let name =
            String::from_utf16_lossy(&Vec::from_iter(name.encode_utf16().take(MAX_NAME_UNITS)));
        let item = |tag, bytes: &[u8]| {
            [&[tag, bytes.len().try_into().expect("an item is short")], bytes].concat()
        };
        let mut items = if name.is_empty() { Vec::new() } else { item(NAME, name.as_bytes()) };
        if let Some(Beacon { bytes, exponent }) = &beacon {
            items.extend([EXPONENT, *exponent].into_iter().chain(item(BEACON, bytes)));
        }
        let counts = [beacon.is_some().into(), items.len() as u32].map(u32::to_le_bytes);
        Self { name, beacon, bytes: [counts.as_flattened(), &items].concat() }
    }

    pub(super) fn take(section: &mut Section, number: usize) -> Result<Self> {
        let (kind, len) = (section.take_count()?, section.take_count()?);
        let bad = |section: &Section| {
            section.malformed(format_args!("has a bad name or beacon in contribution {number}"))
        };
        if len > MAX_ITEMS_BYTES {
            return Err(bad(section));
        }
        let items = section.take(len)?;
        let (name, beacon) = Self::parse(&items, kind == 1).ok_or_else(|| bad(section))?;
        let counts = [kind as u32, len as u32].map(u32::to_le_bytes);
        Ok(Self { name, beacon, bytes: [counts.as_flattened(), &items].concat() })
    }

    fn parse(mut items: &[u8], is_beacon: bool) -> Option<(String, Option<Beacon>)> {
        let mut values = [None; 3];
        for (tag, value) in [NAME, EXPONENT, BEACON].into_iter().zip(&mut values) {
            if let Some(rest) = items.strip_prefix(&[tag]) {
                items = rest;
                let len = if tag == EXPONENT { 1 } else { *items.split_off_first()? };
                *value = Some(items.split_off(..usize::from(len))?);
            }
        }
        let [name, exponent, bytes] = values;
        let beacon = if is_beacon {
            Some(Beacon { bytes: bytes?.into(), exponent: exponent?[0] })
        } else {
            None
        };
        items.is_empty().then(|| (String::from_utf8_lossy(name.unwrap_or_default()).into(), beacon))
    }
}
