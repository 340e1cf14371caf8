//! The tree that is parsed and printed.

/// A JSON value. Numbers stay as they were written, since no machine type holds a field element.
#[derive(Debug)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Number(String),
    String(String),
    Array(Vec<Value>),
    /// No key appears twice.
    Object(Vec<(String, Value)>),
}

impl Value {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Prints as snarkjs does: indented by one space, with no newline at the end.
    pub(super) fn print(&self) -> String {
        let mut text = String::new();
        self.print_at(0, &mut text);
        text
    }

    /// We print only digits and fixed words, so nothing needs escaping.
    fn print_at(&self, depth: usize, text: &mut String) {
        match self {
            Self::Null => text.push_str("null"),
            Self::Bool(value) => text.push_str(&value.to_string()),
            Self::Number(digits) => text.push_str(digits),
            Self::String(content) => text.extend(["\"", content, "\""]),
            Self::Array(items) => {
                print_members(['[', ']'], items.iter().map(|item| (None, item)), depth, text);
            }
            Self::Object(members) => {
                let members = members.iter().map(|(key, value)| (Some(key.as_str()), value));
                print_members(['{', '}'], members, depth, text);
            }
        }
    }
}

fn print_members<'v>(
    [open, close]: [char; 2],
    members: impl Iterator<Item = (Option<&'v str>, &'v Value)>,
    depth: usize,
    text: &mut String,
) {
    text.push(open);
    for (index, (key, value)) in members.enumerate() {
        text.extend([if index == 0 { "\n" } else { ",\n" }, &" ".repeat(depth + 1)]);
        if let Some(key) = key {
            text.extend(["\"", key, "\": "]);
        }
        value.print_at(depth + 1, text);
    }
    text.extend(["\n", &" ".repeat(depth)]);
    text.push(close);
}
