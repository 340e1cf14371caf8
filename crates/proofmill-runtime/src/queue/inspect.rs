//! A queue's errors, pending commands and counters.

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, Sender},
    },
};

use super::Queue;
use crate::Error;

/// Bounds the memory of a program that never collects its errors.
const MAX_KEPT_ERRORS: usize = 1024;

/// What a queue has done since it was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// How many batches there have been of each size.
    pub batch_sizes: BTreeMap<usize, u64>,
    /// How many calls have blocked, waiting for a result or for room in the queue.
    pub blocked_calls: u64,
    /// How many calls are blocked now.
    pub blocked_now: usize,
    /// How many graphs have been built.
    pub graphs: u64,
    /// How many launches have been submitted as part of a graph.
    pub replayed_launches: u64,
}

/// A channel of a queue's failures.
#[derive(Debug)]
pub struct Subscription {
    receiver: Receiver<Error>,
    /// Lets the queue forget dropped subscriptions. A sender notices those only when it sends, and
    /// there may never be an error to send.
    _alive: Arc<()>,
}

impl Deref for Subscription {
    type Target = Receiver<Error>;

    fn deref(&self) -> &Receiver<Error> {
        &self.receiver
    }
}

/// The failures of commands, leaving out those that were only skipped.
#[derive(Default)]
pub(crate) struct Errors {
    kept: Vec<Error>,
    subscribers: Vec<(Sender<Error>, Weak<()>)>,
}

impl Errors {
    pub(crate) fn report(&mut self, error: &Error) {
        self.subscribers.retain(|(subscriber, _)| subscriber.send(error.clone()).is_ok());
        if self.kept.len() < MAX_KEPT_ERRORS {
            self.kept.push(error.clone());
        }
    }
}

impl Queue {
    /// The first failure since errors were last taken. Only submitted commands can have failed.
    pub fn first_error(&self) -> Option<Error> {
        self.0.lock().errors.kept.first().cloned()
    }

    /// The failures since the last call, in order, up to 1024 of them.
    pub fn take_errors(&self) -> Vec<Error> {
        std::mem::take(&mut self.0.lock().errors.kept)
    }

    /// A channel that gets every later failure.
    pub fn subscribe(&self) -> Subscription {
        let (sender, receiver) = mpsc::channel();
        let (alive, subscribers) = (Arc::new(()), &mut self.0.lock().errors.subscribers);
        subscribers.retain(|(_, alive)| alive.strong_count() > 0);
        subscribers.push((sender, Arc::downgrade(&alive)));
        Subscription { receiver, _alive: alive }
    }

    /// The commands not yet submitted, in order: each one's label, and the name of what it writes.
    pub fn pending(&self) -> Vec<String> {
        self.0.lock().pending.iter().map(|(command, _)| command.name()).collect()
    }

    /// The queue's counters.
    pub fn statistics(&self) -> Statistics {
        self.0.lock().statistics.clone()
    }
}
