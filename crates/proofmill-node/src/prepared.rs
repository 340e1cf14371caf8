//! A key or a circuit that is ready for calls, and the limit on how many use a key at once.

use std::{sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};
use proofmill::{Batcher, Job, PreparedKey, Proof, Result, Witness, witness::Calculator};

/// How often a call that waits checks whether it has been cancelled.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// One proof uses all cores, so a few are enough to fill the gaps between its stages.
const AT_ONCE_ON_THE_CPU: usize = 3;
/// A GPU takes four proofs at once, and two more can be read or verified meanwhile.
const AT_ONCE_ON_A_GPU: usize = 6;

pub(crate) enum Prepared {
    Key(Prover),
    Circuit(Calculator),
}

/// A key, and the calls that are using it. The others wait before they take the memory for a witness.
pub(crate) struct Prover {
    pub(crate) key: PreparedKey,
    batcher: Batcher,
    busy: Mutex<usize>,
    freed: Condvar,
}

impl Prover {
    pub(crate) fn new(key: PreparedKey) -> Self {
        let (batcher, busy, freed) = Default::default();
        Self { key, batcher, busy, freed }
    }

    pub(crate) fn prove(
        &self,
        job: &Job,
        witness: impl FnOnce() -> Result<Witness>,
    ) -> Result<Proof> {
        let is_on_gpu = self.key.device().id() != "cpu";
        let places =
            if is_on_gpu { AT_ONCE_ON_A_GPU * self.key.max_batch() } else { AT_ONCE_ON_THE_CPU };
        let mut busy = self.busy.lock();
        while *busy >= places {
            self.freed.wait_for(&mut busy, POLL_INTERVAL);
            job.cancellation.check()?;
        }
        *busy += 1;
        drop(busy);
        let _place = scopeguard::guard((), |()| {
            *self.busy.lock() -= 1;
            self.freed.notify_one();
        });
        let witness = Arc::new(witness()?);
        Ok(self.batcher.prove(&self.key, job.clone(), &witness, is_on_gpu.into())?.proof)
    }
}
