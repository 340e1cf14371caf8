//! C's pointers, buffers and error texts.

use std::{
    ffi::{CStr, OsStr, c_char, c_int, c_void},
    os::unix::ffi::OsStrExt,
    panic::{self, AssertUnwindSafe},
    ptr, slice,
};

use proofmill::Source;

pub const ERROR: c_int = 1;
const SHORT_BUFFER: c_int = 2;

/// A return code, and the text that goes with it.
pub struct Failure(pub c_int, pub String);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(ERROR, error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Failure>;

pub fn null(name: &str) -> Failure {
    Failure(ERROR, format!("{name} is null"))
}

/// # Safety
/// `to` has room for the text and a NUL.
unsafe fn write(to: *mut c_char, text: &str) {
    // SAFETY: the caller's promise, and Rust's own text can't overlap the caller's buffer.
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr().cast(), to, text.len());
        to.add(text.len()).write(0);
    }
}

/// Runs `work`, and turns a failure or a panic into a return code and an error message.
///
/// # Safety
/// `message` is null or has `capacity` bytes.
pub unsafe fn guarded(
    message: *mut c_char,
    capacity: u64,
    work: impl FnOnce() -> Result<c_int>,
) -> std::result::Result<c_int, c_int> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Failure(ERROR, "proofmill panicked, which is a bug in it".into())));
    outcome.map_err(|Failure(code, text)| {
        if !message.is_null() && capacity > 0 {
            // SAFETY: the text is cut to leave room for the NUL.
            unsafe { write(message, &text[..text.floor_char_boundary(capacity as usize - 1)]) };
        }
        code
    })
}

/// # Safety
/// `start` is null, or has `len` bytes that stay as they are for `'a`.
pub unsafe fn bytes<'a>(name: &str, start: *const c_void, len: u64) -> Result<Source<'a>> {
    let len = isize::try_from(len)
        .map_err(|_| Failure(ERROR, format!("the size of {name} is impossible")))?;
    // SAFETY: the caller's promise.
    let bytes = (!start.is_null())
        .then(|| unsafe { slice::from_raw_parts(start.cast::<u8>(), len as usize) });
    Ok(Source::from_bytes(name, bytes.ok_or_else(|| null(name))?))
}

/// # Safety
/// `text` is null, or ends in a NUL and stays as it is for `'a`.
pub unsafe fn text<'a>(name: &str, text: *const c_char) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes()).ok_or_else(|| null(name))
}

/// # Safety
/// As for [`text`].
pub unsafe fn file(path: *const c_char) -> Result<Source<'static>> {
    // SAFETY: the caller's promise.
    Ok(Source::open(OsStr::from_bytes(unsafe { text("the key's path", path) }?))?)
}

/// The caller's buffers for a proof and its public signals, each with its capacity.
pub struct Outputs([(*mut c_char, *mut u64); 2]);

impl Outputs {
    /// # Safety
    /// Each pointer is null or stays valid while this lasts, and each buffer has the size beside it.
    pub unsafe fn new(
        proof: (*mut c_char, *mut u64),
        public: (*mut c_char, *mut u64),
    ) -> Result<Self> {
        let is_null =
            [proof, public].iter().any(|(buffer, size)| buffer.is_null() || size.is_null());
        if is_null { Err(null("an output or its size")) } else { Ok(Self([proof, public])) }
    }

    /// Writes both texts or neither. If one doesn't fit, reports `enough`: sizes that fit any retry's proof.
    pub fn write(self, texts: [&str; 2], enough: [usize; 2]) -> Result<c_int> {
        // SAFETY: the promise of `new`, and a text is written only where it fits with its NUL.
        unsafe {
            let fits = self.0.iter().zip(texts).all(|(&(_, size), text)| *size > text.len() as u64);
            for (((buffer, size), text), enough) in self.0.into_iter().zip(texts).zip(enough) {
                *size = if fits { text.len() } else { enough } as u64;
                if fits {
                    write(buffer, text);
                }
            }
            let [proof, public] = enough;
            let message = || {
                format!(
                    "a buffer is too short; give {proof} bytes for the proof and {public} for the signals"
                )
            };
            if fits { Ok(0) } else { Err(Failure(SHORT_BUFFER, message())) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let mut message = [1u8; 20];
        // SAFETY: the buffer has more than 19 bytes.
        let code = unsafe { guarded(message.as_mut_ptr().cast(), 19, || panic!("on purpose")) };
        assert_eq!((code, &message), (Err(ERROR), b"proofmill panicked\0\x01"));
    }
}
