//! Driving the queue and waiting for the device. Every wait polls, so that it can have a deadline.

use parking_lot::MutexGuard;

use super::{CommandStatus, Shared, state::State, watchdog::Watchdog};
use crate::{Error, Result};

pub(crate) type Guard<'a> = MutexGuard<'a, State>;

impl Shared {
    /// Closes the open batch, and wakes the submitter if there is one.
    fn close_batch<'a>(&'a self, mut state: Guard<'a>) -> Guard<'a> {
        match &self.notify {
            Some(notify) if state.open > 0 => {
                state.close_batch();
                drop(state);
                notify();
                self.lock()
            }
            _ => {
                state.close_batch();
                state
            }
        }
    }

    /// Closes the open batch, and submits it or wakes the submitter. While a closure runs, its
    /// thread submits the batch when the closure ends.
    pub(super) fn flush_batch(&self, state: Guard<'_>) -> Result<()> {
        let recorded = state.recorded;
        if self.notify.is_some() || state.calling.is_some() {
            return self.close_batch(state).check();
        }
        self.wait_until(state, |state| state.has_passed(recorded)).map(drop)
    }

    /// Waits while the queue is full or draining. A closure doesn't wait, since the queue is
    /// waiting for it.
    pub(super) fn wait_for_capacity(&self) -> Result<Guard<'_>> {
        /// How many batches may wait to be submitted.
        const BATCHES: usize = 8;
        let has_room = |state: &State| {
            let full = state.pending.len() >= BATCHES * state.options.batch_commands;
            !(full || state.draining > 0) || state.is_in_closure()
        };
        self.wait_until(self.lock(), has_room)
    }

    /// Submits the closed batches, and runs the closures in them if this thread may.
    fn advance<'a>(&'a self, mut state: Guard<'a>, ready: impl Fn(&State) -> bool) -> Guard<'a> {
        loop {
            state.submit_due();
            if !state.call_is_next() || !state.may_run_closure(&ready) {
                return state;
            }
            state = self.run_closure(state);
        }
    }

    /// Drives the queue and polls the device until `ready` holds, releasing the lock between polls.
    /// While it waits, it clears the secrets that finished uploads left in staging blocks.
    pub(super) fn wait_until<'a>(
        &'a self,
        mut state: Guard<'a>,
        ready: impl Fn(&State) -> bool,
    ) -> Result<Guard<'a>> {
        if !ready(&state) || state.broken.is_some() {
            state = self.advance(self.close_batch(state), &ready);
        }
        state.check()?;
        if ready(&state) {
            return Ok(state);
        }
        if state.is_in_closure() {
            return Err(Error::WaitInClosure);
        }
        state.statistics.blocked_calls += 1;
        state.statistics.blocked_now += 1;
        let mut watchdog = Watchdog::new(state.progress());
        let outcome = loop {
            // A failed poll breaks the queue, and `advance` then skips the pending commands.
            let _ = state.poll();
            state = self.advance(state, &ready);
            if state.broken.is_some() || ready(&state) {
                break state.check();
            }
            if let Err(error) = state.check_progress(&mut watchdog, None) {
                break Err(error);
            }
            if !self.clear_one_secret(state) {
                watchdog.pause();
            }
            state = self.lock();
        };
        state.statistics.blocked_now -= 1;
        outcome.map(|()| state)
    }

    /// Unlocks, and clears the secret in one idle staging block. Returns whether there was one.
    fn clear_one_secret(&self, mut state: Guard<'_>) -> bool {
        let State { staging, streams, .. } = &mut *state;
        let is_over = |copy: &CommandStatus| copy.is_over(|fence| streams.is_finished(fence));
        let used = staging.take_secret(|_, copy| copy.is_none_or(is_over));
        drop(state);
        let Some((mut pinned, _)) = used else { return false };
        // SAFETY: its last copy has finished.
        unsafe { pinned.clear_secret() };
        self.lock().staging.put_back(pinned, None);
        true
    }

    pub(super) fn wait_for(&self, status: &CommandStatus) -> Result<()> {
        self.wait_until(self.lock(), |state| state.is_over(status)).map(drop)
    }

    /// Waits until everything recorded so far has left the queue.
    pub(super) fn submit_all(&self) -> Result<Guard<'_>> {
        let state = self.lock();
        let recorded = state.recorded;
        self.wait_until(state, |state| state.has_passed(recorded))
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        let state = self.submit_all()?;
        let tails = state.streams.tails();
        drop(self.wait_until(state, |state| {
            tails.iter().all(|&tail| state.streams.is_finished(tail))
        })?);
        while self.clear_one_secret(self.lock()) {}
        Ok(())
    }

    /// Waits until nothing is pending or in flight, and returns with the lock held. Recording is
    /// blocked meanwhile, or busy threads could keep the queue from ever emptying.
    pub(crate) fn drain(&self) -> Result<Guard<'_>> {
        self.lock().draining += 1;
        let mut emptied = self.submit_all();
        while emptied.as_ref().is_ok_and(|state| !state.has_passed(state.recorded)) {
            drop(emptied);
            emptied = self.submit_all();
        }
        let mut state = emptied.inspect_err(|_| self.lock().draining -= 1)?;
        state.draining -= 1;
        state.await_idle(None).map(|()| state)
    }
}
