//! Everything that a queue's lock guards.

#![allow(unsafe_code)]

use super::{
    Ticket,
    command::Command,
    hazards::Hazards,
    streams::{Streams, UPLOAD_STREAM},
};
use crate::{
    Error, Result,
    memory::{Pool, Staging},
};

pub(crate) struct State {
    pub(crate) streams: Streams,
    pub(crate) hazards: Hazards,
    pub(crate) pool: Pool,
    pub(crate) staging: Staging,
    /// Commands recorded and not yet submitted.
    pub(crate) batch: Vec<Command>,
    /// Why the queue has lost track of its device. From then on nothing is submitted, and nothing
    /// that the device might still touch is freed.
    pub(crate) broken: Option<Error>,
}

impl State {
    pub(crate) fn check(&self) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn give_up(&mut self, error: impl Into<Error>) -> Error {
        self.broken.get_or_insert(error.into()).clone()
    }

    /// Submits the batch. A command's failure stays with what it would have written.
    pub(crate) fn flush(&mut self) {
        self.submit_batch();
        let _ = self.end_flight();
    }

    /// Submits the batch, then this command.
    pub(crate) fn submit_now(&mut self, command: &Command) -> Result<Ticket> {
        self.submit_batch();
        let ticket = self.submit(command);
        self.end_flight().and(ticket)
    }

    fn submit_batch(&mut self) {
        for command in std::mem::take(&mut self.batch) {
            let _ = self.submit(&command);
        }
    }

    fn end_flight(&mut self) -> Result<()> {
        self.check()?;
        self.streams.end_flight().map_err(|error| self.give_up(error))
    }

    fn submit(&mut self, command: &Command) -> Result<Ticket> {
        let outcome = self.try_submit(command);
        if let Err(error) = &outcome {
            self.hazards.fail(&command.accesses, error);
        }
        outcome
    }

    fn try_submit(&mut self, command: &Command) -> Result<Ticket> {
        self.check()?;
        if let Some(earlier) = self.hazards.failure(&command.accesses) {
            return Err(earlier);
        }
        let after = self.hazards.conflicts(&command.accesses);
        // SAFETY: `after` is every conflict. A device block is freed only once its history has
        // finished, and a staging block is parked with the ticket that this returns.
        match unsafe { self.streams.submit(command, &after) } {
            Ok(Ok(ticket)) => {
                self.hazards.note(&command.accesses, ticket, |old| self.streams.is_finished(old));
                Ok(ticket)
            }
            Ok(Err(cause)) if !command.error(cause.clone()).is_poisoned() => {
                Err(command.error(cause))
            }
            Ok(Err(cause)) | Err(cause) => Err(self.give_up(command.error(cause))),
        }
    }

    pub(crate) fn poll_uploads(&mut self) -> Result<()> {
        self.check()?;
        self.streams.poll_stream(UPLOAD_STREAM).map_err(|error| self.give_up(error))
    }

    pub(crate) fn poll(&mut self) -> Result<()> {
        self.check()?;
        self.streams.poll().map_err(|error| self.give_up(error))
    }
}
