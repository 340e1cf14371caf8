//! A small proof system with a custom gate and a lookup table, written with the toolkit alone.
//!
//! It proves that from x = 0, steps x ← x³ + k lead to a public result, where every k is a square below
//! 64². The table holds those squares, and Gabizon and Williamson's plookup ties the k to it. To stay
//! short it blinds nothing, and its τ is no secret.

use std::ops::{Add, Mul, Sub};

use ark_bn254::{Bn254, Fr, G1Affine, G1Projective, G2Affine, g1::Config as G1};
use ark_ec::{AffineRepr, pairing::Pairing};
use ark_ff::{AdditiveGroup, FftField, Field, PrimeField};
use proofmill::{
    Engine, Options,
    toolkit::{
        Backend, BaseList, Cpu, Direction, Domain, Formula, Needs, Order, Result, Scalars,
        Secrecy::Public, Task, Toolkit, Vector, limbs,
    },
};
use sha3::{Digest, Keccak256};

const LOG_N: u32 = 6;
const N: usize = 1 << LOG_N;

/// What must vanish on every row. The prover computes it on terms, and the verifier on numbers.
fn identity<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>>(
    [step, table, first, last, x, k, low, high, z]: [T; 9],
    [_, next_table, _, _, next_x, _, next_low, next_high, next_z]: [T; 9],
    [one, result, beta, gamma, alpha]: [T; 5],
) -> T {
    let pair = |now, next| gamma * (one + beta) + now + beta * next;
    let before = z * (one + beta) * (gamma + k) * pair(table, next_table);
    let after = next_z * pair(low, next_low) * pair(high, next_high);
    let checks = [
        first * x,
        last * (x - result),
        step * (before - after),
        (first + last) * (z - one),
        last * (low - next_high),
    ];
    checks.into_iter().fold(step * (x * x * x + k - next_x), |sum, check| sum * alpha + check)
}

struct Transcript(Keccak256);

impl Transcript {
    fn challenge(&mut self, points: &[G1Affine], scalars: &[Fr]) -> Fr {
        let words = points
            .iter()
            .flat_map(|&point| limbs::of_point(point))
            .chain(limbs::of_elements(scalars));
        words.chain([0]).for_each(|word| self.0.update(word.to_le_bytes()));
        Fr::from_le_bytes_mod_order(&self.0.clone().finalize())
    }
}

fn rows() -> Result<Domain<Fr>> {
    Domain::new(LOG_N, Fr::GENERATOR)
}

fn table(backend: &impl Backend) -> Result<Vector<Fr>> {
    backend.vector_of(
        "table",
        Scalars::Elements(&Vec::from_iter((0..N as u64).map(|i| Fr::from(i * i)))),
        Public,
    )
}

/// The polynomial with these values, which are in natural order.
fn column(backend: &impl Backend, values: &Vector<Fr>) -> Result<Vector<Fr>> {
    let polynomial = backend.resized(values.name(), values, N)?;
    backend.bit_reverse(&polynomial)?;
    backend.ntt(&backend.transform(rows()?, Direction::Inverse)?, &polynomial)?;
    Ok(polynomial)
}

/// The gate's selector, which is on in all rows but the last; the table; and the first and last rows.
fn fixed(backend: &impl Backend) -> Result<[Vector<Fr>; 4]> {
    let step = backend.vector("step", N, Public)?;
    backend.write_bits(&step, &[u64::MAX >> 1])?;
    let [first, last] = [0, N - 1].map(|row| backend.lagrange("boundary", rows()?, row));
    Ok([column(backend, &step)?, column(backend, &table(backend)?)?, first?, last?])
}

struct Proof {
    /// To x, k, the sorted column's halves, z and the quotient.
    commitments: Vec<G1Affine>,
    /// Every polynomial's values at ξ and at ξω, and an opening for each point.
    values: [Vec<Fr>; 2],
    openings: [G1Affine; 2],
}

struct Prover {
    powers: BaseList<G1>,
    x: Vec<Fr>,
    k: Vec<Fr>,
}

fn quotient_formula() -> Formula {
    Formula::new(|terms| {
        let (now, [over_vanishing]) = (terms.inputs(), terms.inputs());
        // On 4n points, the next row is four points on.
        identity(now, now.map(|term| term.rotated(4)), terms.constants()) * over_vanishing
    })
}

fn quotient(
    backend: &impl Backend,
    polynomials: &[&Vector<Fr>],
    constants: [Fr; 5],
) -> Result<Vector<Fr>> {
    let wide = Domain::new(LOG_N + 2, Fr::GENERATOR)?.coset(Fr::GENERATOR)?;
    let (extend, vanishing) =
        (backend.transform(wide, Direction::Forward)?, backend.vector("Z_H", N + 1, Public)?);
    backend.add_vanishing(&vanishing, rows()?, &[Fr::ONE])?;
    let values = polynomials
        .iter()
        .copied()
        .chain([&vanishing])
        .map(|polynomial| backend.values_on("values", &extend, polynomial));
    let values = values.collect::<Result<Vec<_>>>()?;
    let quotient = &values[polynomials.len()];
    backend.invert(quotient)?;
    backend.apply(
        &quotient_formula(),
        quotient,
        Order::BitReversed,
        &Vec::from_iter(&values),
        &constants,
    )?;
    backend.ntt(&backend.transform(wide, Direction::Inverse)?, quotient)?;
    quotient.part(0..3 * N)
}

impl Task for Prover {
    type Output = Proof;

    fn needs(&self) -> Needs {
        let vectors = Needs::new::<Fr>().vectors(16, N).vectors(12, 4 * N);
        vectors.formula(&quotient_formula()).msm(&self.powers, 3 * N).in_batches_of(4)
    }

    fn run(&self, backend: &impl Backend) -> Result<Proof> {
        let (powers, fixed, table) =
            (backend.bases("powers", &self.powers)?, fixed(backend)?, table(backend)?);
        let (x, k) = (
            backend.vector_of("x", Scalars::Elements(&self.x), Public)?,
            backend.vector_of("k", Scalars::Elements(&self.k), Public)?,
        );
        let sorted = backend.vector("sorted", 2 * N - 1, Public)?;
        backend.sort_by_table(&sorted, &k, &table)?;
        let columns = [&x, &k, &sorted.part(0..N)?, &sorted.part(N - 1..2 * N - 1)?];
        let columns =
            columns.iter().map(|values| column(backend, values)).collect::<Result<Vec<_>>>()?;
        let mut commitments = backend.commit(&powers, [0, 1, 2, 3].map(|j| &columns[j]))?.to_vec();

        let (mut transcript, result) = (Transcript(Keccak256::new()), self.x[N - 1]);
        let (beta, gamma) =
            (transcript.challenge(&commitments, &[result]), transcript.challenge(&[], &[]));
        let z = column(backend, &backend.lookup_product(&k, &table, &sorted, beta, gamma)?)?;
        commitments.extend(backend.commit(&powers, [&z])?);

        let alpha = transcript.challenge(&commitments[4..], &[]);
        let mut polynomials = Vec::from_iter(fixed.iter().chain(&columns).chain([&z]));
        let quotient = quotient(backend, &polynomials, [Fr::ONE, result, beta, gamma, alpha])?;
        commitments.extend(backend.commit(&powers, [&quotient])?);
        polynomials.push(&quotient);

        let xi = transcript.challenge(&commitments[5..], &[]);
        let next_xi = xi * rows()?.root();
        let values =
            [backend.evaluate(&polynomials, xi)?, backend.evaluate(&polynomials, next_xi)?];
        let (v, sum) =
            (transcript.challenge(&[], &values.concat()), backend.vector("sum", 3 * N, Public)?);
        backend.add_multiples(
            &sum,
            &Vec::from_iter((0..).map(|power| v.pow([power])).zip(polynomials)),
        )?;
        let openings =
            [backend.open(&powers, &sum, xi)?.1, backend.open(&powers, &sum, next_xi)?.1];
        Ok(Proof { commitments, values, openings })
    }
}

fn verifies(key: [G1Affine; 4], tau: G2Affine, result: Fr, proof: &Proof) -> Result<bool> {
    let (Proof { commitments, values, openings }, mut transcript) =
        (proof, Transcript(Keccak256::new()));
    let (beta, gamma) =
        (transcript.challenge(&commitments[..4], &[result]), transcript.challenge(&[], &[]));
    let (alpha, xi) = (
        transcript.challenge(&commitments[4..5], &[]),
        transcript.challenge(&commitments[5..], &[]),
    );
    let v = transcript.challenge(&[], &values.concat());

    let [now, next] = values.each_ref().map(|values| std::array::from_fn(|j| values[j]));
    let vanishes = identity(now, next, [Fr::ONE, result, beta, gamma, alpha])
        == values[0][9] * (xi.pow([N as u64]) - Fr::ONE);
    let sum = key.iter().chain(commitments).rfold(G1Projective::ZERO, |sum, point| sum * v + point);
    // KZG: e(C − y + x·W, 1) = e(W, τ).
    let opens = |at: usize, point: Fr| {
        let value = values[at].iter().rfold(Fr::ZERO, |sum, value| sum * v + value);
        let moved = sum - G1Affine::generator() * value + openings[at] * point;
        Bn254::pairing(moved, G2Affine::generator()) == Bn254::pairing(openings[at], tau)
    };
    Ok(vanishes && opens(0, xi) && opens(1, xi * rows()?.root()))
}

fn run(engine: &Engine) -> proofmill::Result<()> {
    let (cpu, tau) = (Cpu::new(), Fr::from(u128::MAX).square());
    let exponents = cpu.vector("powers", 3 * N, Public)?;
    cpu.powers(&exponents, Fr::ONE, tau)?;
    let powers = BaseList::new(cpu.multiples(G1Affine::generator(), &exponents)?);
    let key = cpu.commit(&cpu.bases("powers", &powers)?, fixed(&cpu)?.each_ref())?;
    let accepts =
        |result, proof| verifies(key, (G2Affine::generator() * tau).into(), result, proof);

    let k = Vec::from_iter((1..N as u64).map(|i| Fr::from(i * i % 50).square()));
    let mut x = vec![Fr::ZERO];
    (0..N - 1).for_each(|row| x.push(x[row].pow([3]) + k[row]));
    let (result, mut prover) = (x[N - 1], Prover { powers, x, k });
    let proof = engine.compute(&prover)?;
    assert!(accepts(result, &proof)? && !accepts(result + Fr::ONE, &proof)?);

    // A wrong step gives an invalid proof, and a k that isn't in the table gives none.
    prover.k[7] = Fr::from(4);
    let forged = engine.compute(&prover)?;
    assert!(!accepts(result, &forged)?);
    prover.k[7] = Fr::from(5);
    assert!(
        engine
            .compute(&prover)
            .is_err_and(|error| error.to_string().contains("isn't in the table"))
    );
    println!("proved and verified that {} steps lead to {result}", N - 1);
    Ok(())
}

fn main() -> proofmill::Result<()> {
    run(&Engine::new(Options::default()))
}

#[test]
fn on_the_cpu() {
    run(&Engine::new(proofmill::DeviceChoice::Cpu)).unwrap();
}

#[cfg(feature = "emulator")]
#[test]
fn on_the_emulator() {
    let emulator = proofmill_driver::Emulator::new(Default::default());
    run(&Engine::emulated(proofmill::DeviceChoice::Gpu(vec![0]), emulator)).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    run(&Engine::new(proofmill::DeviceChoice::Gpu(vec![0]))).unwrap();
}
