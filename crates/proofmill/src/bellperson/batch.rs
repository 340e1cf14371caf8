//! Proving one circuit while others are synthesized.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rayon::ThreadPoolBuilder;

use super::{Assignment, Proof, assignment::Blinding};
use crate::Result;

const STACK_BYTES: usize = 8 << 20;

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

/// What errors call a circuit.
pub(super) fn name(index: usize) -> String {
    format!("circuit {index} of the batch")
}

/// The host's memory for a batch.
pub(super) struct Room {
    /// By default, half of the memory that is available.
    pub(super) budget: Option<usize>,
    /// The most that one synthesis holds.
    pub(super) each: usize,
}

impl Room {
    fn syntheses(&self) -> usize {
        let budget = self.budget.or_else(|| Some(proofmill_host::available_bytes()? / 2));
        budget.unwrap_or(0) / self.each
    }
}

/// Proves circuits with their indices, which rise by one, on the calling thread. Each helper thread
/// synthesizes one circuit and holds it until it is taken.
pub(super) fn prove<'a, C: Send>(
    circuits: Vec<(usize, C)>,
    room: Room,
    blinding: &dyn Fn(usize) -> &'a Blinding,
    synthesize: &(dyn Fn(String, C) -> Result<Assignment> + Sync),
) -> Result<Vec<Proof>> {
    let (count, first) = (circuits.len(), circuits.first().map_or(0, |&(index, _)| index));
    let cores = rayon::current_num_threads();
    let helpers =
        if count > 1 { room.syntheses().saturating_sub(1).min(count).min(cores) } else { 0 };
    // A circuit's parts would keep other jobs out of the global pool for seconds. If no pool or thread
    // can be started, the other threads or the caller do its share.
    let new_pool =
        || ThreadPoolBuilder::new().num_threads(cores).stack_size(STACK_BYTES).build().ok();
    let pool = (helpers > 0).then(new_pool).flatten();

    let waiting = Mutex::new(circuits.into_iter());
    let waiting = || waiting.lock();
    let synthesize_next = || {
        let (index, circuit) = waiting().next()?;
        Some((index, synthesize(name(index), circuit)))
    };

    let (mut proofs, mut failure) = (vec![Proof([0; 192]); count], None);
    let mut prove = |(index, assignment): (usize, Result<Assignment>)| {
        if failure.is_none() {
            match assignment.and_then(|assignment| assignment.prove_with(blinding(index))) {
                Ok(proved) => proofs[index - first] = Proof::new(&proved),
                Err(error) => {
                    waiting().by_ref().for_each(drop);
                    failure = Some(error);
                }
            }
        }
    };
    thread::scope(|scope| {
        let Some(pool) = &pool else { return };
        let (sender, receiver) = mpsc::sync_channel(0);
        for sender in std::iter::repeat_n(sender, helpers) {
            let work = move || {
                let mut done = std::iter::from_fn(|| pool.install(synthesize_next));
                done.try_for_each(|done| sender.send(done).ok())
            };
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        std::iter::from_fn(|| receive(&receiver)).for_each(&mut prove);
    });
    std::iter::from_fn(synthesize_next).for_each(prove);
    failure.map_or(Ok(proofs), Err)
}
