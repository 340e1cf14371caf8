//! The device's streams, and the commands in flight on each.

#![allow(unsafe_code)]

use std::{
    collections::VecDeque,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use proofmill_driver::{Device, Event, Result, Stream};

use super::command::{Action, Command};
use crate::{Profiling, Span, Timeline};

/// Uploads have a stream to themselves, so that they never queue behind a kernel.
pub(super) const UPLOAD_STREAM: usize = 0;
/// With more than the driver's eight hardware queues, streams would wait for each other anyway.
const STREAMS: usize = 7;

/// Progress is seen a flight at a time, so a flight takes no more once it has this many commands.
const FLIGHT_COMMANDS: usize = 32;

/// Names the flight of a submitted command: the `number`th of its stream, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) stream: usize,
    number: u64,
}

/// Consecutive commands of one batch on one stream. They share an event, since recording one costs
/// as much as a launch.
struct Flight {
    done: Event,
    commands: usize,
    /// When profiling: the event before the command, its label and its subject.
    timing: Option<(Event, &'static str, Arc<str>)>,
}

struct Lane {
    stream: Stream,
    finished: u64,
    flights: VecDeque<Flight>,
    /// The last flight of each other stream that this one has waited for.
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
    /// The stream whose last flight may still take commands, and so has no event recorded yet.
    boarding: Option<usize>,
    submitted: u64,
    /// Events that are free to record again: plain ones, then timed ones.
    spare_events: [Vec<Event>; 2],
    profiling: Profiling,
    origin: Event,
    started: Instant,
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
            boarding: None,
            submitted: 0,
            spare_events: Default::default(),
            profiling: Profiling::Off,
            origin: device.create_event(true)?,
            started: Instant::now(),
            timeline: Timeline::default(),
            device,
        })
    }

    /// Whether the command was seen to finish. It asks nothing of the driver.
    pub(crate) fn is_finished(&self, ticket: Ticket) -> bool {
        ticket.number <= self.lanes[ticket.stream].finished
    }

    /// The number of commands not yet seen to finish.
    pub(crate) fn in_flight(&self) -> usize {
        self.lanes.iter().flat_map(|lane| &lane.flights).map(|flight| flight.commands).sum()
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

    /// Submits a command to run after these others. [`end_flight`](Self::end_flight) must follow
    /// before anything is polled.
    ///
    /// The inner error is the command's own. An outer one means that order has been lost, so that
    /// nothing more can be submitted.
    ///
    /// # Safety
    /// `after` has every unfinished command that conflicts with this one, and the command's blocks
    /// are kept until its ticket has finished.
    pub(crate) unsafe fn submit(
        &mut self,
        command: &Command,
        after: &[Ticket],
    ) -> Result<(Ticket, Result<()>)> {
        let index = self.choose(command, after);
        let full = self.lanes[index]
            .flights
            .back()
            .is_some_and(|flight| flight.commands >= FLIGHT_COMMANDS);
        if self.boarding != Some(index) || full || self.is_profiling() {
            self.end_flight()?;
        }
        self.follow(index, after)?;
        let ticket = self.board(index, command)?;
        // SAFETY: the stream now waits for `after`, and the caller promises the rest.
        Ok((ticket, unsafe { command.issue(&*self.device, self.lanes[index].stream) }))
    }

    pub(crate) fn is_profiling(&self) -> bool {
        self.profiling != Profiling::Off
    }

    pub(crate) fn note_memory(&mut self, in_use: usize) {
        if self.is_profiling() {
            self.timeline.memory.push((self.started.elapsed(), in_use));
        }
    }

    /// Makes a stream wait for those of these commands that are on others.
    fn follow(&mut self, index: usize, after: &[Ticket]) -> Result<()> {
        for other in (0..STREAMS).filter(|&other| other != index) {
            let last =
                after.iter().filter(|t| t.stream == other).map(|t| t.number).max().unwrap_or(0);
            let source = &self.lanes[other];
            if last > source.finished.max(self.lanes[index].follows[other]) {
                let flight = &source.flights[(last - source.finished - 1) as usize];
                self.device.wait(self.lanes[index].stream, flight.done)?;
                self.lanes[index].follows[other] = last;
            }
        }
        Ok(())
    }

    /// Gives a command its place in the stream's open flight, starting one if need be.
    fn board(&mut self, index: usize, command: &Command) -> Result<Ticket> {
        if self.boarding.is_none() {
            let timed = self.is_profiling();
            let mut flight = Flight { done: self.event(timed)?, commands: 0, timing: None };
            if timed {
                let start = self.event(true)?;
                self.device.record(self.lanes[index].stream, start)?;
                flight.timing = Some((start, command.label, command.subject.clone()));
            }
            self.lanes[index].flights.push_back(flight);
            self.boarding = Some(index);
        }
        self.submitted += 1;
        let lane = &mut self.lanes[index];
        lane.flights.back_mut().expect("a flight is open").commands += command.weight();
        lane.last_used = self.submitted;
        Ok(Ticket { stream: index, number: lane.submitted() })
    }

    /// Records the event of the open flight, if there is one.
    pub(crate) fn end_flight(&mut self) -> Result<()> {
        let Some(index) = self.boarding.take() else { return Ok(()) };
        let lane = &self.lanes[index];
        self.device.record(lane.stream, lane.flights.back().expect("a flight is open").done)
    }

    /// Waits for every stream with a new event, trusting none of the flights, and says whether they
    /// all finished in time.
    pub(crate) fn run_dry(&mut self, limit: Duration) -> Result<bool> {
        let (event, started) = (self.event(false)?, Instant::now());
        for lane in &self.lanes {
            self.device.record(lane.stream, event)?;
            while !self.device.is_done(event)? {
                if started.elapsed() > limit {
                    return Ok(false);
                }
                thread::yield_now();
            }
        }
        Ok(true)
    }

    pub(crate) fn any(&self) -> Stream {
        self.lanes[UPLOAD_STREAM].stream
    }

    /// Takes note of the commands that have finished.
    pub(crate) fn poll(&mut self) -> Result<()> {
        (0..STREAMS).try_for_each(|index| self.poll_stream(index))
    }

    pub(crate) fn poll_stream(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        while let Some(flight) = lane.flights.front() {
            if !self.device.is_done(flight.done)? {
                break;
            }
            let Flight { done, timing, .. } = lane.flights.pop_front().expect("it has a front");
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
        (self.profiling, self.started) = (profiling, Instant::now());
        self.device.record(self.lanes[UPLOAD_STREAM].stream, self.origin)?;
        for lane in &self.lanes {
            self.device.wait(lane.stream, self.origin)?;
        }
        Ok(std::mem::take(&mut self.timeline))
    }
}
