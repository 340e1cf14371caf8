//! Turning a file's bytes into text, whichever Unicode encoding it was saved in.

use std::borrow::Cow;

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    // JSON begins with an ASCII character, so where its zero byte falls gives the byte order.
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => decode_utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => decode_utf16(bytes, u16::from_be_bytes),
        _ => Some(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').into()),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<Cow<'_, str>> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    let units = pairs.iter().copied().map(unit).skip_while(|&unit| unit == 0xfeff);
    char::decode_utf16(units).collect::<Result<String, _>>().ok().map(Cow::Owned)
}
