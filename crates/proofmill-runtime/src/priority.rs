//! Which job goes first.

use std::fmt;

/// A job's priority. A higher one is served first, and a lower one yields to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// It runs when nothing else wants to.
    Background,
    /// The default.
    #[default]
    Normal,
    /// It waits only for other urgent jobs, and for holders that can't yield.
    Urgent,
}

impl Priority {
    /// Parses a priority's name, as `Display` writes it.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Background, Self::Normal, Self::Urgent]
            .into_iter()
            .find(|rank| rank.to_string() == name)
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Background => "background",
            Self::Normal => "normal",
            Self::Urgent => "urgent",
        })
    }
}
