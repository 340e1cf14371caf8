//! What the service asks of the operating system and of tokio.

use std::panic;

use tokio::{runtime::Runtime, task::JoinError};

use crate::failure::{Code, Outcome};

/// An HTTP client takes the process's default provider of cryptography, so there must be one.
#[expect(deprecated, reason = "the post-quantum provider takes minutes to build")]
pub(crate) fn prepare_tls() {
    // It fails only if there is one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn runtime() -> Outcome<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().enable_all().build()?)
}

/// A task's result. One that was cancelled belongs to a runtime that is ending, so nothing follows it.
pub async fn joined<T>(task: impl Future<Output = Result<T, JoinError>>) -> T {
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(payload)) => panic::resume_unwind(payload),
        Err(Err(_)) => std::future::pending().await,
    }
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// 128 random bits, in hexadecimal.
pub fn random_id() -> Outcome<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        Code::ProverFailed.because(proofmill::Error::Randomness(error.to_string()))
    })?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

pub(crate) fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// This process's resident memory, in bytes.
pub(crate) fn resident_bytes() -> u64 {
    proofmill_host::resident_bytes().unwrap_or(0) as u64
}
