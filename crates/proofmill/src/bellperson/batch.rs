//! Proving one circuit while others are synthesized.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use bellpepper_core::Circuit;
use blstrs::Scalar;
use parking_lot::Mutex;

use super::{Assignment, Parameters, Proof, assignment::Blinding};
use crate::Result;

/// Waits for a message. On a rayon thread it runs pending tasks meanwhile, since circuits use that pool.
fn receive<T>(from: &Receiver<T>) -> Option<T> {
    loop {
        match from.recv_timeout(Duration::from_millis(1)) {
            Err(RecvTimeoutError::Timeout) => {
                while rayon::yield_now() == Some(rayon::Yield::Executed) {}
            }
            outcome => return outcome.ok(),
        }
    }
}

/// Proves on the calling thread. Each helper thread synthesizes one circuit and holds it until it is taken.
pub(super) fn prove<C: Circuit<Scalar> + Send>(
    parameters: &Parameters,
    circuits: Vec<C>,
    blinding: &[Blinding],
) -> Result<Vec<Proof>> {
    let count = circuits.len();
    let budget = parameters
        .host_memory
        .or_else(|| Some(proofmill_host::available_bytes()? / 2))
        .unwrap_or(0);
    let spare = (budget / parameters.synthesis_bytes()).saturating_sub(1);
    let threads = if count > 1 { spare.min(count).min(rayon::current_num_threads()) } else { 0 };

    let waiting = Mutex::new(circuits.into_iter().enumerate());
    let waiting = || waiting.lock();
    let synthesize_next = || {
        let (index, circuit) = waiting().next()?;
        let name = format!("circuit {index} of the batch");
        Some((index, parameters.synthesize_as(name, circuit)))
    };

    let (mut proofs, mut failure) = (vec![Proof([0; 192]); count], None);
    let mut prove = |(index, assignment): (usize, Result<Assignment>)| {
        if failure.is_none() {
            match assignment.and_then(|assignment| assignment.prove_with(&blinding[index])) {
                Ok(proved) => proofs[index] = Proof::new(&proved),
                Err(error) => {
                    waiting().by_ref().for_each(drop);
                    failure = Some(error);
                }
            }
        }
    };
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(0);
        for sender in std::iter::repeat_n(sender, threads) {
            let work = move || {
                std::iter::from_fn(synthesize_next).try_for_each(|done| sender.send(done).ok())
            };
            // If a thread can't be started, the other threads or the caller do its share.
            let _ = thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, work);
        }
        std::iter::from_fn(|| receive(&receiver)).for_each(&mut prove);
    });
    std::iter::from_fn(synthesize_next).for_each(prove);
    failure.map_or(Ok(proofs), Err)
}
