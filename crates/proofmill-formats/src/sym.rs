//! The names of a circuit's signals (`.sym`), as `circom --sym` writes them.

use crate::{ErrorKind, Result, Source, json::text, source::Scratch};

/// Calls `visit` with each signal's wire, unless that was optimised away, and its full name.
pub fn read(source: &Source, mut visit: impl FnMut(Option<u32>, &str)) -> Result<()> {
    let malformed = |cause: String| {
        source.error(
            ErrorKind::Malformed,
            format_args!("{cause}; give the file that `circom --sym` wrote"),
        )
    };
    let mut scratch = Scratch::default();
    let text = text::decode(source.read(0, source.len() as usize, &mut scratch)?);
    let text = text.ok_or_else(|| malformed("the file isn't text in UTF-8 or UTF-16".into()))?;
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.is_empty()) {
        let (wire, name) = signal(line)
            .ok_or_else(|| malformed(format!("line {number} isn't LABEL,WIRE,COMPONENT,NAME")))?;
        visit(wire, name);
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
