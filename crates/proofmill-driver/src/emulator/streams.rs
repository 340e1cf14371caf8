//! Deferred commands, and the seeded order in which they run.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use super::{Call, random::Random};
use crate::{Event, Result, Stream, handles::foreign_handle};

/// One recording of an event.
struct Mark {
    stream: usize,
    reached: OnceLock<Instant>,
}

enum Command<W> {
    Work(W),
    Signal(Arc<Mark>),
    Await(Arc<Mark>),
}

struct EventState {
    timed: bool,
    latest: Option<Arc<Mark>>,
}

/// How one poll picks among the streams that can run. The first two expose a missing dependency
/// however long the streams are, which a fair draw seldom would.
#[derive(Clone, Copy)]
enum Policy {
    OnlyNeeded,
    NeededLast,
    Fair,
}

/// The streams and events of one open device, holding work of type `W`.
pub(super) struct Streams<W> {
    queues: Vec<VecDeque<Command<W>>>,
    events: Vec<EventState>,
    random: Random,
}

impl<W> Streams<W> {
    pub fn new(seed: u64) -> Self {
        Self { queues: Vec::new(), events: Vec::new(), random: Random(seed) }
    }

    pub fn create_stream(&mut self) -> Stream {
        self.queues.push(VecDeque::new());
        Stream(self.queues.len() - 1)
    }

    pub fn create_event(&mut self, timed: bool) -> Event {
        self.events.push(EventState { timed, latest: None });
        Event(self.events.len() - 1)
    }

    pub fn submit(&mut self, stream: Stream, work: W) -> Result<()> {
        self.push(stream, Command::Work(work))
    }

    pub fn record(&mut self, stream: Stream, event: Event) -> Result<()> {
        self.event(event)?;
        let mark = Arc::new(Mark { stream: stream.0, reached: OnceLock::new() });
        self.push(stream, Command::Signal(mark.clone()))?;
        self.events[event.0].latest = Some(mark);
        Ok(())
    }

    pub fn wait(&mut self, stream: Stream, event: Event) -> Result<()> {
        match self.event(event)?.latest.clone() {
            Some(mark) => self.push(stream, Command::Await(mark)),
            None => Ok(()),
        }
    }

    /// Whether an event has finished. As in CUDA, one that was never recorded has.
    pub fn is_done(&self, event: Event) -> Result<bool> {
        Ok(self.event(event)?.latest.as_ref().is_none_or(|mark| mark.reached.get().is_some()))
    }

    pub fn elapsed(&self, start: Event, end: Event) -> Result<Duration> {
        let time = |event| {
            let state = self.event(event)?;
            let reached = state.latest.as_ref().and_then(|mark| mark.reached.get().copied());
            let refused = || Call::Poll.failed("only finished, timed events have a time");
            reached.filter(|_| state.timed).ok_or_else(refused)
        };
        Ok(time(end)?.saturating_duration_since(time(start)?))
    }

    /// Runs commands until `event` finishes. Sometimes it stops after one command, so that callers
    /// also see unfinished events.
    pub fn advance(&mut self, event: Event, mut run: impl FnMut(W) -> Result<()>) -> Result<()> {
        let Some(mark) = self.event(event)?.latest.clone() else { return Ok(()) };
        if mark.reached.get().is_some() {
            return Ok(());
        }
        let policy = [Policy::OnlyNeeded, Policy::NeededLast, Policy::Fair][self.random.below(3)];
        let stop_early = self.random.below(4) == 0;
        loop {
            let stream = self.choose(mark.stream, policy);
            self.step(stream, &mut run)?;
            if stop_early || mark.reached.get().is_some() {
                return Ok(());
            }
        }
    }

    /// Runs everything that is left.
    pub fn drain(&mut self, mut run: impl FnMut(W) -> Result<()>) -> Result<()> {
        while let Some(busy) = self.queues.iter().position(|queue| !queue.is_empty()) {
            let stream = self.choose(busy, Policy::Fair);
            self.step(stream, &mut run)?;
        }
        Ok(())
    }

    /// The stream to run next, for a caller that waits on `goal`, which isn't empty.
    fn choose(&mut self, goal: usize, policy: Policy) -> usize {
        // A wait is always for an earlier recording, so the chain has no cycle.
        let mut needed = goal;
        while let Some(blocker) = self.blocker(needed) {
            needed = blocker;
        }
        let allowed = |stream| match policy {
            Policy::OnlyNeeded => false,
            Policy::NeededLast => stream != needed,
            Policy::Fair => true,
        };
        let ready: Vec<usize> = (0..self.queues.len())
            .filter(|&stream| allowed(stream) && !self.queues[stream].is_empty())
            .filter(|&stream| self.blocker(stream).is_none())
            .collect();
        if ready.is_empty() { needed } else { ready[self.random.below(ready.len())] }
    }

    /// The stream that `stream` is waiting for.
    fn blocker(&self, stream: usize) -> Option<usize> {
        match self.queues[stream].front()? {
            Command::Await(mark) if mark.reached.get().is_none() => Some(mark.stream),
            _ => None,
        }
    }

    fn step(&mut self, stream: usize, run: &mut impl FnMut(W) -> Result<()>) -> Result<()> {
        match self.queues[stream].pop_front().expect("the chosen stream has a command") {
            Command::Work(work) => run(work)?,
            Command::Signal(mark) => _ = mark.reached.set(Instant::now()),
            Command::Await(_) => {}
        }
        Ok(())
    }

    fn push(&mut self, stream: Stream, command: Command<W>) -> Result<()> {
        self.queues.get_mut(stream.0).ok_or_else(foreign_handle)?.push_back(command);
        Ok(())
    }

    fn event(&self, event: Event) -> Result<&EventState> {
        self.events.get(event.0).ok_or_else(foreign_handle)
    }
}
