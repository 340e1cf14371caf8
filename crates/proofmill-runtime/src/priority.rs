//! Which job goes first.

use std::fmt;

/// A job's priority. A higher one is served first, and a lower one yields to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// It runs when nothing else wants to.
    Background,
    /// The default.
    #[default]
    Normal,
    /// It interrupts normal jobs.
    Urgent,
    /// It waits only for other critical jobs, and for holders that can't yield.
    Critical,
}

impl Priority {
    /// Every priority, from the lowest.
    pub const ALL: &[Self] = &[Self::Background, Self::Normal, Self::Urgent, Self::Critical];

    /// Parses a priority's name, as `Display` writes it.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|rank| rank.to_string() == name)
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Background => "background",
            Self::Normal => "normal",
            Self::Urgent => "urgent",
            Self::Critical => "critical",
        })
    }
}
