//! Checks sppark's MSMs and NTTs against arkworks, and times them.

mod sppark;

use std::iter;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ec::{CurveGroup, VariableBaseMSM};
use ark_ff::UniformRand;
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};

use crate::sppark::{Msm, Ntt, SpparkField, SpparkGroup, root_of_unity};

const CHECKED_LOG_N: u32 = 12;
const TIMED_LOG_N: u32 = 20;
const RUNS: usize = 5;

fn main() -> ExitCode {
    type Case = fn() -> Result<Duration, String>;
    let cases: [(&str, Case); 6] = [
        ("BN254 G1 MSM", msm::<ark_bn254::g1::Config>),
        ("BN254 G2 MSM", msm::<ark_bn254::g2::Config>),
        ("BN254 NTT", ntt::<ark_bn254::Fr>),
        ("BLS12-381 G1 MSM", msm::<ark_bls12_381::g1::Config>),
        ("BLS12-381 G2 MSM", msm::<ark_bls12_381::g2::Config>),
        ("BLS12-381 NTT", ntt::<ark_bls12_381::Fr>),
    ];
    println!("sppark, checked at 2^{CHECKED_LOG_N}; median of {RUNS} runs at 2^{TIMED_LOG_N}");
    let mut code = ExitCode::SUCCESS;
    for (name, case) in cases {
        match case() {
            Ok(time) => println!("{name:<16} {:>9.3} ms", time.as_secs_f64() * 1e3),
            Err(error) => {
                eprintln!("{name}: {error}");
                code = ExitCode::FAILURE;
            }
        }
    }
    code
}

fn msm<P: SpparkGroup>() -> Result<Duration, String> {
    let (mut bases, scalars) = (distinct_points::<P>(CHECKED_LOG_N), uniform(CHECKED_LOG_N));
    bases[1] = Affine::identity();
    if Msm::new(&bases, &scalars)?.run()? != Projective::msm_unchecked(&bases, &scalars) {
        return Err("the sum differs from arkworks'".into());
    }

    let mut msm = Msm::new(&distinct_points::<P>(TIMED_LOG_N), &uniform(TIMED_LOG_N))?;
    median(|| msm.run())
}

fn ntt<F: SpparkField>() -> Result<Duration, String> {
    let values = uniform::<F>(CHECKED_LOG_N);
    let domain = Radix2EvaluationDomain::<F>::new(values.len()).ok_or("no domain of this size")?;
    if root_of_unity::<F>(CHECKED_LOG_N)? != domain.group_gen {
        return Err("the root of unity differs from arkworks'".into());
    }
    let expected = domain.fft(&values);
    let bit_reversed =
        (0..values.len()).map(|i| expected[i.reverse_bits() >> (usize::BITS - CHECKED_LOG_N)]);
    let mut ntt = Ntt::new(&values)?;
    ntt.run()?;
    if !ntt.read()?.into_iter().eq(bit_reversed) {
        return Err("the transform differs from arkworks'".into());
    }

    let mut ntt = Ntt::new(&uniform::<F>(TIMED_LOG_N))?;
    median(|| ntt.run())
}

fn uniform<F: UniformRand>(log_n: u32) -> Vec<F> {
    let mut rng = ark_std::test_rng();
    iter::repeat_with(|| F::rand(&mut rng)).take(1 << log_n).collect()
}

/// An arithmetic progression, which costs one addition a point.
fn distinct_points<P: SpparkGroup>(log_n: u32) -> Vec<Affine<P>> {
    let mut rng = ark_std::test_rng();
    let (first, step) = (Projective::<P>::rand(&mut rng), Affine::<P>::rand(&mut rng));
    let points: Vec<_> =
        iter::successors(Some(first), |point| Some(*point + step)).take(1 << log_n).collect();
    Projective::normalize_batch(&points)
}

/// Times `run` after one untimed call, which loads the kernels and fills the memory pool.
fn median<T>(mut run: impl FnMut() -> Result<T, String>) -> Result<Duration, String> {
    run()?;
    let mut times = [Duration::ZERO; RUNS];
    for time in &mut times {
        let start = Instant::now();
        run()?;
        *time = start.elapsed();
    }
    times.sort();
    Ok(times[RUNS / 2])
}
