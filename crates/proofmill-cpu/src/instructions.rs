//! Which of the processor's instructions do the arithmetic.

use std::{env, ffi::OsString, fmt, sync::LazyLock};

/// A set of instructions that this processor has. There is no way to name one that it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instructions(pub(crate) Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Set {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Adx,
    #[cfg(target_arch = "x86_64")]
    Ifma,
}

impl Instructions {
    /// The names of all sets, from the slowest to the fastest.
    pub const NAMES: [&str; 3] = ["portable", "adx", "ifma"];

    /// The set with one of the [`NAMES`](Self::NAMES), if this processor has it.
    pub fn named(name: &str) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        use std::arch::is_x86_feature_detected as has;
        let set = match name {
            "portable" => Set::Portable,
            #[cfg(target_arch = "x86_64")]
            "adx" if has!("adx") && has!("bmi2") => Set::Adx,
            #[cfg(target_arch = "x86_64")]
            "ifma" if has!("avx512f") && has!("avx512ifma") && has!("avx512vbmi2") => {
                Self::named("adx").map(|_| Set::Ifma)?
            }
            _ => return None,
        };
        Some(Self(set))
    }

    /// Every set that this processor has, from the slowest to the fastest.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().filter_map(Self::named)
    }

    /// The fastest of these that works on one element at a time.
    #[inline]
    pub(crate) fn without_lanes(self) -> Self {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Ifma => Self(Set::Adx),
            _ => self,
        }
    }
}

/// The fastest that this processor has, unless `PROOFMILL_PORTABLE` is set to something but 0.
impl Default for Instructions {
    #[inline]
    fn default() -> Self {
        static CHOSEN: LazyLock<Instructions> = LazyLock::new(|| {
            let is_set = |value: OsString| !value.is_empty() && value != "0";
            let is_portable = env::var_os("PROOFMILL_PORTABLE").is_some_and(is_set);
            let fastest = Instructions::available().last();
            fastest.filter(|_| !is_portable).unwrap_or(Instructions(Set::Portable))
        });
        *CHOSEN
    }
}

impl fmt::Display for Instructions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(Self::NAMES[self.0 as usize])
    }
}
