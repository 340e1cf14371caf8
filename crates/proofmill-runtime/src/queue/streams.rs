//! The device's streams, and the commands in flight on each.

#![allow(unsafe_code)]

use std::{collections::VecDeque, sync::Arc};

use proofmill_driver::{Device, Event, Result, Stream};

use super::command::{Action, Command};
use crate::{Profiling, Span, Timeline};

/// Uploads have a stream to themselves, so that they never queue behind a kernel.
const UPLOAD_STREAM: usize = 0;
/// With more than the driver's eight hardware queues, streams would wait for each other anyway.
const STREAMS: usize = 7;

/// Names a submitted command: the `number`th of its stream, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) stream: usize,
    number: u64,
}

struct Flight {
    done: Event,
    /// When profiling: the event before the command, its label and its subject.
    timing: Option<(Event, &'static str, Arc<str>)>,
}

struct Lane {
    stream: Stream,
    finished: u64,
    flights: VecDeque<Flight>,
    /// The last command of each other stream that this one has waited for.
    follows: [u64; STREAMS],
    /// How many commands the queue had submitted when this stream last took one.
    last_used: u64,
}

impl Lane {
    fn submitted(&self) -> u64 {
        self.finished + self.flights.len() as u64
    }
}

pub(crate) struct Streams {
    device: Arc<dyn Device>,
    lanes: Vec<Lane>,
    submitted: u64,
    /// Events that are free to record again: plain ones, then timed ones.
    spare_events: [Vec<Event>; 2],
    profiling: Profiling,
    origin: Event,
    timeline: Timeline,
}

impl Streams {
    pub(crate) fn new(device: Arc<dyn Device>) -> Result<Self> {
        let lane = |_| {
            let stream = device.create_stream()?;
            Ok(Lane {
                stream,
                finished: 0,
                flights: VecDeque::new(),
                follows: [0; STREAMS],
                last_used: 0,
            })
        };
        Ok(Self {
            lanes: (0..STREAMS).map(lane).collect::<Result<_>>()?,
            submitted: 0,
            spare_events: Default::default(),
            profiling: Profiling::Off,
            origin: device.create_event(true)?,
            timeline: Timeline::default(),
            device,
        })
    }

    /// Whether the command was seen to finish. It asks nothing of the driver.
    pub(crate) fn is_finished(&self, ticket: Ticket) -> bool {
        ticket.number <= self.lanes[ticket.stream].finished
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.lanes.iter().map(|lane| lane.flights.len()).sum()
    }

    pub(crate) fn total_finished(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.finished).sum()
    }

    /// The last command of every stream.
    pub(crate) fn tails(&self) -> Vec<Ticket> {
        self.lanes
            .iter()
            .enumerate()
            .map(|(stream, lane)| Ticket { stream, number: lane.submitted() })
            .collect()
    }

    /// A command that continues a stream's last one stays there, which needs no event. Any other
    /// starts on the stream that has been left alone longest, where it is least likely to wait.
    fn choose(&self, command: &Command, after: &[Ticket]) -> usize {
        if matches!(command.action, Action::Upload { .. }) {
            return UPLOAD_STREAM;
        }
        if self.profiling == Profiling::Serial {
            return UPLOAD_STREAM + 1;
        }
        let last_used = |&stream: &usize| self.lanes[stream].last_used;
        let continued = after
            .iter()
            .filter(|t| t.stream != UPLOAD_STREAM && t.number == self.lanes[t.stream].submitted())
            .map(|t| t.stream)
            .max_by_key(last_used);
        continued
            .or_else(|| (UPLOAD_STREAM + 1..STREAMS).min_by_key(last_used))
            .expect("there are compute streams")
    }

    fn event(&mut self, timed: bool) -> Result<Event> {
        self.spare_events[usize::from(timed)]
            .pop()
            .map_or_else(|| self.device.create_event(timed), Ok)
    }

    /// Submits a command to run after these others.
    ///
    /// An inner error means that the command was not submitted. An outer one means that it was,
    /// but its end can't be observed, so no later command can be ordered after it.
    ///
    /// # Safety
    /// `after` has every unfinished command that conflicts with this one, and the command's blocks
    /// are kept until its ticket has finished.
    pub(crate) unsafe fn submit(
        &mut self,
        command: &Command,
        after: &[Ticket],
    ) -> Result<Result<Ticket>> {
        let index = self.choose(command, after);
        let stream = self.lanes[index].stream;
        let issued = self.prepare(index, command, after).and_then(|flight| {
            // SAFETY: `prepare` made the stream wait for `after`; the caller promises the rest.
            unsafe { command.issue(&*self.device, stream) }?;
            Ok(flight)
        });
        let flight = match issued {
            Ok(flight) => flight,
            Err(error) => return Ok(Err(error)),
        };
        self.device.record(stream, flight.done)?;
        self.submitted += 1;
        let lane = &mut self.lanes[index];
        lane.flights.push_back(flight);
        lane.last_used = self.submitted;
        Ok(Ok(Ticket { stream: index, number: lane.submitted() }))
    }

    fn prepare(&mut self, index: usize, command: &Command, after: &[Ticket]) -> Result<Flight> {
        let stream = self.lanes[index].stream;
        for other in (0..STREAMS).filter(|&other| other != index) {
            let last =
                after.iter().filter(|t| t.stream == other).map(|t| t.number).max().unwrap_or(0);
            let source = &self.lanes[other];
            if last > source.finished.max(self.lanes[index].follows[other]) {
                self.device
                    .wait(stream, source.flights[(last - source.finished - 1) as usize].done)?;
                self.lanes[index].follows[other] = last;
            }
        }
        if self.profiling == Profiling::Off {
            return Ok(Flight { done: self.event(false)?, timing: None });
        }
        let (start, done) = (self.event(true)?, self.event(true)?);
        self.device.record(stream, start)?;
        Ok(Flight { done, timing: Some((start, command.label, command.subject.clone())) })
    }

    /// Takes note of the commands that have finished.
    pub(crate) fn poll(&mut self) -> Result<()> {
        (0..STREAMS).try_for_each(|index| self.poll_stream(index))
    }

    fn poll_stream(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        while let Some(flight) = lane.flights.front() {
            if !self.device.is_done(flight.done)? {
                break;
            }
            let Flight { done, timing } = lane.flights.pop_front().expect("it has a front");
            lane.finished += 1;
            self.spare_events[usize::from(timing.is_some())].push(done);
            if let Some((started, label, subject)) = timing {
                self.spare_events[1].push(started);
                let start = self.device.elapsed(self.origin, started)?;
                let duration = self.device.elapsed(started, done)?;
                self.timeline.spans.push(Span { label, subject, stream: index, start, duration });
            }
        }
        Ok(())
    }

    /// Ends the timeline, and starts another from now. Every stream must be idle.
    pub(crate) fn restart_timeline(&mut self, profiling: Profiling) -> Result<Timeline> {
        self.profiling = profiling;
        self.device.record(self.lanes[UPLOAD_STREAM].stream, self.origin)?;
        for lane in &self.lanes {
            self.device.wait(lane.stream, self.origin)?;
        }
        Ok(std::mem::take(&mut self.timeline))
    }
}
