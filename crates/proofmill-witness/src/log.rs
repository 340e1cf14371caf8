//! Showing text that a circuit wrote.

/// The target of the [`tracing`] events that carry a circuit's `log` lines.
pub const LOG_TARGET: &str = "circuit";

/// Text from a circuit, with nothing in it that could control a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\t', " ")
}
