//! A JSON parser that keeps numbers exact and refuses duplicate keys.
//!
//! General parsers round long integers and let the last of two keys win. Either could make two
//! programs read different statements from one file.

use std::collections::HashSet;
use std::fmt::Display;

use super::value::Value;

const MAX_DEPTH: usize = 64;

/// Enough for a key with four million public signals. It bounds the tree's memory.
const MAX_VALUES: usize = 1 << 24;

/// Parses a whole text, or says where and why it can't.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    let mut parser = Parser { text, position: 0, values: 0 };
    let value = parser.value(0)?;
    match parser.peek() {
        None => Ok(value),
        Some(_) => Err(parser.error("there is more text after the end of the JSON")),
    }
}

struct Parser<'t> {
    text: &'t str,
    /// Always on a character's boundary.
    position: usize,
    values: usize,
}

impl<'t> Parser<'t> {
    fn rest(&self) -> &'t str {
        &self.text[self.position..]
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'t str {
        let rest = self.rest();
        let len = rest.find(|character| !wanted(character)).unwrap_or(rest.len());
        self.position += len;
        &rest[..len]
    }

    /// The next character that isn't white space.
    fn peek(&mut self) -> Option<char> {
        self.take_while(char::is_whitespace);
        self.rest().chars().next()
    }

    fn accept(&mut self, token: char) -> bool {
        let found = self.peek() == Some(token);
        if found {
            self.position += token.len_utf8();
        }
        found
    }

    fn error(&self, cause: impl Display) -> String {
        let before = &self.text[..self.position];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
        format!("line {line}, column {column}: {cause}")
    }

    fn expected(&self, what: &str) -> String {
        let hint = match self.rest().chars().next() {
            None => ", but the file ends, so it is truncated",
            Some('/' | '#') => ", and JSON has no comments",
            Some('\'' | '“' | '”' | '‘' | '’') => {
                ", and JSON's quotes are straight and double"
            }
            Some('`') => ", but found Markdown's backticks",
            Some(_) if ["NaN", "Infinity"].iter().any(|word| self.rest().starts_with(word)) => {
                ", and JSON has no NaN or Infinity"
            }
            Some(_) => "",
        };
        self.error(format_args!("expected {what}{hint}"))
    }

    fn value(&mut self, depth: usize) -> Result<Value, String> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(self.error(format_args!("there are more than {MAX_VALUES} values")));
        }
        if depth > MAX_DEPTH {
            return Err(self.error(format_args!("the nesting is deeper than {MAX_DEPTH} levels")));
        }
        if self.accept('[') {
            self.members(']', |parser| parser.value(depth + 1)).map(Value::Array)
        } else if self.accept('{') {
            self.object(depth)
        } else if self.accept('"') {
            self.string().map(Value::String)
        } else {
            self.word()
        }
    }

    fn members<T>(
        &mut self,
        close: char,
        mut member: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut members = Vec::new();
        while !self.accept(close) {
            if !members.is_empty() && !self.accept(',') {
                return Err(self.expected(&format!("a comma or {close}")));
            }
            if self.peek() == Some(close) {
                return Err(self.error(format_args!("JSON allows no comma before {close}")));
            }
            members.push(member(self)?);
        }
        // Most arrays have two or three items, so spare capacity would be much of the tree.
        members.shrink_to_fit();
        Ok(members)
    }

    fn object(&mut self, depth: usize) -> Result<Value, String> {
        let mut keys = HashSet::new();
        let members = self.members('}', |parser| {
            if !parser.accept('"') {
                return Err(parser.expected("a field's name in quotes"));
            }
            let key = parser.string()?;
            if !keys.insert(key.clone()) {
                return Err(parser.error(format_args!("the field \"{key:.40}\" appears twice")));
            }
            if !parser.accept(':') {
                return Err(parser.expected("a colon"));
            }
            Ok((key, parser.value(depth + 1)?))
        })?;
        Ok(Value::Object(members))
    }

    /// A keyword or a number. Numbers are checked when they are used, where their field is known.
    fn word(&mut self) -> Result<Value, String> {
        let start = self.position;
        match self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.')) {
            "null" => Ok(Value::Null),
            "true" => Ok(Value::Bool(true)),
            "false" => Ok(Value::Bool(false)),
            word if word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
                Ok(Value::Number(word.to_owned()))
            }
            _ => {
                self.position = start;
                Err(self.expected("a value"))
            }
        }
    }

    /// The rest of a string whose opening quote has been taken.
    fn string(&mut self) -> Result<String, String> {
        let mut content = String::new();
        loop {
            content.push_str(self.take_while(|c| c >= ' ' && c != '"' && c != '\\'));
            if self.rest().starts_with('"') {
                self.position += 1;
                return Ok(content);
            } else if self.rest().starts_with('\\') {
                content.push(self.escape().ok_or_else(|| self.error("the escape isn't valid"))?);
            } else {
                return Err(self.expected("a closing quote"));
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let character = match self.rest().as_bytes().get(1)? {
            byte @ (b'"' | b'\\' | b'/') => char::from(*byte),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => {
                let units = std::iter::from_fn(|| self.escaped_unit());
                return char::decode_utf16(units).next()?.ok();
            }
        };
        self.position += 2;
        Some(character)
    }

    /// A `\uXXXX`, which may be half of a surrogate pair.
    fn escaped_unit(&mut self) -> Option<u16> {
        let digits = self.rest().strip_prefix("\\u")?.get(..4)?;
        let unit =
            digits.chars().try_fold(0, |unit, digit| Some(unit * 16 + digit.to_digit(16)?))?;
        self.position += 6;
        Some(unit as u16)
    }
}
