//! The device's streams, and the commands in flight on each.

use std::{
    collections::VecDeque,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use proofmill_driver::{Device, Event, Result, Stream};

use super::{
    command::{Action, Command},
    hazards::Fence,
};
use crate::{Profiling, Span, Timeline};

/// Uploads have a stream to themselves, so that they never queue behind a kernel.
pub(super) const UPLOAD_STREAM: usize = 0;
/// With more than the driver's eight hardware queues, streams would wait for each other anyway.
const STREAMS: usize = 7;

/// Progress is seen one group at a time, so groups are kept this small.
const MAX_GROUP_COMMANDS: usize = 32;

/// Consecutive commands of one batch on one stream. They share one event, since recording an event
/// costs as much as a launch.
struct Group {
    done: Event,
    commands: usize,
    /// The length of the longest chain of unfinished commands that ends in its last, when that was submitted.
    depth: usize,
    /// When profiling: the event before the command, its label and its subject.
    timing: Option<(Event, &'static str, Arc<str>)>,
}

struct StreamState {
    stream: Stream,
    finished: u64,
    groups: VecDeque<Group>,
    /// For each other stream, the last of its groups that this stream has waited for.
    waited_for: [u64; STREAMS],
    /// How many commands the queue had submitted when this stream last took one.
    last_used: u64,
}

impl StreamState {
    fn submitted(&self) -> u64 {
        self.finished + self.groups.len() as u64
    }

    /// The depth of its group with this number, which is 0 if that has finished.
    fn depth(&self, number: u64) -> usize {
        number.checked_sub(self.finished + 1).map_or(0, |index| self.groups[index as usize].depth)
    }
}

pub(crate) struct Streams {
    device: Arc<dyn Device>,
    lanes: Vec<StreamState>,
    /// The stream whose last group can still take commands, and so has no event recorded yet.
    open_group: Option<usize>,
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
            Ok(StreamState {
                stream,
                finished: 0,
                groups: VecDeque::new(),
                waited_for: [0; STREAMS],
                last_used: 0,
            })
        };
        Ok(Self {
            lanes: (0..STREAMS).map(lane).collect::<Result<_>>()?,
            open_group: None,
            submitted: 0,
            spare_events: Default::default(),
            profiling: Profiling::Off,
            origin: device.create_event(true)?,
            started: Instant::now(),
            timeline: Timeline::default(),
            device,
        })
    }

    /// Whether the fence had been reached at the last poll. This makes no driver call.
    pub(crate) fn is_finished(&self, fence: Fence) -> bool {
        fence.number <= self.lanes[fence.stream].finished
    }

    /// The number of commands not yet seen to finish.
    pub(crate) fn in_flight(&self) -> usize {
        self.lanes.iter().flat_map(|lane| &lane.groups).map(|group| group.commands).sum()
    }

    pub(crate) fn total_finished(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.finished).sum()
    }

    /// The fence after the last command of every stream.
    pub(crate) fn tails(&self) -> Vec<Fence> {
        self.lanes
            .iter()
            .enumerate()
            .map(|(stream, lane)| Fence { stream, number: lane.submitted() })
            .collect()
    }

    /// Picks a command's stream. A command that depends on a stream's last group stays on that
    /// stream, which needs no event. Any other goes where it is least likely to wait: to the stream that is
    /// behind the fewest commands, and of several to the least recently used.
    fn choose(&self, command: &Command, after: &[Fence]) -> usize {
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
        let wait = |stream: &usize| {
            (self.lanes[*stream].depth(self.lanes[*stream].submitted()), last_used(stream))
        };
        continued
            .or_else(|| (UPLOAD_STREAM + 1..STREAMS).min_by_key(wait))
            .expect("there are compute streams")
    }

    fn event(&mut self, timed: bool) -> Result<Event> {
        self.spare_events[usize::from(timed)]
            .pop()
            .map_or_else(|| self.device.create_event(timed), Ok)
    }

    /// Submits a command to run after the fences in `after`. Call
    /// [`close_group`](Self::close_group) before polling.
    ///
    /// The inner error is the command's own. The outer error means that the order of commands is
    /// lost, so nothing more may be submitted.
    ///
    /// # Safety
    /// `after` covers every unfinished command that conflicts with this one, and the command's
    /// blocks are kept until its fence is reached.
    pub(crate) unsafe fn submit(
        &mut self,
        command: &Command,
        after: &[Fence],
    ) -> Result<(Fence, Result<()>)> {
        let index = self.choose(command, after);
        let full = self.lanes[index]
            .groups
            .back()
            .is_some_and(|group| group.commands >= MAX_GROUP_COMMANDS);
        if self.open_group != Some(index) || full || self.is_profiling() {
            self.close_group()?;
        }
        self.wait_for_fences(index, after)?;
        let fence = self.add_to_group(index, command, after)?;
        // SAFETY: the stream now waits for `after`, and the caller promises the rest.
        Ok((fence, unsafe { command.issue(&*self.device, self.lanes[index].stream) }))
    }

    pub(crate) fn is_profiling(&self) -> bool {
        self.profiling != Profiling::Off
    }

    pub(crate) fn sample_memory(&mut self, in_use: usize) {
        if self.is_profiling() {
            self.timeline.memory.push((self.started.elapsed(), in_use));
        }
    }

    /// Makes stream `index` wait for the fences in `after` that are on other streams.
    fn wait_for_fences(&mut self, index: usize, after: &[Fence]) -> Result<()> {
        for other in (0..STREAMS).filter(|&other| other != index) {
            let last =
                after.iter().filter(|t| t.stream == other).map(|t| t.number).max().unwrap_or(0);
            let source = &self.lanes[other];
            if last > source.finished.max(self.lanes[index].waited_for[other]) {
                let group = &source.groups[(last - source.finished - 1) as usize];
                self.device.wait(self.lanes[index].stream, group.done)?;
                self.lanes[index].waited_for[other] = last;
            }
        }
        Ok(())
    }

    /// Adds a command to the stream's open group, starting a group if there is none.
    fn add_to_group(&mut self, index: usize, command: &Command, after: &[Fence]) -> Result<Fence> {
        let tail = Fence { stream: index, number: self.lanes[index].submitted() };
        let depths =
            after.iter().chain([&tail]).map(|fence| self.lanes[fence.stream].depth(fence.number));
        let depth = depths.fold(0, usize::max) + command.weight();
        if self.open_group.is_none() {
            let timed = self.is_profiling();
            let mut group = Group { done: self.event(timed)?, commands: 0, depth, timing: None };
            if timed {
                let start = self.event(true)?;
                self.device.record(self.lanes[index].stream, start)?;
                group.timing = Some((start, command.label, command.subject.clone()));
            }
            self.lanes[index].groups.push_back(group);
            self.open_group = Some(index);
        }
        self.submitted += 1;
        let lane = &mut self.lanes[index];
        let group = lane.groups.back_mut().expect("a group is open");
        (group.commands, group.depth) = (group.commands + command.weight(), depth);
        lane.last_used = self.submitted;
        Ok(Fence { stream: index, number: lane.submitted() })
    }

    /// Records the event of the open group, if there is one.
    pub(crate) fn close_group(&mut self) -> Result<()> {
        let Some(index) = self.open_group.take() else { return Ok(()) };
        let lane = &self.lanes[index];
        self.device.record(lane.stream, lane.groups.back().expect("a group is open").done)
    }

    /// Waits for every stream, and returns whether all finished within `limit`. It records a new
    /// event, since a broken queue's groups can't be trusted.
    pub(crate) fn wait_idle(&mut self, limit: Duration) -> Result<bool> {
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

    /// Retires the groups that have finished.
    pub(crate) fn poll(&mut self) -> Result<()> {
        (0..STREAMS).try_for_each(|index| self.poll_stream(index))
    }

    pub(crate) fn poll_stream(&mut self, index: usize) -> Result<()> {
        let lane = &mut self.lanes[index];
        while let Some(group) = lane.groups.front() {
            if !self.device.is_done(group.done)? {
                break;
            }
            let Group { done, timing, .. } = lane.groups.pop_front().expect("it has a front");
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
