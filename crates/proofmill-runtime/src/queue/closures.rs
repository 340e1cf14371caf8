//! Closures that run on the host, in order with a queue's commands.

use std::{
    fmt::Display,
    panic::{self, AssertUnwindSafe},
    thread,
};

use proofmill_driver::Device;

use super::{Action, Command, Queue, Receipt, Shared, State, status::SubmitResult, wait::Guard};
use crate::{Error, Region, Result};

impl Queue {
    /// Records a closure. It runs on the context's thread, after every earlier command has finished
    /// and before any later one starts.
    ///
    /// The closure is skipped if one of `regions` has failed, and they fail if it fails or panics.
    ///
    /// It may record commands, but nothing is submitted until it returns. So it gets an error if it
    /// waits for a command, or for an allocation that must free idle blocks. If it joins a thread that
    /// waits for those, it deadlocks. A closure that owns a buffer keeps the queue alive until it runs.
    pub fn call<E: Display>(
        &self,
        label: &'static str,
        regions: &[Region<'_>],
        closure: impl FnOnce(&dyn Device) -> std::result::Result<(), E> + Send + 'static,
    ) -> Result<Receipt> {
        regions.iter().for_each(|region| self.assert_owns(region.buffer));
        let named = move |device: &dyn Device| {
            closure(device).map_err(|error| Error::Closure(label.into(), error.to_string()))
        };
        self.record(Command::call(label, regions, Box::new(named)))
    }

    /// Records a wait: no later command starts until `other`, which may be on any queue, has finished.
    /// If that fails, so do `regions`.
    pub fn wait_for(&self, other: &Receipt, regions: &[Region<'_>]) -> Result<Receipt> {
        let other = other.clone();
        self.call("wait", regions, move |_| other.wait())
    }
}

impl State {
    pub(super) fn is_in_closure(&self) -> bool {
        self.calling.is_some_and(|id| id == thread::current().id())
    }

    /// Whether this thread should start the closure that is next. A caller that is `ready` doesn't,
    /// since the closure might wait for that caller. On a broken queue any thread may, to skip it.
    pub(super) fn may_run_closure(&self, ready: impl Fn(&Self) -> bool) -> bool {
        let is_context_thread = self.context_thread.is_none_or(|id| id == thread::current().id());
        (is_context_thread && self.streams.in_flight() == 0 && !ready(self))
            || self.broken.is_some()
    }
}

impl Shared {
    /// Runs or skips the next command, which must be a closure.
    pub(super) fn run_closure<'a>(&'a self, mut state: Guard<'a>) -> Guard<'a> {
        let (mut command, status) = state.pending.pop_front().expect("a closure is next");
        let Action::Call(closure) = &mut command.action else { unreachable!("it is a closure") };
        let (closure, skipped) =
            (closure.take().expect("it runs once"), state.skip_reason(&command).is_some());
        // A closure may record commands and own buffers, so run and drop it without the lock.
        state.calling = Some(thread::current().id());
        drop(state);
        let outcome = panic::catch_unwind(AssertUnwindSafe(move || {
            if skipped { Ok(()) } else { closure(&*self.device) }
        }));
        let outcome =
            outcome.unwrap_or_else(|_| Err(Error::Closure(command.name(), "it panicked".into())));
        state = self.lock();
        state.calling = None;
        status.set(state.attempt(&command, |_| outcome.map(|()| SubmitResult::Done)));
        state
    }
}
