//! Faults that tests ask for.

use std::str::FromStr;

use crate::{Error, Result};

/// A kind of driver call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Any of the others.
    Any,
    /// Opening a device.
    Open,
    /// Asking for free memory or for occupancy.
    Query,
    /// Allocating device memory.
    Allocate,
    /// Allocating pinned memory.
    AllocatePinned,
    /// Freeing either kind. The memory is released even if the call fails.
    Free,
    /// Creating a stream, an event or a graph.
    Create,
    /// Recording an event.
    Record,
    /// Making a stream wait for an event.
    Wait,
    /// Asking whether an event has finished, or when.
    Poll,
    /// Copying to the device.
    Upload,
    /// Copying from the device.
    Download,
    /// Copying within the device.
    Copy,
    /// Filling a range.
    Fill,
    /// Loading a module.
    Load,
    /// Launching a kernel.
    Launch,
}

const CALLS: [(&str, Call); 16] = [
    ("any", Call::Any),
    ("open", Call::Open),
    ("query", Call::Query),
    ("allocate", Call::Allocate),
    ("allocate-pinned", Call::AllocatePinned),
    ("free", Call::Free),
    ("create", Call::Create),
    ("record", Call::Record),
    ("wait", Call::Wait),
    ("poll", Call::Poll),
    ("upload", Call::Upload),
    ("download", Call::Download),
    ("copy", Call::Copy),
    ("fill", Call::Fill),
    ("load", Call::Load),
    ("launch", Call::Launch),
];

impl Call {
    /// The error of a call that failed and left the device usable.
    pub(super) fn failed(self, cause: impl Into<String>) -> Error {
        let (call, _) = CALLS.iter().find(|(_, call)| *call == self).expect("all calls are listed");
        Error::Call { call, cause: cause.into() }
    }
}

/// What a fault does to the call that it strikes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The call fails, an allocation with [`Error::OutOfMemory`], and the device stays usable.
    Fail,
    /// The call, and every later one on any of the emulator's devices, returns [`Error::Poisoned`].
    Poison,
    /// The call succeeds, but its device never finishes another command.
    Hang,
    /// The call succeeds, but one bit of its data is flipped. For a launch, the bit is in a byte
    /// that the kernel changed. With [`Call::Any`], only uploads, downloads and copies are counted
    /// and corrupted, since a corrupted index can send the next kernel outside the emulator's
    /// memory.
    Corrupt,
}

const EFFECTS: [(&str, Effect); 4] = [
    ("fail", Effect::Fail),
    ("poison", Effect::Poison),
    ("hang", Effect::Hang),
    ("corrupt", Effect::Corrupt),
];

/// A fault to inject.
///
/// As text it is `EFFECT:CALL:NTH`, in lower case, then `+` for [`onwards`](Self::onwards) and
/// `@ORDINAL` for [`on_device`](Self::on_device).
///
/// ```
/// use proofmill_driver::emulator::{Call, Effect, Fault};
///
/// let fault = Fault::new(Effect::Corrupt, Call::Download, 3).onwards().on_device(1);
/// assert_eq!("corrupt:download:3+@1".parse(), Ok(fault));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    effect: Effect,
    call: Call,
    nth: u64,
    onwards: bool,
    device: Option<usize>,
}

impl Fault {
    /// Strikes the `nth` such call after the injection, once. The next call is the first.
    ///
    /// # Panics
    /// If `nth` is zero.
    pub fn new(effect: Effect, call: Call, nth: u64) -> Self {
        assert!(nth > 0, "calls are counted from 1");
        Self { effect, call, nth, onwards: false, device: None }
    }

    /// Strikes every later call of the kind too.
    #[must_use]
    pub fn onwards(self) -> Self {
        Self { onwards: true, ..self }
    }

    /// Counts and strikes only the calls on one device.
    #[must_use]
    pub fn on_device(self, ordinal: usize) -> Self {
        Self { device: Some(ordinal), ..self }
    }

    /// Counts a call, and returns the effect if this one is struck.
    pub(super) fn observe(&mut self, call: Call, ordinal: usize) -> Option<Effect> {
        let counts = (self.call == call || self.call == Call::Any)
            && self.device.is_none_or(|device| device == ordinal)
            && (self.effect != Effect::Corrupt || moves_data(call) || self.call == Call::Launch);
        if !counts || (self.nth == 0 && !self.onwards) {
            return None;
        }
        self.nth = self.nth.saturating_sub(1);
        (self.nth == 0).then_some(self.effect)
    }

    fn parse(text: &str) -> Option<Self> {
        let (text, device) = match text.split_once('@') {
            Some((text, ordinal)) => (text, Some(ordinal.parse().ok()?)),
            None => (text, None),
        };
        let (text, onwards) = text.strip_suffix('+').map_or((text, false), |text| (text, true));
        let (effect, text) = text.split_once(':')?;
        let (call, nth) = text.split_once(':')?;
        let effect = EFFECTS.iter().find(|(name, _)| *name == effect)?.1;
        let call = CALLS.iter().find(|(name, _)| *name == call)?.1;
        let nth = nth.parse().ok().filter(|&nth| nth > 0)?;
        let can_strike = effect != Effect::Corrupt
            || matches!(call, Call::Any | Call::Launch)
            || moves_data(call);
        can_strike.then_some(Self { effect, call, nth, onwards, device })
    }
}

fn moves_data(call: Call) -> bool {
    matches!(call, Call::Upload | Call::Download | Call::Copy)
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            Error::Invalid(format!(
                "`{text}` is not a fault: write EFFECT:CALL:NTH[+][@DEVICE], where EFFECT is one \
                 of {}, CALL is one of {}, and NTH counts from 1; only copies and launches can be corrupted",
                EFFECTS.map(|(name, _)| name).join(", "),
                CALLS.map(|(name, _)| name).join(", "),
            ))
        })
    }
}
