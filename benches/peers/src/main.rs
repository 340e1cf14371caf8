//! Times proofmill and sppark on the same inputs, checks both, and prints a Markdown table.
//!
//! The arguments are the sizes' logarithms: 20, 22 and 24 by default.

mod sppark;

use std::{env, error::Error, process::ExitCode, time::Duration};

use proofmill::{
    CurveId, DeviceChoice, Engine, Protocol,
    bench::{self, Circuit, MsmCase, NttCase, Shape, median_of},
};
use proofmill_compute::{Group, Scalar};

use crate::sppark::{Msm, Ntt, SpparkField, SpparkGroup};

const RUNS: usize = 9;
/// G2 and whole proofs stop here.
const LARGEST_WITH_G2: u32 = 22;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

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
    let sizes = if sizes.is_empty() { vec![20, 22, 24] } else { sizes };
    // sppark uses the first GPU.
    let engine = Engine::new(DeviceChoice::Gpu(vec![0]));
    println!("{}; medians of {RUNS} runs, in ms\n", engine.gpus()?[0].0.name());
    println!("| Work | Size | proofmill | sppark | Speed-up |\n|---|---|--:|--:|--:|");
    for &log_n in &sizes {
        curve::<ark_bn254::g1::Config, ark_bn254::g2::Config>(&engine, CurveId::Bn254, log_n)?;
        curve::<ark_bls12_381::g1::Config, ark_bls12_381::g2::Config>(
            &engine,
            CurveId::Bls12_381,
            log_n,
        )?;
    }
    Ok(())
}

fn curve<G1, G2>(engine: &Engine, curve: CurveId, log_n: u32) -> Result<()>
where
    G1: Group<ScalarField: SpparkField> + SpparkGroup,
    G2: Group + SpparkGroup,
{
    let row = |work: &str, (ours, theirs): (Duration, Duration)| {
        let (ours_ms, theirs_ms) = (ours.as_secs_f64() * 1e3, theirs.as_secs_f64() * 1e3);
        println!(
            "| {curve} {work} | 2^{log_n} | {ours_ms:.3} | {theirs_ms:.3} | {:.2}× |",
            theirs_ms / ours_ms
        );
        theirs
    };
    let ntt = row("NTT", ntt::<G1::ScalarField>(engine, log_n)?);
    let g1 = row("G1 MSM", msm::<G1>(engine, log_n)?);
    if log_n <= LARGEST_WITH_G2 {
        let g2 = row("G2 MSM", msm::<G2>(engine, log_n)?);
        // sppark is no prover, so it is charged only for a proof's MSMs and transforms.
        let proof = bench::proofs(
            engine,
            Circuit::new(engine, Protocol::Groth16, curve, log_n, Shape::Dense)?,
            RUNS,
        )?;
        row("Groth16, dense", (proof.median, 4 * g1 + g2 + 6 * ntt));
    }
    Ok(())
}

/// Our time, then sppark's.
fn msm<G: Group + SpparkGroup>(engine: &Engine, log_n: u32) -> Result<(Duration, Duration)> {
    let case = MsmCase::<G>::new(engine, log_n, Shape::Dense)?;
    let ours = case.time(engine, RUNS)?.median;
    let mut peer = Msm::new(&case.bases, &case.scalars)?;
    let run = || {
        if peer.run()? == case.expected { Ok(()) } else { Err("sppark's sum is wrong".to_owned()) }
    };
    Ok((ours, median_of(RUNS, run)?))
}

/// Our time, then sppark's.
fn ntt<F: Scalar + SpparkField>(engine: &Engine, log_n: u32) -> Result<(Duration, Duration)> {
    let case = NttCase::<F>::new(log_n)?;
    let ours = case.time(engine, RUNS)?.median;
    let mut peer = Ntt::new(&case.coefficients)?;
    peer.run()?;
    if !case.is_transformed_to(&peer.read()?) {
        return Err("sppark's transform is wrong".into());
    }
    Ok((ours, median_of(RUNS, || peer.run())?))
}
