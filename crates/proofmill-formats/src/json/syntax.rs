//! Checking that a text is JSON, within our limits and with no field given twice.
//!
//! Other parsers let the last of two fields win, which could make two programs read different statements
//! from one file.

use std::fmt::Display;

use serde::de::IgnoredAny;

use super::value::{Type, Value};
use crate::{Error, ErrorKind, Result, memory};

const MAX_DEPTH: usize = 64;
/// Enough for a key with four million public signals.
const MAX_VALUES: usize = 1 << 24;

struct Text<'d> {
    file: &'d str,
    text: &'d str,
}

pub(super) fn check(file: &str, text: &str) -> Result<()> {
    let text = Text { file, text };
    text.check_limits()?;
    serde_json::from_str::<IgnoredAny>(text.text).map_err(|error| text.explain(&error))?;
    text.check_names(Value(text.text.trim()))
}

impl<'d> Text<'d> {
    fn error(&self, cause: impl Display) -> Error {
        let message = format_args!("invalid JSON: {cause}; correct the file or make it again");
        Error::new(ErrorKind::Malformed, self.file, message)
    }

    fn line_of(&self, offset: usize) -> usize {
        1 + self.text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count()
    }

    /// serde_json's message and position, plus a hint for common mistakes.
    fn explain(&self, error: &serde_json::Error) -> Error {
        let line = self.text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
        let hint =
            match line.get(error.column().saturating_sub(1)..).and_then(|rest| rest.chars().next())
            {
                _ if error.is_eof() => ", so the file is truncated",
                Some('/' | '#') => ", and JSON has no comments",
                Some('\'' | '“' | '”' | '‘' | '’') => {
                    ", and JSON's quotes are straight and double"
                }
                Some('`') => ", but found Markdown's backticks",
                Some(']' | '}') => ", and JSON allows no comma before a closing bracket",
                Some('N' | 'I') => ", and JSON has no NaN or Infinity",
                Some('x' | 'X' | 'o' | 'b') => ", and a number after 0x, 0o or 0b needs quotes",
                Some('\0') => ", and UTF-16 needs its byte-order mark",
                _ => "",
            };
        self.error(format_args!("{error}{hint}"))
    }

    /// Checks the depth and the number of values in one pass, before any step that rescans each level. Every
    /// value but the first follows a comma or an opening bracket.
    fn check_limits(&self) -> Result<()> {
        let (mut depth, mut values, mut is_quoted) = (0usize, 0, false);
        let mut bytes = self.text.bytes().enumerate();
        while let Some((offset, byte)) = bytes.next() {
            match byte {
                b'"' => is_quoted = !is_quoted,
                b'\\' => _ = bytes.next(),
                _ if is_quoted => {}
                b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
                b']' | b'}' => depth = depth.saturating_sub(1),
                b',' => values += 1,
                _ => {}
            }
            if depth > MAX_DEPTH {
                let line = self.line_of(offset);
                return Err(self.error(format_args!(
                    "the nesting is deeper than {MAX_DEPTH} levels at line {line}"
                )));
            } else if values >= MAX_VALUES {
                return Err(self.error(format_args!("there are more than {MAX_VALUES} values")));
            }
        }
        Ok(())
    }

    fn check_names(&self, value: Value<'d>) -> Result<()> {
        let fields = if value.type_of() == Type::Object { value.len() } else { 0 };
        let mut names = memory::reserved(self.file, fields)?;
        value.members(|name, member| {
            names.extend(name.map(|name| (name.text(), name.0.as_ptr().addr())));
            self.check_names(member)
        })?;
        names.sort_unstable();
        let Some([_, (name, address)]) = names.windows(2).find(|pair| pair[0].0 == pair[1].0)
        else {
            return Ok(());
        };
        let line = self.line_of(address - self.text.as_ptr().addr());
        Err(self.error(format_args!(
            "the field \"{name:.40}\" appears twice, the second time at line {line}"
        )))
    }
}
