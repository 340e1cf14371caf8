//! Times proofmill's CPU back end and arkworks on the same inputs and threads, checks that every
//! result agrees, and prints a Markdown table.
//!
//! Arguments, in any order: the sizes' logarithms (16 and 20 by default); any of `g1`, `bits`, `g2`
//! and `ntt` (all by default); and `portable`, `adx` or `ifma` (the fastest by default).
//! `RAYON_NUM_THREADS` sets the threads. arkworks chooses its assembly as it is compiled, so:
//!
//! ```text
//! RUSTFLAGS="-C target-cpu=native" cargo run --release --manifest-path benches/peers/cpu/Cargo.toml
//! ```

mod race;

use std::{env, error::Error, iter::successors, process::ExitCode, sync::Arc};

use ark_ec::{
    CurveGroup, VariableBaseMSM,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::UniformRand;
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use ark_std::rand::{Rng, SeedableRng, rngs::StdRng};
use proofmill_compute::{
    Backend, BaseList, Cpu, Direction, Domain, Group, Instructions, Scalar, Scalars,
    Secrecy::Secret, Toolkit, cpu_with_instructions,
};
use rayon::prelude::*;

use crate::race::race;

const ROUNDS: usize = 5;
const WORKS: [&str; 4] = ["g1", "bits", "g2", "ntt"];

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    // Provers call both libraries from within the pool.
    let Err(error) = rayon::scope(|_| run()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("adx") && !cfg!(target_feature = "adx") {
        return Err("arkworks lacks its assembly; set RUSTFLAGS=\"-C target-cpu=native\"".into());
    }
    let (mut sizes, mut works, mut instructions) = (vec![], vec![], Instructions::default());
    for word in env::args().skip(1) {
        if let Ok(log_n @ 0..=26) = word.parse::<u32>() {
            sizes.push(log_n);
        } else if let Some(&work) = WORKS.iter().find(|&&work| work == word) {
            works.push(work);
        } else if Instructions::NAMES.contains(&word.as_str()) {
            instructions = Instructions::named(&word).ok_or(format!("this CPU lacks {word}"))?;
        } else {
            return Err(format!("{word:?} means nothing here; try `g1 ntt 16 20`").into());
        }
    }
    let sizes = if sizes.is_empty() { vec![16, 20] } else { sizes };
    let works = if works.is_empty() { WORKS.to_vec() } else { works };

    let (cpu, threads) = (&cpu_with_instructions(instructions), rayon::current_num_threads());
    println!("{instructions}, {threads} threads; medians of at least {ROUNDS} runs, in ms\n");
    println!("{}", race::HEADER);
    for (work, &log_n) in works.iter().flat_map(|&work| sizes.iter().map(move |n| (work, n))) {
        on_curve::<ark_bn254::g1::Config, ark_bn254::g2::Config>(cpu, "BN254", work, log_n)?;
        on_curve::<ark_bls12_381::g1::Config, ark_bls12_381::g2::Config>(
            cpu,
            "BLS12-381",
            work,
            log_n,
        )?;
    }
    Ok(())
}

fn on_curve<G1: Group, G2: Group>(cpu: &Cpu, curve: &str, work: &str, log_n: u32) -> Result<()> {
    match work {
        "g1" => msm::<G1>(cpu, &format!("{curve} G1 MSM"), log_n, 0.0),
        "bits" => msm::<G1>(cpu, &format!("{curve} G1 MSM, bits"), log_n, 0.9),
        "g2" => msm::<G2>(cpu, &format!("{curve} G2 MSM"), log_n, 0.0),
        _ => ntt::<G1::ScalarField>(cpu, curve, log_n),
    }
}

/// Uniform scalars, but for a share that are 0 or 1.
fn scalars<F: Scalar>(log_n: u32, bits: f64) -> Vec<F> {
    let rng = &mut StdRng::seed_from_u64(log_n.into());
    let scalar = |_| if rng.gen_bool(bits) { rng.r#gen::<bool>().into() } else { F::rand(rng) };
    (0..1 << log_n).map(scalar).collect()
}

/// Distinct points of the subgroup.
fn points<G: Group>(log_n: u32) -> Vec<Affine<G>> {
    let run = 1 << log_n.min(12);
    let points = (0..(1u32 << log_n) / run).into_par_iter().flat_map_iter(|seed| {
        let rng = &mut StdRng::seed_from_u64(!u64::from(seed));
        let [first, step] = [(); 2].map(|()| G::GENERATOR * G::ScalarField::rand(rng));
        successors(Some(first), move |point| Some(step + point)).take(run as usize)
    });
    Projective::normalize_batch(&points.collect::<Vec<_>>())
}

/// Both sides go from affine points and scalars in Montgomery form to the sum.
fn msm<G: Group>(cpu: &Cpu, work: &str, log_n: u32, bits: f64) -> Result<()> {
    let (points, scalars) = (Arc::new(points::<G>(log_n)), scalars(log_n, bits));
    let bases = cpu.bases("bases", &BaseList::new(points.clone()))?;
    let vector = cpu.vector_of("scalars", Scalars::Elements(&scalars), Secret)?;
    race(work, log_n, ROUNDS, |ours, theirs| {
        let sum = ours.of(|| cpu.msm(&bases, &vector)?.wait())?;
        Ok(sum == theirs.of(|| Projective::msm_unchecked(&points, &scalars)))
    })
}

/// arkworks' values are in natural order, and it computes its twiddles in each call. A prover needs
/// neither, but the second row charges us for the twiddles and a permutation all the same.
fn ntt<F: Scalar>(cpu: &Cpu, curve: &str, log_n: u32) -> Result<()> {
    let coefficients = scalars::<F>(log_n, 0.0);
    let reference = Radix2EvaluationDomain::<F>::new(1 << log_n).ok_or("no such domain")?;
    let domain = Domain::new(log_n, F::GENERATOR)?;
    let kept = cpu.transform(domain, Direction::Forward)?;
    for (work, alike) in [("NTT", false), ("NTT with twiddles and reordering", true)] {
        race(&format!("{curve} {work}"), log_n, ROUNDS, |ours, theirs| {
            let vector = cpu.vector_of("values", Scalars::Elements(&coefficients), Secret)?;
            if alike {
                ours.of(|| {
                    cpu.ntt(&cpu.transform(domain, Direction::Forward)?, &vector)?;
                    cpu.bit_reverse(&vector)
                })?;
            } else {
                ours.of(|| cpu.ntt(&kept, &vector))?;
                cpu.bit_reverse(&vector)?;
            }
            let mut values = coefficients.clone();
            theirs.of(|| reference.fft_in_place(&mut values));
            Ok(cpu.read(&vector)? == values)
        })?;
    }
    Ok(())
}
