//! The catalogue of tunable operations, and the approved choices for each.

use std::fmt;

/// A choice's name, and what it does to the settings `S`.
pub type Setter<S> = (&'static str, fn(&mut S));

/// One tunable setting.
pub struct Knob<S: 'static> {
    /// Its name in files.
    pub name: &'static str,
    /// The approved choices. The first is the default.
    pub choices: &'static [Setter<S>],
}

/// A kind of work, and the cases of it that are tuned separately.
pub struct Operation<S: 'static> {
    /// Its name in files.
    pub name: &'static str,
    /// The curves, or whatever else its kernels are specialised for.
    pub curves: &'static [&'static str],
    /// The size classes, as logarithms.
    pub log_sizes: &'static [u32],
    /// How many instances may run together.
    pub batches: &'static [u32],
    /// They are searched in this order, so the likeliest gains come first.
    pub knobs: &'static [Knob<S>],
}

impl<S> Operation<S> {
    /// One of its cases, if it has that one.
    pub fn case(&'static self, curve: &str, log_size: u32, batch: u32) -> Option<Case<S>> {
        let curve = *self.curves.iter().find(|&&known| known == curve)?;
        (self.log_sizes.contains(&log_size) && self.batches.contains(&batch)).then_some(Case {
            operation: self,
            curve,
            log_size,
            batch,
        })
    }

    /// Every knob's first choice.
    pub fn default_choice(&'static self) -> Choice<S> {
        Choice { knobs: self.knobs, picks: vec![0; self.knobs.len()] }
    }
}

/// An operation on one curve, in one size class and batch. It comes from [`Operation::case`].
pub struct Case<S: 'static> {
    pub(super) operation: &'static Operation<S>,
    pub(super) curve: &'static str,
    pub(super) log_size: u32,
    pub(super) batch: u32,
}

impl<S> Case<S> {
    /// Its operation.
    pub fn operation(&self) -> &'static Operation<S> {
        self.operation
    }

    /// Its curve.
    pub fn curve(&self) -> &'static str {
        self.curve
    }

    /// Its size class.
    pub fn log_size(&self) -> u32 {
        self.log_size
    }

    /// Its batch.
    pub fn batch(&self) -> u32 {
        self.batch
    }

    pub(super) fn rank(&self) -> impl Ord + use<S> {
        (self.operation.name, self.curve, self.log_size, self.batch)
    }
}

impl<S> Clone for Case<S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S> Copy for Case<S> {}

impl<S> PartialEq for Case<S> {
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }
}

impl<S> fmt::Display for Case<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} 2^{}", self.operation.name, self.curve, self.log_size)?;
        if self.operation.batches.len() > 1 { write!(f, " x{}", self.batch) } else { Ok(()) }
    }
}

/// An approved choice for each of an operation's knobs.
pub struct Choice<S: 'static> {
    knobs: &'static [Knob<S>],
    picks: Vec<usize>,
}

impl<S> Choice<S> {
    /// Changes the settings as chosen.
    pub fn apply(&self, settings: &mut S) {
        self.knobs.iter().zip(&self.picks).for_each(|(knob, &pick)| knob.choices[pick].1(settings));
    }

    /// The same with one knob changed, if both names are in the catalogue.
    pub fn with(&self, knob: &str, choice: &str) -> Option<Self> {
        let (index, mut picks) =
            (self.knobs.iter().position(|known| known.name == knob)?, self.picks.clone());
        picks[index] = self.knobs[index].choices.iter().position(|(name, _)| *name == choice)?;
        Some(Self { picks, ..*self })
    }

    /// Each knob that isn't at its default, and its choice.
    pub fn changes(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let changed = self.knobs.iter().zip(&self.picks).filter(|&(_, &pick)| pick != 0);
        changed.map(|(knob, &pick)| (knob.name, knob.choices[pick].0))
    }
}

impl<S> fmt::Display for Choice<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes =
            Vec::from_iter(self.changes().map(|(knob, choice)| format!("{knob} {choice}")));
        f.pad(&if changes.is_empty() { "the defaults".into() } else { changes.join(", ") })
    }
}
