//! Times proofmill and sppark on the same inputs, checks both, prints a Markdown table with the floors,
//! and draws `speed.svg` in the current folder.
//!
//! The arguments are the sizes' logarithms: 16, 20, 22, 24 and 26 by default.

mod floor;
mod plot;
mod sppark;

use std::{env, error::Error, fs, process::ExitCode, time::Duration};

use proofmill::{CurveId, DeviceChoice, Engine, Protocol};
use proofmill_bench::{self as bench, Circuit, MsmCase, NttCase, Shape, median_of};
use proofmill_compute::{Group, Scalar};

use crate::sppark::{Msm, Ntt, SpparkField, SpparkGroup};

const RUNS: usize = 9;
/// G2 and whole proofs stop here.
const LARGEST_WITH_G2: u32 = 22;
const LARGEST_MSM: u32 = 24;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// One kind of work at one size. Times are in milliseconds.
struct Row {
    work: String,
    log_n: u32,
    ours: f64,
    without_table: Option<f64>,
    theirs: f64,
    floor: f64,
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let sizes = env::args()
        .skip(1)
        .map(|size| size.parse().map_err(|_| format!("{size:?} is no logarithm; try `20 22`")));
    let sizes: Vec<u32> = sizes.collect::<std::result::Result<_, _>>()?;
    let sizes = if sizes.is_empty() { vec![16, 20, 22, 24, 26] } else { sizes };
    // sppark uses the first GPU.
    let (engine, mut rows) = (Engine::new(DeviceChoice::Gpu(vec![0])), Vec::new());
    for &log_n in &sizes {
        rows.extend(curve::<ark_bn254::g1::Config, ark_bn254::g2::Config>(
            &engine,
            CurveId::Bn254,
            log_n,
        )?);
        rows.extend(curve::<ark_bls12_381::g1::Config, ark_bls12_381::g2::Config>(
            &engine,
            CurveId::Bls12_381,
            log_n,
        )?);
    }
    rows.sort_by_key(|row| (!row.work.starts_with("BN"), row.work.clone()));

    println!("{}; medians of {RUNS} runs, in ms\n", engine.gpus()?[0].0.name());
    println!(
        "| Work | Size | proofmill | Speed-up | Without a table | Speed-up | sppark | Floor |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for Row { work, log_n, ours, without_table, theirs, floor } in &rows {
        let shown = |time: f64| format!("{time:.*}", if time < 1.0 { 3 } else { 2 });
        let cells = |time: f64| format!("{} | {:.2}×", shown(time), theirs / time);
        let plain = without_table.map_or("|".into(), cells);
        println!(
            "| {work} | 2^{log_n} | {} | {plain} | {} | {} |",
            cells(*ours),
            shown(*theirs),
            shown(*floor)
        );
    }
    Ok(fs::write("speed.svg", plot::svg(&rows))?)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn curve<G1, G2>(engine: &Engine, curve: CurveId, log_n: u32) -> Result<Vec<Row>>
where
    G1: Group<ScalarField: SpparkField> + SpparkGroup,
    G2: Group + SpparkGroup,
{
    let mut rows = vec![ntt::<G1::ScalarField>(engine, format!("{curve} NTT"), log_n)?];
    if log_n <= LARGEST_MSM {
        rows.push(msm::<G1>(engine, format!("{curve} G1 MSM"), log_n)?);
    }
    if log_n <= LARGEST_WITH_G2 {
        rows.push(msm::<G2>(engine, format!("{curve} G2 MSM"), log_n)?);
        // sppark is no prover, so it is charged only for the usual prover's MSMs and transforms. Ours has one
        // MSM fewer.
        let sum = |in_g1: f64, time: fn(&Row) -> f64| {
            6.0 * time(&rows[0]) + in_g1 * time(&rows[1]) + time(&rows[2])
        };
        let (theirs, floor) = (sum(4.0, |row| row.theirs), sum(3.0, |row| row.floor));
        let circuit = Circuit::new(engine, Protocol::Groth16, curve, log_n, Shape::Dense)?;
        let ours = milliseconds(bench::proofs(engine, circuit, RUNS)?.median);
        rows.push(Row {
            work: format!("{curve} Groth16"),
            log_n,
            ours,
            without_table: None,
            theirs,
            floor,
        });
    }
    Ok(rows)
}

fn msm<G: Group + SpparkGroup>(engine: &Engine, work: String, log_n: u32) -> Result<Row> {
    let case = MsmCase::<G>::new(engine, log_n, Shape::Dense)?;
    let time =
        |is_reused| case.time(engine, is_reused, RUNS).map(|timing| milliseconds(timing.median));
    let (ours, without_table) = (time(true)?, Some(time(false)?));
    let mut peer = Msm::new(&case.bases, &case.scalars)?;
    let run = || {
        if peer.run()? == case.expected { Ok(()) } else { Err("sppark's sum is wrong".to_owned()) }
    };
    let theirs = milliseconds(median_of(RUNS, run)?);
    Ok(Row { work, log_n, ours, without_table, theirs, floor: floor::msm::<G>(log_n) })
}

fn ntt<F: Scalar + SpparkField>(engine: &Engine, work: String, log_n: u32) -> Result<Row> {
    let case = NttCase::<F>::new(log_n)?;
    let ours = milliseconds(case.time(engine, RUNS)?.median);
    let mut peer = Ntt::new(&case.coefficients)?;
    peer.run()?;
    if !case.is_transformed_to(&peer.read()?) {
        return Err("sppark's transform is wrong".into());
    }
    let theirs = milliseconds(median_of(RUNS, || peer.run())?);
    Ok(Row { work, log_n, ours, without_table: None, theirs, floor: floor::ntt(log_n) })
}
