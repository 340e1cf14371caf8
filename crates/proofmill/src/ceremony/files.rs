//! Streaming a ceremony's arrays, and the threads that hash and write them meanwhile.

use std::{
    ops::Range,
    path::Path,
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
};

use proofmill_formats::{
    ceremony::{ArrayOut, Draft, PointArray},
    output::{Output, Outputs, Role},
};
use proofmill_runtime::Error as RuntimeError;

use super::{Receipt, arithmetic::on_group};
use crate::{
    Engine, Error, Job, Result, Source,
    curve::{Curve, Member},
};

/// The most points that are read at once. That fills a GPU, and a few such chunks fit a gibibyte.
const MAX_CHUNK_LEN: usize = 1 << 19;

/// An array has several chunks, so that its reading, arithmetic and writing overlap.
pub(super) fn chunk_len(array_len: usize) -> usize {
    (array_len / 4).next_power_of_two().clamp(8, MAX_CHUNK_LEN)
}

pub(super) fn cut(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Each chunk of an array, with its range there.
pub(super) fn chunks<'s>(
    array: &PointArray<'s>,
) -> impl Iterator<Item = (Range<usize>, PointArray<'s>)> {
    cut(array.len(), chunk_len(array.len())).map(|range| (range.clone(), array.part(range)))
}

/// Runs `first` on a thread of its own, beside `second`. If both fail, the error is the second's.
pub(super) fn both<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let first = thread::Builder::new()
            .spawn_scoped(scope, first)
            .map_err(|error| RuntimeError::Thread(error.to_string()))?;
        let second = second();
        let first = first.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        second.and_then(|second| Ok((first?, second)))
    })
}

/// Hands an item to another thread, and waits if that is two behind.
pub(super) type Feed<'a, I> = &'a dyn Fn(I) -> Result<()>;

/// Runs `produce`, while another thread consumes what it feeds, in order.
pub(super) fn feeding<I: Send, T>(
    consume: impl FnMut(I) -> Result<()> + Send,
    produce: impl FnOnce(Feed<'_, I>) -> Result<T>,
) -> Result<T> {
    let (sender, receiver) = mpsc::sync_channel(2);
    // Feeding fails only once the consumer has, and its error is then the one that counts.
    let produce = move || Ok(produce(&|item| sender.send(item).map_err(|_| Error::Cancelled)));
    both(move || receiver.into_iter().try_for_each(consume), produce)?.1
}

/// Reports how much of a stage's work is done, and stops the job if it has been cancelled.
pub(super) struct Meter<'a> {
    job: &'a Job,
    stage: &'static str,
    total: f64,
    done: AtomicUsize,
}

impl<'a> Meter<'a> {
    pub(super) fn new(job: &'a Job, stage: &'static str, total: usize) -> Self {
        job.report(stage, 0.0);
        Self { job, stage, total: total.max(1) as f64, done: AtomicUsize::new(0) }
    }

    /// A meter of points.
    pub(super) fn of<'s: 'b, 'b>(
        job: &'a Job,
        stage: &'static str,
        arrays: impl IntoIterator<Item = &'b PointArray<'s>>,
    ) -> Self {
        Self::new(job, stage, arrays.into_iter().map(PointArray::len).sum())
    }

    pub(super) fn add(&self, work: usize) -> Result<()> {
        let done = self.done.fetch_add(work, Relaxed) + work;
        self.job.report(self.stage, (done as f64 / self.total).min(1.0));
        Ok(self.job.cancellation.check()?)
    }
}

/// Writes arrays in another encoding. Their points are checked for the curve.
pub(super) fn reencode<'s: 'b, 'b, E: Curve>(
    job: &Job,
    draft: &Draft<'_>,
    pairs: impl Iterator<Item = (&'b PointArray<'s>, &'b ArrayOut)> + Clone,
) -> Result<()> {
    fn piece<G: Member>(
        chunk: &PointArray,
        to: &ArrayOut,
        first: usize,
    ) -> Result<proofmill_formats::ceremony::Piece> {
        Ok(to.piece(first, &chunk.read::<G>()?)?)
    }
    let meter = Meter::of(job, "writing the points", pairs.clone().map(|(from, _)| from));
    feeding(
        |piece| Ok(draft.write(piece)?),
        |write| {
            for (from, to) in pairs {
                for (range, chunk) in chunks(from) {
                    write(on_group!(E, chunk, piece(&chunk, to, range.start))?)?;
                    meter.add(range.len())?;
                }
            }
            Ok(())
        },
    )
}

/// Checks that the outputs can be written, has `produce` fill their drafts, and puts them in place.
pub(super) fn write_all(
    engine: &Engine,
    inputs: &[&Source<'_>],
    (paths, role): (&[&Path], Role),
    produce: impl FnOnce(&[Draft<'_>]) -> Result<Receipt>,
) -> Result<Receipt> {
    let (outputs, cancellation) = (
        Vec::from_iter(paths.iter().map(|&path| Output { path, role })),
        &engine.job().cancellation,
    );
    let names = Vec::from_iter(inputs.iter().map(|input| Path::new(input.name())));
    let outputs = Outputs::prepare(&outputs, &names, engine.options().force)?;
    let (receipt, set_aside) = outputs.write_drafts(&|| cancellation.is_cancelled(), |drafts| {
        let receipt = produce(drafts);
        cancellation.check()?;
        inputs.iter().try_for_each(|input| input.require_unchanged())?;
        receipt
    })?;
    let set_aside = Vec::from_iter(set_aside.into_iter().map(|[output, aside]| {
        tracing::warn!(
            "the old {} may hold a contribution that the new one lacks, so it is kept as {}",
            output.display(),
            aside.display()
        );
        aside
    }));
    Ok(Receipt { files: paths.iter().map(Into::into).collect(), set_aside, ..receipt })
}

/// [`write_all`] for one output.
pub(super) fn write(
    engine: &Engine,
    inputs: &[&Source<'_>],
    (path, role): (&Path, Role),
    produce: impl FnOnce(&Draft<'_>) -> Result<Receipt>,
) -> Result<Receipt> {
    write_all(engine, inputs, (&[path], role), |drafts| produce(&drafts[0]))
}
