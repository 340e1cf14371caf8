//! Timing a workload, whole and by phase.

use std::time::{Duration, Instant};

use proofmill::{
    Device, Engine, Error,
    instrument::{Place, profiling},
};
use proofmill_runtime::Profiling;

type Result<T, E = Error> = std::result::Result<T, E>;

/// What a benchmark measured.
#[derive(Clone, Debug)]
pub struct Timing {
    /// What ran it.
    pub device: Device,
    /// The median of the timed runs, by the host's clock.
    pub median: Duration,
    /// The time in each phase, from one more run in which kernels don't overlap. Uploads still do.
    pub phases: Vec<(String, Duration)>,
    /// The bytes of GPU memory that the runs had taken from the driver, on all GPUs together.
    pub gpu_memory: Option<usize>,
}

/// The median time of `runs` runs, after two that aren't timed: the first fills the memory pool,
/// and the second builds graphs. With no `runs`, it is the time of one. `run` must wait for its work.
pub fn median_of<E>(runs: usize, mut run: impl FnMut() -> Result<(), E>) -> Result<Duration, E> {
    (0..if runs == 0 { 0 } else { 2 }).try_for_each(|_| run())?;
    let timed = |_| {
        let started = Instant::now();
        run().map(|()| started.elapsed())
    };
    let mut times = (0..runs.max(1)).map(timed).collect::<Result<Vec<_>, E>>()?;
    times.sort();
    Ok(times[times.len() / 2])
}

/// Evaluates an expression with `$backend` standing for a [`Place`]'s back end.
macro_rules! on_backend {
    ($place:expr, $backend:ident => $body:expr) => {
        match $place {
            proofmill::instrument::Place::Cpu($backend) => $body,
            proofmill::instrument::Place::Gpu($backend, _) => $body,
        }
    };
}
pub(super) use on_backend;

/// The name of a phase that no timed run has: uploading bases, and building their tables.
pub(super) const PREPARATION: &str = "preparing, before";

/// Waits for all that has been recorded, and says how long it is since `started`.
pub(super) fn settled(place: &Place, started: Instant) -> Result<Duration> {
    if let Place::Gpu(gpu, _) = place {
        gpu.memory().synchronize()?;
    }
    Ok(started.elapsed())
}

pub(super) fn check(place: &Place, right: bool) -> Result<()> {
    if right { Ok(()) } else { Err(Error::WrongResult(place.device().to_string())) }
}

/// Times a workload. If the engine traces, its timeline is left with one ordinary run.
pub(super) fn measure(
    engine: &Engine,
    place: &Place,
    runs: usize,
    mut run: impl FnMut() -> Result<()>,
) -> Result<Timing> {
    let Place::Gpu(gpu, _) = place else {
        return Ok(Timing {
            device: place.device(),
            median: median_of(runs, run)?,
            phases: Vec::new(),
            gpu_memory: None,
        });
    };
    let queues = gpu.memory().queues();
    let profile =
        |mode| queues.iter().map(|queue| Ok(queue.profile(mode)?)).collect::<Result<Vec<_>>>();
    profile(Profiling::Off)?;
    let median = median_of(runs, &mut run)?;

    profile(Profiling::Serial)?;
    run()?;
    let timelines = profile(profiling(engine))?;
    let mut spans: Vec<_> = timelines.into_iter().flat_map(|timeline| timeline.spans).collect();
    spans.sort_by_key(|span| span.start);
    let mut phases: Vec<(String, Duration)> = Vec::new();
    for span in spans {
        let name = match span.label {
            "accumulate" => format!("accumulate {}", span.subject),
            "fill" | "clear" => "clear".into(),
            label => label.into(),
        };
        match phases.iter_mut().find(|phase| phase.0 == name) {
            Some(phase) => phase.1 += span.duration,
            None => phases.push((name, span.duration)),
        }
    }
    if profiling(engine) != Profiling::Off {
        run()?;
    }
    Ok(Timing {
        device: place.device(),
        median,
        phases,
        gpu_memory: Some(queues.iter().map(|queue| queue.memory_use().reserved).sum()),
    })
}
