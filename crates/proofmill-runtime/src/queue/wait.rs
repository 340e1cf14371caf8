//! Waiting for the device. Every wait polls, so that it can have a deadline.

use std::{
    sync::MutexGuard,
    thread,
    time::{Duration, Instant},
};

use super::{Shared, Ticket, state::State};
use crate::{Error, Result};

/// A wait first yields, since a sleep overshoots by more than a short kernel takes.
const YIELD_FOR: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(20);

/// When a waiter last saw a command finish.
struct Watch {
    finished: u64,
    since: Instant,
}

impl Watch {
    fn new(state: &State) -> Self {
        Self { finished: state.streams.total_finished(), since: Instant::now() }
    }

    fn check(&mut self, shared: &Shared, state: &mut State) -> Result<()> {
        if state.streams.total_finished() != self.finished {
            *self = Self::new(state);
        } else if self.since.elapsed() > shared.hang_deadline {
            let hung = Error::Hung(shared.hang_deadline);
            shared.device.poison(&hung.to_string());
            return Err(state.give_up(hung));
        }
        Ok(())
    }

    fn pause(&self) {
        if self.since.elapsed() < YIELD_FOR { thread::yield_now() } else { thread::sleep(NAP) }
    }
}

impl Shared {
    pub(super) fn synchronize(&self) -> Result<()> {
        let mut state = self.lock();
        state.flush();
        let tails = state.streams.tails();
        drop(state);
        self.wait_for(&tails)
    }

    pub(super) fn wait_for(&self, tickets: &[Ticket]) -> Result<()> {
        self.wait_until(|state| tickets.iter().all(|&ticket| state.streams.is_finished(ticket)))
            .map(drop)
    }

    /// Polls the device until `ready` holds, letting go of the lock between polls. A thread that
    /// has to wait spends the time clearing the secrets that finished uploads left behind.
    pub(super) fn wait_until(
        &self,
        ready: impl Fn(&State) -> bool,
    ) -> Result<MutexGuard<'_, State>> {
        let mut state = self.lock();
        state.check()?;
        if ready(&state) {
            return Ok(state);
        }
        let mut watch = Watch::new(&state);
        loop {
            state.poll()?;
            if ready(&state) {
                return Ok(state);
            }
            watch.check(self, &mut state)?;
            let State { staging, streams, .. } = &mut *state;
            let used =
                staging.take_secret(|_, copy| copy.is_none_or(|copy| streams.is_finished(copy)));
            drop(state);
            if let Some((mut pinned, _)) = used {
                // SAFETY: its last copy has finished.
                unsafe { pinned.scrub() };
                self.lock().staging.park(pinned, None);
            } else {
                watch.pause();
            }
            state = self.lock();
        }
    }

    /// Waits until the device is idle. It keeps the lock, or busy threads could put that off for ever.
    pub(super) fn drain<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
    ) -> Result<MutexGuard<'a, State>> {
        state.flush();
        let mut watch = Watch::new(&state);
        loop {
            state.poll()?;
            if state.streams.in_flight() == 0 {
                return Ok(state);
            }
            watch.check(self, &mut state)?;
            watch.pause();
        }
    }
}
