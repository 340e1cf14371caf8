//! rapidsnark's C interface. `include/prover.h` and `include/verifier.h` document it.
//!
//! # Safety
//! For every function: each pointer is null, or is valid for the size beside it or up to its NUL. A
//! prover is one that was created and hasn't been destroyed.

#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

mod boundary;
mod proving;

use std::{
    ffi::{c_char, c_int, c_ulong, c_void},
    panic,
};

use boundary::{Outputs, Result, bytes, file, guarded, null, text};
use proofmill::{PreparedKey, Source};

const VERIFIER_ERROR: c_int = 2;

/// Declares C functions that take an error buffer and its size last, and return `prover.h`'s codes.
macro_rules! fallible {
    ($(fn $name:ident($($parameter:ident: $type:ty),+) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: $type),+, error: *mut c_char, capacity: u64) -> c_int {
            // SAFETY: the caller's promise, which is the crate's.
            unsafe { guarded(error, capacity, || $body) }.unwrap_or_else(|code| code)
        }
    )+};
}

/// Each signal has up to 78 digits, two quotes, a comma and a space.
fn public_size(key: Source<'_>, size: Option<&mut u64>) -> Result<c_int> {
    *size.ok_or_else(|| null("the size"))? = 82 * proving::shape(key)?.public as u64 + 4;
    Ok(0)
}

fn create<'a>(
    prover: Option<&mut *mut c_void>,
    key: impl Fn() -> Result<Source<'a>>,
) -> Result<c_int> {
    let prover = prover.ok_or_else(|| null("the place for the prover"))?;
    *prover = Box::into_raw(Box::new(proving::load(key)?)).cast();
    Ok(0)
}

fallible! {
    fn groth16_public_size_for_zkey_buf(zkey: *const c_void, zkey_size: u64, size: *mut u64) {
        public_size(bytes("the key", zkey, zkey_size)?, size.as_mut())
    }

    fn groth16_public_size_for_zkey_file(path: *const c_char, size: *mut u64) {
        public_size(file(path)?, size.as_mut())
    }

    fn groth16_prover_create(prover: *mut *mut c_void, zkey: *const c_void, zkey_size: u64) {
        create(prover.as_mut(), || bytes("the key", zkey, zkey_size))
    }

    fn groth16_prover_create_zkey_file(prover: *mut *mut c_void, path: *const c_char) {
        create(prover.as_mut(), || file(path))
    }

    fn groth16_prover_prove(
        prover: *mut c_void, wtns: *const c_void, wtns_size: u64,
        proof: *mut c_char, proof_size: *mut u64, public: *mut c_char, public_size: *mut u64
    ) {
        let key = prover.cast::<PreparedKey>().as_ref().ok_or_else(|| null("the prover"))?;
        let outputs = Outputs::new((proof, proof_size), (public, public_size))?;
        proving::prove(key, bytes("the witness", wtns, wtns_size)?, outputs)
    }

    fn groth16_prover(
        zkey: *const c_void, zkey_size: u64, wtns: *const c_void, wtns_size: u64,
        proof: *mut c_char, proof_size: *mut u64, public: *mut c_char, public_size: *mut u64
    ) {
        let outputs = Outputs::new((proof, proof_size), (public, public_size))?;
        let witness = bytes("the witness", wtns, wtns_size)?;
        proving::prove_once(|| bytes("the key", zkey, zkey_size), witness, outputs)
    }

    fn groth16_prover_zkey_file(
        path: *const c_char, wtns: *const c_void, wtns_size: u64,
        proof: *mut c_char, proof_size: *mut u64, public: *mut c_char, public_size: *mut u64
    ) {
        let outputs = Outputs::new((proof, proof_size), (public, public_size))?;
        proving::prove_once(|| file(path), bytes("the witness", wtns, wtns_size)?, outputs)
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn groth16_proof_size(size: Option<&mut u64>) {
    size.into_iter().for_each(|size| *size = 810);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn groth16_prover_destroy(prover: *mut c_void) {
    if !prover.is_null() {
        // SAFETY: `create` made it from a box, and the caller has finished with it.
        let key = panic::AssertUnwindSafe(unsafe { Box::from_raw(prover.cast::<PreparedKey>()) });
        let _ = panic::catch_unwind(move || drop(key));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn groth16_verify(
    proof: *const c_char,
    inputs: *const c_char,
    key: *const c_char,
    error: *mut c_char,
    capacity: c_ulong,
) -> c_int {
    // SAFETY: the caller's promise, which is the crate's.
    let code = unsafe {
        let json = |name, start| text(name, start).map(|text| Source::from_bytes(name, text));
        guarded(error, capacity, || {
            let is_valid = proving::is_valid(
                json("the verification key", key)?,
                json("the inputs", inputs)?,
                json("the proof", proof)?,
            )?;
            Ok((!is_valid).into())
        })
    };
    code.unwrap_or(VERIFIER_ERROR)
}
