//! Thread pools that serve one job at a time.
//!
//! A rayon worker that waits steals other work from its pool. If it stole a second job, which then
//! waited for the memory that the first holds, they would deadlock. So would a job whose pool is full
//! of jobs that wait for admission. Each admitted job therefore gets a pool to itself.

use std::{cell::Cell, panic, thread};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Result, error::no_thread};

static IDLE: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());

thread_local!(static IS_ISOLATED: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is working for an [`isolated`] job.
pub(crate) fn is_isolated() -> bool {
    IS_ISOLATED.get()
}

/// Runs a job in a pool of its own. The calling thread blocks, and steals no work meanwhile.
pub(crate) fn isolated<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> Result<T> {
    let mut output = None;
    run_in_pool(threads, Box::new(|| output = Some(job())))?;
    Ok(output.expect("the job has run"))
}

/// The job is boxed so that rayon's code is compiled once.
fn run_in_pool(threads: usize, job: Box<dyn FnOnce() + Send + '_>) -> Result<()> {
    let kept = IDLE.lock().extract_if(.., |pool| pool.current_num_threads() == threads).next();
    let new = || {
        let builder = ThreadPoolBuilder::new().num_threads(threads);
        builder.start_handler(|_| IS_ISOLATED.set(true)).build().map_err(no_thread)
    };
    let pool = kept.map_or_else(new, Ok)?;
    let outcome = if rayon::current_thread_index().is_none() {
        pool.install(job);
        Ok(())
    } else {
        // A rayon worker would steal work inside `install`, so a plain thread waits there instead.
        thread::scope(|scope| {
            let waiter = thread::Builder::new().spawn_scoped(scope, || pool.install(job));
            waiter.map_err(no_thread)?.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
            Ok(())
        })
    };
    IDLE.lock().insert(0, pool);
    outcome
}
