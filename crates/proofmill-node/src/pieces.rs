//! Cuts a JSON document into pieces, each of which JavaScript parses without holding up its event loop.
//!
//! A piece is a line `[PATH, VALUE]`, where the path lists keys and indices from the root. If nothing is there yet,
//! the value is put there. Otherwise it is a list, whose items are appended.

use std::{fmt, io::Write};

use serde::{
    Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

pub(crate) const MAX_BYTES: usize = 32 << 10;

struct Cutter<'a> {
    path: Vec<Value>,
    out: &'a mut Vec<u8>,
}

impl Cutter<'_> {
    fn emit(&mut self, json: &str) {
        write!(self.out, "[{},", Value::from(&*self.path)).expect("a vector takes any write");
        // Within a string, JSON escapes a line's end.
        self.out.extend(json.bytes().filter(|&byte| byte != b'\n'));
        self.out.extend(b"]\n");
    }

    fn place(&mut self, json: &str) {
        if json.len() <= MAX_BYTES || !json.starts_with(['[', '{']) {
            return self.emit(json);
        }
        serde_json::Deserializer::from_str(json)
            .deserialize_any(self)
            .expect("the library writes JSON");
    }

    fn place_under(&mut self, step: impl Into<Value>, json: &str) {
        self.path.push(step.into());
        self.place(json);
        self.path.pop();
    }

    fn append(&mut self, items: &mut String) {
        if items.pop().is_some() {
            self.emit(&format!("[{items}]"));
            items.clear();
        }
    }
}

impl<'de> Visitor<'de> for &mut Cutter<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.emit("[]");
        let mut items = String::new();
        for index in 0usize.. {
            let Some(item) = list.next_element::<&RawValue>()?.map(RawValue::get) else { break };
            if items.len() + item.len() > MAX_BYTES {
                self.append(&mut items);
            }
            match item.len() > MAX_BYTES {
                true => self.place_under(index, item),
                false => items.extend([item, ","]),
            }
        }
        self.append(&mut items);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        self.emit("{}");
        while let Some((key, value)) = object.next_entry::<String, &RawValue>()? {
            self.place_under(key, value.get());
        }
        Ok(())
    }
}

pub(crate) fn cut(json: &str) -> Vec<u8> {
    let mut out = Vec::new();
    Cutter { path: Vec::new(), out: &mut out }.place(json.trim());
    out
}
