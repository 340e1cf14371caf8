//! Adding the Lagrange forms that setup needs.

use std::path::Path;

use proofmill_compute::Error as ComputeError;
use proofmill_formats::{
    ceremony::{
        Draft, Encoding,
        ptau::{Ptau, Size, Writer},
    },
    output::Role,
};
use proofmill_host::size::show;

use crate::{
    Engine, Result, Source,
    ceremony::{
        Receipt,
        arithmetic::{Arithmetic, Load, on_group},
        files::{Meter, both, chunk_len, write},
        lagrange::{Level, write_levels},
    },
    curve::{Curve, with_curve},
    engine::Place,
};

/// The CPU doesn't mention a level that is smaller than this.
const NOTABLE_BYTES: usize = 1 << 30;

/// Prepares a file for phase 2.
///
/// It transforms a level of 2^(power + 1) points of G1 at a time. If no GPU holds that, the host's memory
/// must, and a [`tracing`] event first says how much that takes.
pub fn prepare(engine: &Engine, old: Source<'_>, new: impl AsRef<Path>) -> Result<Receipt> {
    rewrite(engine, old, new.as_ref(), false)
}

/// Adds the top level that a file lacks if an early snarkjs prepared it. Like snarkjs, it adds another copy
/// to a file that has one.
pub fn convert(engine: &Engine, old: Source<'_>, new: impl AsRef<Path>) -> Result<Receipt> {
    rewrite(engine, old, new.as_ref(), true)
}

fn rewrite(engine: &Engine, old: Source<'_>, new: &Path, only_top: bool) -> Result<Receipt> {
    let file = Ptau::open(old)?;
    write(
        engine,
        &[file.source()],
        (new, Role::Ptau),
        |draft| with_curve!(file.size().curve, E => add_levels::<E>(engine, &file, only_top, draft)),
    )
}

fn add_levels<E: Curve>(
    engine: &Engine,
    file: &Ptau<'_>,
    only_top: bool,
    draft: &Draft<'_>,
) -> Result<Receipt> {
    let (size, powers, kept) =
        (file.size(), file.powers()?, only_top.then(|| file.lagrange()).transpose()?);
    let (mut writer, arrays) = Writer::new(draft, size, true)?;
    writer.records(&file.records::<E>()?)?;
    let rooms = writer.lagrange(kept.as_ref().map_or(0, |(_, tops)| *tops) + 1)?;
    let levels = match &kept {
        Some(([first, ..], _)) => vec![Level::at(first.len(), size.power + 1)?],
        None => [1, 0, 0, 0]
            .into_iter()
            .map(|tops| Level::all(size.power, tops))
            .collect::<Result<_>>()?,
    };
    let copy = || {
        let old_levels = kept.iter().flat_map(|(levels, _)| levels).zip(&rooms);
        powers
            .iter()
            .zip(&arrays)
            .chain(old_levels)
            .try_for_each(|(from, to)| Ok(draft.copy(from, to)?))
    };
    let work = levels.iter().flatten().map(Level::work).sum();
    // The top level of G1 is as large as G2's largest.
    let load = Load::new::<E>(true, 2 * chunk_len(powers[0].len()), 2 * work)
        .with(|needs| needs.points::<E::G1Config>(2 << size.power));
    let compute = |arithmetic: &Arithmetic<'_>| {
        announce(arithmetic, size)?;
        let meter = Meter::new(arithmetic.job, "transforming the points", work);
        let mut each = powers.iter().zip(&rooms).zip(&levels);
        each.try_for_each(|(arrays, levels)| {
            on_group!(E, arrays.0, write_levels(arithmetic, draft, arrays, levels, &meter))
        })
    };
    let ((), ((), device)) = both(copy, || load.run(engine, compute))?;
    Ok(Receipt::on(device))
}

/// Says how much of the host's memory a level may take, and refuses at once if it isn't there.
fn announce(arithmetic: &Arithmetic<'_>, size: Size) -> Result<()> {
    let bytes = size.point_bytes(Encoding::Montgomery)[0] << (size.power + 1);
    let is_notable = match arithmetic.place {
        Place::Gpu(gpu, _) => gpu.is_tight(),
        Place::Cpu(_) => bytes >= NOTABLE_BYTES,
    };
    if is_notable {
        tracing::info!(
            "no GPU holds a whole level, so this needs up to {} of host memory for one",
            show(bytes as u64)
        );
        if proofmill_host::available_bytes().is_some_and(|available| available < bytes) {
            return Err(
                ComputeError::OutOfHostMemory { name: "a level of points".into(), bytes }.into()
            );
        }
    }
    Ok(())
}
