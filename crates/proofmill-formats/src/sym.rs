//! The names of a circuit's signals (`.sym`), as `circom --sym` writes them.

use encoding_rs::UTF_8;

use crate::{ErrorKind, Result, Source, file_kind, section::BLOCK_BYTES, source::Scratch};

/// Calls `visit` with each signal's wire, unless that was optimised away, and its full name.
///
/// The file is read in blocks, so it may have any size. A line may have 256 KiB.
pub fn read(source: &Source, mut visit: impl FnMut(Option<u32>, &str)) -> Result<()> {
    source.require(file_kind::SYM)?;
    let malformed = |cause: String| {
        source.error(
            ErrorKind::Malformed,
            format_args!("{cause}; give the file that `circom --sym` wrote"),
        )
    };
    let (mut decoder, mut scratch) = (UTF_8.new_decoder(), Scratch::default());
    let (mut text, mut number) = (String::new(), 0u64);
    for offset in (0..source.len()).step_by(BLOCK_BYTES) {
        let len = (source.len() - offset).min(BLOCK_BYTES as u64);
        let (bytes, is_last) =
            (source.read(offset, len as usize, &mut scratch)?, offset + len == source.len());
        text.reserve(decoder.max_utf8_buffer_length(bytes.len()).expect("a block is small"));
        if let (.., true) = decoder.decode_to_string(bytes, &mut text, is_last) {
            return Err(malformed("the file isn't text in UTF-8 or UTF-16".into()));
        }
        // A line's end may be CR, LF or both, and the unfinished line waits for the next block.
        let last_end = || text.rfind('\n').or_else(|| text.trim_end_matches('\r').rfind('\r'));
        let whole = if is_last { text.len() } else { last_end().map_or(0, |end| end + 1) };
        let lines = text[..whole].lines().map(|line| line.strip_suffix('\r').unwrap_or(line));
        for line in lines.flat_map(|line| line.split('\r')).map(str::trim) {
            number += 1;
            match signal(line) {
                Some((wire, name)) => visit(wire, name),
                None if line.is_empty() => {}
                None => {
                    let cause = format!("line {number} isn't LABEL,WIRE,COMPONENT,NAME");
                    return Err(malformed(cause));
                }
            }
        }
        text.drain(..whole);
        if text.len() > BLOCK_BYTES {
            return Err(malformed(format!("line {} is over 256 KiB long", number + 1)));
        }
    }
    Ok(())
}

fn signal(line: &str) -> Option<(Option<u32>, &str)> {
    let mut fields = line.splitn(4, ',').map(str::trim);
    let mut number = || fields.next()?.parse::<i64>().ok();
    let (_, wire, _) = (number()?, number()?, number()?);
    let name = fields.next().filter(|name| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',')
    })?;
    Some((if wire == -1 { None } else { Some(wire.try_into().ok()?) }, name))
}
