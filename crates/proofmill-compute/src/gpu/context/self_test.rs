//! Known-answer tests: small jobs that reach every kernel, and are compared with the CPU back end.

use std::{iter::successors, sync::Arc};

use ark_ec::{
    AffineRepr, CurveGroup,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::{FftField, PrimeField};
use proofmill_cpu::PackedIntegers;

use super::source::NTT_LOG_TILE;
use crate::{
    Accumulator, Backend, BaseList, Block, Cpu, Direction, Domain, Error, Formula, Glv, Gpu, Group,
    Needs, Order, Pointwise, Result, Scalar, Scalars, Scan, Secrecy, SparseMatrix, SubgroupTest,
    Tuning, Vector,
    gpu::{Card, Plan},
    windows::Windows,
};

/// The most GPU memory that a job's tests take, apart from the table of `multiples` and the chains. An MSM's
/// follows the size of its points.
pub(crate) fn max_bytes(needs: &Needs) -> usize {
    needs.msms.iter().map(|msm| msm.point_bytes).fold(64, usize::max) << 12
}

const LEN: usize = 64;
const LOG_TWO_PASSES: u32 = NTT_LOG_TILE as u32 + 1;

/// This GPU alone, with launches so short that even these jobs have several.
pub(crate) fn under_test(card: Card<'_>, page_elements: Option<usize>) -> Gpu {
    let tuning = Tuning { launch_products: 16, page_elements, ..Tuning::default() };
    let mut gpu = card.gpu.with_plan(Plan::on_one_gpu(card.gpu.memory(), tuning, card.index));
    gpu.job.is_self_test = true;
    gpu
}

/// Full-width scalars, with 0, 1 and −1 among them and a run of equal ones that fills a bucket.
fn sample<F: Scalar>(backend: &impl Backend, len: usize) -> Result<Vector<F>> {
    let wide = successors(Some(F::from(u128::MAX).square()), |x| Some(x.square() + F::ONE));
    let scalars = [F::ZERO, F::ONE, -F::ONE]
        .into_iter()
        .chain(wide.take(5))
        .chain(std::iter::repeat(-F::from(5u64)));
    let integers: Vec<_> = scalars.take(len).map(|scalar| scalar.into_bigint()).collect();
    let vector = backend.vector("known-answer test", len, Secrecy::Public)?;
    backend.write(&vector, Scalars::Integers(&integers))?;
    Ok(vector)
}

fn vector_job<F: Scalar>(backend: &impl Backend) -> Result<Vec<F>> {
    let (a, b, c) = (sample::<F>(backend, LEN)?, sample(backend, LEN)?, sample(backend, LEN)?);
    backend.powers(&b, F::from(3u64), -F::from(u128::MAX))?;
    // Row 0 has every column, and so is long; each other row has one.
    let row_starts = [0].into_iter().chain(LEN as u32..2 * LEN as u32).collect();
    let columns = (0..LEN as u32).chain(1..LEN as u32).collect();
    let (codes, dictionary) = ((1..2 * LEN as u32).rev(), (1..=2 * LEN as u64).map(F::from));
    let matrix =
        SparseMatrix::coded(row_starts, columns, codes.collect(), dictionary.collect(), LEN)?;
    backend.matrix_product(
        &c,
        Order::BitReversed,
        &backend.matrix("known-answer test", &Arc::new(matrix))?,
        &b,
    )?;
    backend.pointwise(&a, Pointwise::ProductMinus(&a, &b, &c))?;
    backend.write_bits(&b, &[0x8000_f00d_0000_0001])?;
    backend.pointwise(&a, Pointwise::Sum(&a, &b))?;
    if F::BYTES == 32 {
        let mut packed = PackedIntegers::default();
        (0..LEN as u64).for_each(|i| match i % 8 {
            3 => packed.push_word(!i),
            6 => packed.push_wide([i, !i, i << 40, i]),
            _ => packed.push_bit(i % 3 == 0),
        });
        backend.write(&b.part(1..LEN)?, Scalars::Packed(packed.as_slice().part(1..LEN)))?;
        backend.pointwise(&a, Pointwise::Sum(&a, &b))?;
    }
    backend.add_spread(&a.part(1..LEN)?, 3, -F::from(3u64), &c.part(0..LEN / 3)?)?;
    backend.bit_reverse(&a)?;
    backend.read(&a)
}

fn transform_job<F: Scalar>(backend: &impl Backend) -> Result<Vec<F>> {
    let domain = Domain::new(F::TWO_ADICITY.min(LOG_TWO_PASSES), F::GENERATOR)?;
    let values = sample(backend, domain.size())?;
    backend.ntt(&backend.transform(domain, Direction::Inverse)?, &values)?;
    backend.ntt(&backend.transform(domain.coset(F::GENERATOR)?, Direction::Forward)?, &values)?;
    backend.read(&values)
}

pub(super) fn scalars<F: Scalar>(card: Card<'_>) -> Result<bool> {
    let (whole, paged) = (under_test(card, None), under_test(card, Some(LEN / 4)));
    let expected = vector_job::<F>(&Cpu::new())?;
    Ok(vector_job::<F>(&whole)? == expected
        && vector_job::<F>(&paged)? == expected
        && transform_job::<F>(&whole)? == transform_job::<F>(&Cpu::new())?)
}

fn scan_job<F: Scalar>(backend: &impl Backend) -> Result<Vec<F>> {
    let values = sample::<F>(backend, LEN)?;
    backend.invert(&values)?;
    backend.scan(&values.part(1..LEN)?, Scan::Product)?;
    backend.scan(&values, Scan::Horner(-F::from(u128::MAX)))?;
    backend.scan(&values, Scan::Sum)?;
    backend.read(&values)
}

pub(super) fn scans<F: Scalar>(card: Card<'_>) -> Result<bool> {
    Ok(scan_job::<F>(&under_test(card, None))? == scan_job::<F>(&Cpu::new())?)
}

fn lookup_job<F: Scalar>(backend: &impl Backend) -> Result<Vec<F>> {
    let (table, out) = (sample::<F>(backend, LEN / 2)?, sample(backend, LEN - 3)?);
    backend.sort_by_table(&out, &table.part(3..LEN / 2)?, &table)?;
    backend.read(&out)
}

pub(super) fn lookups<F: Scalar>(card: Card<'_>) -> Result<bool> {
    match lookup_job::<F>(&under_test(card, None)) {
        Err(Error::NotInTable { .. }) => Ok(false),
        sorted => Ok(sorted? == lookup_job::<F>(&Cpu::new())?),
    }
}

/// Each input is another part of one vector.
fn formula_job<F: Scalar>(backend: &impl Backend, formula: &Formula) -> Result<Vec<F>> {
    const ROWS: usize = 8;
    let (all, out) = (sample::<F>(backend, ROWS + formula.inputs)?, sample(backend, ROWS)?);
    backend.powers(&all, F::from(3u64), -F::from(u128::MAX))?;
    let inputs = (0..formula.inputs).map(|i| all.part(i..i + ROWS)).collect::<Result<Vec<_>>>()?;
    let constants = Vec::from_iter((0..formula.constants as u64).map(|i| -F::from(i + 2)));
    backend.apply(formula, &out, Order::BitReversed, &Vec::from_iter(&inputs), &constants)?;
    backend.read(&out)
}

pub(super) fn formula<F: Scalar>(card: Card<'_>, formula: &Formula) -> Result<bool> {
    Ok(formula_job::<F>(&under_test(card, None), formula)?
        == formula_job::<F>(&Cpu::new(), formula)?)
}

/// The kernels that an MSM's test is for.
#[derive(Clone, Copy)]
pub(super) enum MsmCase {
    Plain(Accumulator),
    Table,
    Chains(Block),
}

/// The bases are k·G for small k, including equal, opposite and zero ones. So the expected sum
/// takes just one scalar multiplication.
pub(super) fn msm<G: Group>(card: Card<'_>, case: MsmCase) -> Result<bool> {
    let gpu = &mut under_test(card, None);
    let Plan { tuning, tiling, table, .. } = Arc::get_mut(&mut gpu.plan).expect("the plan is new");
    tiling.has_chains = matches!(case, MsmCase::Chains(_));
    match case {
        MsmCase::Plain(accumulator) => {
            (tuning.accumulator, tuning.min_filtered_entries) = (accumulator, 0)
        }
        MsmCase::Table => *table = Some(Windows::new(G::ScalarField::MODULUS_BIT_SIZE, 5, 3)),
        MsmCase::Chains(block) => {
            (tuning.batch_affine, tuning.min_chained_entries) = (Some(true), Some(1));
            // Chains then have several entries on any GPU.
            (tuning.block, tuning.chain_scale) = (block, 32.0 / f64::from(card.multiprocessors()));
        }
    }
    let logarithms = (0..LEN as i64)
        .map(|i| G::ScalarField::from([2, 2, -2, 1, 0, 3, -3, 3, 0, 7, 0][i as usize % 11]));
    let multiple = |k: G::ScalarField| if k > -k { -G::GENERATOR * -k } else { G::GENERATOR * k };
    let points =
        Projective::<G>::normalize_batch(&logarithms.clone().map(multiple).collect::<Vec<_>>());
    let bases = gpu.bases("known-answer test", &BaseList::new(points))?;
    let sum = gpu.msm(&bases, &sample(gpu, LEN)?)?;
    let scalars = Cpu::new().read(&sample::<G::ScalarField>(&Cpu::new(), LEN)?)?;
    let expected = G::GENERATOR
        * logarithms.zip(scalars).map(|(k, scalar)| k * scalar).sum::<G::ScalarField>();
    Ok(sum.wait()? == expected)
}

pub(super) fn multiples<G: Group>(card: Card<'_>) -> Result<bool> {
    let gpu = &under_test(card, None);
    let base = Affine::<G>::generator();
    Ok(gpu.multiples(base, &sample(gpu, 6)?)?
        == Cpu::new().multiples(base, &sample(&Cpu::new(), 6)?)?)
}

/// With k = 5, the subgroup test passes only infinity and ±G.
fn point_job<G: Glv>(backend: &impl Backend) -> Result<(Vec<Affine<G>>, Option<usize>)> {
    let (one, none) = (G::GENERATOR, Affine::identity());
    let mut points = backend.scale_points(&[one, one, one, one, none], &sample(backend, 5)?)?;
    points.extend(backend.sum_runs(&points, &[0, 0, 2, 5])?);
    let mut vector = backend.point_vector("known-answer test", 2)?;
    backend.write_points(&mut vector, 0, &points[2..4])?;
    points.extend(
        backend
            .interpolate_points(Domain::new(1, G::ScalarField::GENERATOR)?, vector)?
            .read(0..2)?,
    );
    let outside = backend.outside_subgroup(&points[..4], &SubgroupTest::new(5))?;
    Ok((points, outside))
}

pub(super) fn points<G: Glv>(card: Card<'_>) -> Result<bool> {
    Ok(point_job::<G>(&under_test(card, None))? == point_job::<G>(&Cpu::new())?)
}
