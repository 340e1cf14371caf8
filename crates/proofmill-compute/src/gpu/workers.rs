//! Thread pools that serve one job at a time.
//!
//! A rayon worker that waits picks up other work from its pool. Were that another job, which then
//! waited for the memory that the first holds, neither would end. Nor would a job whose pool is
//! full of such waiters. So a job that has been admitted shares its pool with nothing.

use std::{
    cell::Cell,
    fmt::Display,
    panic,
    sync::{Mutex, PoisonError},
    thread,
};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

static IDLE: Mutex<Vec<ThreadPool>> = Mutex::new(Vec::new());

thread_local!(static IS_ISOLATED: Cell<bool> = const { Cell::new(false) });

pub(super) fn no_thread(cause: impl Display) -> Error {
    proofmill_runtime::Error::Thread(cause.to_string()).into()
}

/// Whether this thread is working for an [`isolated`] job.
pub(super) fn is_isolated() -> bool {
    IS_ISOLATED.get()
}

/// Runs a job in a pool of its own, and does nothing else meanwhile.
pub(super) fn isolated<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> Result<T> {
    let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = idle().extract_if(.., |pool| pool.current_num_threads() == threads).next();
    let new = || {
        let builder = ThreadPoolBuilder::new().num_threads(threads);
        builder.start_handler(|_| IS_ISOLATED.set(true)).build().map_err(no_thread)
    };
    let pool = kept.map_or_else(new, Ok)?;
    let outcome = match rayon::current_thread_index() {
        None => Ok(pool.install(job)),
        Some(_) => thread::scope(|scope| {
            let waiter = thread::Builder::new().spawn_scoped(scope, || pool.install(job));
            Ok(waiter
                .map_err(no_thread)?
                .join()
                .unwrap_or_else(|panic| panic::resume_unwind(panic)))
        }),
    };
    idle().insert(0, pool);
    outcome
}
