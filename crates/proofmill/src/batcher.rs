//! Gathers the witnesses that wait for one key, so that they are proved together.
//!
//! Only a few batches run at once. A witness that finds a free lane starts at once, and so never waits for
//! company. The others queue, and whichever lane comes free takes as many of them as a batch holds.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use crate::{Cancellation, Job, PreparedKey, Proved, Result, Witness};

/// While one batch is on a GPU, others are blinded and verified. More would only make each smaller.
const LANES_PER_GPU: usize = 3;
/// How often a waiting witness checks whether it has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

struct Waiter {
    witness: Arc<Witness>,
    cancellation: Cancellation,
    /// `None`, or dropping this, tells it to prove its witness alone.
    answer: mpsc::Sender<Option<Proved>>,
}

#[derive(Default)]
struct State {
    busy_lanes: usize,
    waiting: VecDeque<Waiter>,
}

/// Lets threads that each have one witness share [batches](PreparedKey::prove_batch). Make one for each key
/// and priority.
#[derive(Clone, Default)]
pub struct Batcher(Arc<Mutex<State>>);

impl Batcher {
    /// Gives the same result as [`PreparedKey::prove`], and never waits for company. `gpus` is how many jobs
    /// the GPUs take apart from each other. With 0, as on the CPU, nothing is gathered.
    pub fn prove(
        &self,
        key: &PreparedKey,
        job: Job,
        witness: &Arc<Witness>,
        gpus: usize,
    ) -> Result<Proved> {
        let alone = || key.for_job(job.clone()).prove(witness);
        if gpus == 0 || key.max_batch() == 1 {
            return alone();
        }
        let mut state = self.0.lock();
        if state.busy_lanes < LANES_PER_GPU * gpus {
            state.busy_lanes += 1;
            drop(state);
            let lane = Lane(self.0.clone());
            let outcome = alone();
            lane.hand_on(key, &job);
            return outcome;
        }
        let (answer, answered) = mpsc::channel();
        let cancellation = job.cancellation.clone();
        state.waiting.push_back(Waiter { witness: witness.clone(), cancellation, answer });
        drop(state);
        loop {
            match answered.recv_timeout(POLL_INTERVAL) {
                Ok(Some(proved)) => return Ok(proved),
                Err(RecvTimeoutError::Timeout) if !job.cancellation.is_cancelled() => {}
                _ => return alone(),
            }
        }
    }
}

/// One of the busy lanes. Dropping it frees the lane, also after a panic.
struct Lane(Arc<Mutex<State>>);

impl Drop for Lane {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.busy_lanes -= 1;
        // No lane is left to take the witnesses that still wait, so each is proved alone.
        if state.busy_lanes == 0 {
            state.waiting.clear();
        }
    }
}

impl Lane {
    fn next_batch(&self, key: &PreparedKey) -> Option<Vec<Waiter>> {
        let waiting = &mut self.0.lock().waiting;
        waiting.retain(|waiter| !waiter.cancellation.is_cancelled());
        let len = waiting.len().min(key.max_batch());
        (len > 0).then(|| waiting.drain(..len).collect())
    }

    /// Leaves the lane to a thread of its own for as long as witnesses wait, so that the caller can answer.
    fn hand_on(self, key: &PreparedKey, like: &Job) {
        let Some(first) = self.next_batch(key) else { return };
        // A batch isn't cancelled with any one of its witnesses.
        let mut job = Job::default();
        (job.name, job.priority) = (like.name.clone(), like.priority);
        let key = key.for_job(job);
        // If no thread can be started, the batch is dropped and its witnesses are proved alone.
        let _ = thread::Builder::new().spawn(move || {
            for batch in [first].into_iter().chain(std::iter::from_fn(|| self.next_batch(&key))) {
                let witnesses = Vec::from_iter(batch.iter().map(|waiter| &*waiter.witness));
                for (waiter, proved) in batch.iter().zip(key.try_batch(&witnesses)) {
                    // One that was cancelled meanwhile wants no answer.
                    let _ = waiter.answer.send(proved);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        path::Path,
        sync::atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use super::*;
    use crate::{DeviceChoice, Engine, Error, ErrorKind, Source};

    #[test]
    fn a_lone_witness_starts_at_once_and_those_that_wait_share_a_batch() {
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/cubic");
        let key = PreparedKey::load(
            &Engine::new(DeviceChoice::Cpu),
            Source::open(example.join("circuit.zkey")).unwrap(),
        )
        .unwrap();
        let (batcher, good) = (Batcher::default(), fs::read(example.join("witness.wtns")).unwrap());
        let mut bad = good.clone();
        bad[good.len() - 32] ^= 1;
        // Returns any error's kind, and whether the witness was proved under its own job.
        let prove = |bytes: &[u8], is_cancelled: bool| {
            let witness = Arc::new(
                Witness::read(Source::from_bytes("witness.wtns", bytes.to_vec())).unwrap(),
            );
            let reports = Arc::new(AtomicUsize::new(0));
            let counted = reports.clone();
            let job = Job::default().on_progress(move |_| _ = counted.fetch_add(1, Relaxed));
            is_cancelled.then(|| job.cancellation.cancel());
            (batcher.prove(&key, job, &witness, 1).err(), reports.load(Relaxed) > 0)
        };
        assert_eq!(prove(&good, false), (None, true));

        let witness =
            Arc::new(Witness::read(Source::from_bytes("witness.wtns", &good[..])).unwrap());
        let job = Job::default().on_progress(|_| panic!("a caller's callback fails"));
        thread::scope(|scope| {
            assert!(scope.spawn(|| batcher.prove(&key, job, &witness, 1)).join().is_err());
        });
        assert_eq!(batcher.0.lock().busy_lanes, 0);

        batcher.0.lock().busy_lanes += LANES_PER_GPU;
        let outcomes = thread::scope(|scope| {
            let waiters = [&good, &bad, &good].map(|bytes| scope.spawn(|| prove(bytes, false)));
            while batcher.0.lock().waiting.len() < 3 {
                thread::yield_now();
            }
            assert_eq!(prove(&good, true).0, Some(Error::Cancelled));
            Lane(batcher.0.clone()).hand_on(&key, &Job::default());
            waiters
                .map(|waiter| waiter.join().unwrap())
                .map(|(error, alone)| (error.as_ref().map(Error::kind), alone))
        });
        assert_eq!(outcomes, [(None, false), (Some(ErrorKind::Invalid), true), (None, false)]);
    }
}
