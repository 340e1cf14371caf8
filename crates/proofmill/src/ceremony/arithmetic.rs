//! A ceremony's arithmetic on any back end, with a check on all that a GPU computes.
//!
//! Each operation is a linear map. So for a fresh random ρ, the sum Σ ρ^i·Q_i of its results must equal a
//! weighted sum of its inputs, and both are MSMs from the host's copies. Wrong results agree for at most n
//! values of ρ. A disagreement is the device's fault, which the engine retries.

use std::{ops::Range, sync::Arc, time::Duration};

use ark_ec::short_weierstrass::{Affine, Projective};
use ark_ff::{AdditiveGroup, Field};
use proofmill_compute::{
    Backend, BaseList, Cpu, Direction, Domain, Interpolated, Needs, Pointwise, Program, Scalar,
    Scalars,
    Secrecy::{self, Public, Secret},
    SparseMatrix, SubgroupTest, Toolkit, Vector,
};
use proofmill_formats::{
    Matrix,
    ceremony::{ArrayOut, Piece, PointArray},
};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::files::{chunks, cut};
use crate::{
    Device, Engine, Error, Job, Result,
    curve::{Curve, Member},
    engine::{Effort, Place, Work, with_backend},
    pairing::in_subgroup,
    random::secret_scalar,
};

/// About what one core spends on a scalar multiple in G1.
const CORE_TIME_EACH: Duration = Duration::from_micros(25);

/// Calls a function that is generic over a [`Member`], with the group of an array's points.
macro_rules! on_group {
    ($E:ident, $array:expr, $function:ident($($argument:expr),*)) => {
        if $array.is_g2() { $function::<$E::G2Config>($($argument),*) } else { $function::<$E::G1Config>($($argument),*) }
    };
}
pub(super) use on_group;

pub(super) type Points<G> = Arc<Vec<Affine<G>>>;

pub(crate) fn programs<E: Curve>(with_g2: bool) -> Vec<Program> {
    let mut all = vec![Program::scalars::<E::ScalarField>(), Program::scans::<E::ScalarField>()];
    all.extend([Program::msm::<E::G1Config>(), Program::points::<E::G1Config>()]);
    all.extend(
        with_g2
            .then(|| [Program::msm::<E::G2Config>(), Program::points::<E::G2Config>()])
            .into_iter()
            .flatten(),
    );
    all
}

/// What a job asks of a back end.
pub(super) struct Load {
    pub(super) needs: Needs,
    programs: Vec<Program>,
    effort: Effort,
}

impl Load {
    /// For up to `len` points at a time, and as much work in all as this many multiples in G1.
    pub(super) fn new<E: Curve>(with_g2: bool, len: usize, multiples: usize) -> Self {
        let needs = Needs::new::<E::ScalarField>().vectors(3, len);
        let needs = match with_g2 {
            true => needs.any_msm::<E::G2Config>(len).points::<E::G2Config>(0),
            false => needs.any_msm::<E::G1Config>(len).points::<E::G1Config>(0),
        };
        Self {
            needs,
            programs: programs::<E>(with_g2),
            effort: Effort::Once(CORE_TIME_EACH.mul_f64(multiples as f64)),
        }
    }

    pub(super) fn with(self, more: impl FnOnce(Needs) -> Needs) -> Self {
        Self { needs: more(self.needs), ..self }
    }

    /// Starts the GPU that the job will get.
    pub(super) fn warm(&self, engine: &Engine) -> Result<()> {
        engine.warm(&Work::new(self.effort, &self.programs));
        Ok(())
    }

    /// Runs the job, from its start again after a fault.
    pub(super) fn run<T: Send>(
        &self,
        engine: &Engine,
        work: impl Fn(&Arithmetic<'_>) -> Result<T> + Sync,
    ) -> Result<(T, Device)> {
        engine.run(&Work::new(self.effort, &self.programs), |place| {
            Ok((
                place.job(&self.needs, |place| work(&Arithmetic { place, job: engine.job() }))?,
                place.device(),
            ))
        })
    }
}

/// The weights first·ratio^i + constant, for the points of a range.
#[derive(Clone)]
pub(super) struct Series<F> {
    pub(super) range: Range<usize>,
    pub(super) first: F,
    pub(super) ratio: F,
    pub(super) constant: F,
}

impl<F: Field> Series<F> {
    pub(super) fn new(range: Range<usize>, first: F, ratio: F) -> Self {
        Self { range, first, ratio, constant: F::ZERO }
    }
}

/// The sum of some series, or for each point the reciprocal of that.
pub(super) struct Weights<F> {
    pub(super) series: Vec<Series<F>>,
    pub(super) are_reciprocal: bool,
}

impl<F: Scalar> Weights<F> {
    pub(super) fn sum_of(series: impl IntoIterator<Item = Series<F>>) -> Self {
        Self { series: series.into_iter().collect(), are_reciprocal: false }
    }

    /// 1, ρ, ρ² and so on.
    pub(super) fn powers(rho: F) -> Self {
        Self::sum_of([Series::new(0..usize::MAX, F::ONE, rho)])
    }

    fn of(&self, backend: &impl Backend, points: Range<usize>) -> Result<Vector<F>> {
        let weights = backend.vector("weights", points.len(), Public)?;
        for Series { range, first, ratio, constant } in &self.series {
            let (start, end) = (range.start.max(points.start), range.end.min(points.end));
            if start < end {
                let terms = powers(
                    backend,
                    end - start,
                    *first * ratio.pow([(start - range.start) as u64]),
                    *ratio,
                    Public,
                )?;
                backend.pointwise(&terms, Pointwise::Plus(&terms, *constant))?;
                backend.add_multiples(
                    &weights.part(start - points.start..end - points.start)?,
                    &[(F::ONE, &terms)],
                )?;
            }
        }
        if self.are_reciprocal {
            backend.invert(&weights)?;
        }
        Ok(weights)
    }
}

fn powers<F: Scalar>(
    backend: &impl Backend,
    len: usize,
    first: F,
    ratio: F,
    secrecy: Secrecy,
) -> Result<Vector<F>> {
    let vector = backend.vector("powers", len, secrecy)?;
    backend.powers(&vector, first, ratio)?;
    Ok(vector)
}

fn msm<G: Member>(
    backend: &impl Backend,
    points: &Points<G>,
    weights: &Vector<G::ScalarField>,
) -> Result<Projective<G>> {
    if points.is_empty() {
        return Ok(Projective::ZERO);
    }
    Ok(backend.msm(&backend.bases("points", &BaseList::new(points.clone()))?, weights)?.wait()?)
}

pub(super) struct Arithmetic<'a> {
    pub(super) place: &'a Place,
    pub(super) job: &'a Job,
}

impl Arithmetic<'_> {
    pub(super) fn is_gpu(&self) -> bool {
        matches!(self.place, Place::Gpu(..))
    }

    /// Whether it is a GPU with memory for several operations at once.
    pub(super) fn has_room(&self) -> bool {
        matches!(self.place, Place::Gpu(gpu, _) if !gpu.is_tight())
    }

    /// Runs two computations at once if there is room, so that one's work on the host hides the other's waits.
    pub(super) fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> Result<A> + Send,
        second: impl FnOnce() -> Result<B> + Send,
    ) -> Result<(A, B)> {
        if !self.has_room() {
            return Ok((first()?, second()?));
        }
        let (first, second) = rayon::join(first, second);
        Ok((first?, second?))
    }

    pub(super) fn fault(&self) -> Error {
        Error::WrongResult(self.place.device().to_string())
    }

    /// Whether the `test` holds for what `compute` gives. A GPU's no counts only if it computes the same again.
    pub(super) fn confirms<T: PartialEq>(
        &self,
        compute: impl Fn() -> Result<T>,
        test: impl FnOnce(&T) -> bool,
    ) -> Result<bool> {
        let first = compute()?;
        let holds = test(&first);
        if holds || !self.is_gpu() || compute()? == first { Ok(holds) } else { Err(self.fault()) }
    }

    /// Refuses points outside the subgroup, which `error` names by their index.
    pub(super) fn test_subgroup<G: Member>(
        &self,
        points: &[Affine<G>],
        error: impl FnOnce(usize) -> Error,
    ) -> Result<()> {
        let Some(test) = G::EIGENVALUE.map(SubgroupTest::new) else { return Ok(()) };
        match with_backend!(self.place, backend => backend.outside_subgroup(points, &test))? {
            None => Ok(()),
            Some(index) if in_subgroup(&points[index]) => Err(self.fault()),
            Some(index) => Err(error(index)),
        }
    }

    /// Reads points, which are all in the subgroup.
    pub(super) fn read<G: Member>(&self, array: &PointArray) -> Result<Points<G>> {
        let points = array.read()?;
        self.test_subgroup(&points, |index| array.outside_subgroup(index).into())?;
        Ok(points.into())
    }

    /// The weighted sum of points, the first of which has the number `first`. It is unchecked.
    pub(super) fn sum<G: Member>(
        &self,
        points: &Points<G>,
        first: usize,
        weights: &Weights<G::ScalarField>,
    ) -> Result<Projective<G>> {
        with_backend!(self.place, backend => msm(backend, points, &weights.of(backend, first..first + points.len())?))
    }

    /// Like [`sum`](Self::sum), with the values of Σ first·(ratio·X)^j, for j < n − 1, on a domain of n points.
    pub(super) fn sum_by_values<G: Member>(
        &self,
        points: &Points<G>,
        domain: Domain<G::ScalarField>,
        [first, ratio]: [G::ScalarField; 2],
    ) -> Result<Projective<G>> {
        with_backend!(self.place, backend => {
            let values = Weights::sum_of([Series::new(0..domain.size() - 1, first, ratio)]).of(backend, 0..domain.size())?;
            backend.ntt(&backend.transform(domain, Direction::Forward)?, &values)?;
            backend.bit_reverse(&values)?;
            msm(backend, points, &values)
        })
    }

    /// Returns a GPU's results if they are on the curve, and Σ ρ^i·Q_i is what `expected` makes of ρ.
    fn checked<G: Member>(
        &self,
        results: Vec<Affine<G>>,
        expected: impl FnOnce(G::ScalarField) -> Result<Projective<G>>,
    ) -> Result<Points<G>> {
        let (results, rho) = (Arc::new(results), *secret_scalar()?);
        let is_right = !self.is_gpu()
            || (results.par_iter().all(Affine::is_on_curve)
                && self.sum(&results, 0, &Weights::powers(rho))? == expected(rho)?);
        if is_right { Ok(results) } else { Err(self.fault()) }
    }

    /// first·ratio^i·P_i, where those two may be secret.
    pub(super) fn scale<G: Member>(
        &self,
        points: &Points<G>,
        first: &G::ScalarField,
        ratio: &G::ScalarField,
    ) -> Result<Points<G>> {
        with_backend!(self.place, backend => {
            let scaled = backend.scale_points(points, &powers(backend, points.len(), *first, *ratio, Secret)?)?;
            self.checked(scaled, |rho| msm(backend, points, &powers(backend, points.len(), *first, *ratio * rho, Secret)?))
        })
    }

    /// [`scale`](Self::scale)s an array into another, and gives `emit` each chunk with its piece of that.
    pub(super) fn scale_array<G: Member>(
        &self,
        (from, to): (&PointArray, &ArrayOut),
        [first, ratio]: [&G::ScalarField; 2],
        mut emit: impl FnMut(&[Affine<G>], Piece) -> Result<()>,
    ) -> Result<()> {
        chunks(from).try_for_each(|(range, chunk)| {
            let first = Zeroizing::new(*first * ratio.pow([range.start as u64]));
            let scaled = self.scale::<G>(&self.read(&chunk)?, &first, ratio)?;
            emit(&scaled, to.piece(range.start, &scaled)?)
        })
    }

    /// P_(gap + i) − P_i for each i that has both.
    pub(super) fn differences<G: Member>(
        &self,
        points: &Points<G>,
        gap: usize,
    ) -> Result<Points<G>> {
        let (len, one) = (points.len() - gap, G::ScalarField::ONE);
        let terms = (0..2 * len)
            .into_par_iter()
            .map(|i| if i % 2 == 0 { points[gap + i / 2] } else { -points[i / 2] });
        let terms = proofmill_host::collect(terms).map_err(Error::host_memory("points"))?;
        let starts = Vec::from_iter((0..=2 * len as u32).step_by(2));
        self.checked(
            with_backend!(self.place, backend => backend.sum_runs(&terms, &starts))?,
            |rho| {
                self.sum(
                    points,
                    0,
                    &Weights::sum_of([
                        Series::new(gap..gap + len, one, rho),
                        Series::new(0..len, -one, rho),
                    ]),
                )
            },
        )
    }

    /// For each column j, Σ M_ij·P_i over the rows of some matrices, taken one after another.
    pub(super) fn column_sums<G: Member>(
        &self,
        matrices: &Columns<'_, G::ScalarField>,
        points: &Points<G>,
    ) -> Result<Points<G>> {
        with_backend!(self.place, backend => self.checked(backend.point_product(&matrices.transposed, points)?, |rho| {
            let cpu = &Cpu::new();
            let by_column = cpu.read(&powers(cpu, matrices.transposed.rows(), G::ScalarField::ONE, rho, Public)?)?;
            let rows = matrices.by_row.par_iter().flat_map(|matrix| (0..matrix.rows()).into_par_iter().map(|row| matrix.row(row)));
            let weights: Vec<G::ScalarField> = rows.map(|row| row.map(|(column, value)| value * by_column[column as usize]).sum()).collect();
            msm(backend, points, &backend.vector_of("weights", Scalars::Elements(&weights), Public)?)
        }))
    }

    /// The inverse NTT of points, which `input` gives in chunks of this length. It is unchecked.
    pub(super) fn interpolate<G: Member>(
        &self,
        domain: Domain<G::ScalarField>,
        chunk_len: usize,
        input: impl Fn(Range<usize>) -> Result<Points<G>>,
    ) -> Result<Interpolated<G>> {
        with_backend!(self.place, backend => {
            let mut vector = backend.point_vector("points", domain.size())?;
            for range in cut(domain.size(), chunk_len) {
                backend.write_points(&mut vector, range.start, &input(range)?)?;
            }
            Ok(backend.interpolate_points(domain, vector)?)
        })
    }
}

/// Matrices of one width, and the transpose of them all.
pub(super) struct Columns<'a, F> {
    by_row: &'a [&'a Matrix<F>],
    transposed: SparseMatrix<F>,
}

impl<'a, F: Scalar> Columns<'a, F> {
    /// A counting sort of the terms by column.
    pub(super) fn new(by_row: &'a [&'a Matrix<F>], width: usize) -> Result<Self> {
        let terms: usize = by_row.iter().map(|matrix| matrix.columns.len()).sum();
        if u32::try_from(terms).is_err() {
            return Err(Error::Usage(format!(
                "the circuit has {terms} terms, and the limit is 2^32; make it smaller"
            )));
        }
        let mut starts = vec![0u32; width + 2];
        by_row
            .iter()
            .flat_map(|matrix| &matrix.columns)
            .for_each(|&column| starts[column as usize + 2] += 1);
        (1..starts.len()).for_each(|column| starts[column] += starts[column - 1]);
        let refused = Error::host_memory("the circuit");
        let (mut rows, mut values) = (
            proofmill_host::filled(terms, 0).map_err(&refused)?,
            proofmill_host::filled(terms, F::ZERO).map_err(&refused)?,
        );
        for (number, row) in (0..)
            .zip(by_row.iter().flat_map(|matrix| (0..matrix.rows()).map(|row| matrix.row(row))))
        {
            for (column, value) in row {
                let place = &mut starts[column as usize + 1];
                (rows[*place as usize], values[*place as usize]) = (number, value);
                *place += 1;
            }
        }
        starts.pop();
        Ok(Self {
            by_row,
            transposed: SparseMatrix::new(
                starts,
                rows,
                values,
                by_row.iter().map(|matrix| matrix.rows()).sum(),
            )?,
        })
    }
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use ark_bn254::{Bn254, Fr, G1Affine};
    use ark_ec::AffineRepr;
    use ark_ff::{BigInteger, PrimeField};
    use proofmill_driver::{Emulator, EmulatorOptions};

    use super::*;
    use crate::DeviceChoice;

    #[test]
    fn a_secret_factor_is_cleared_from_the_device() {
        let (factor, points) = (Fr::from(7).pow([12345]), Arc::new(vec![G1Affine::generator(); 8]));
        let remains_after = |work: &(dyn Fn(&Arithmetic<'_>) -> Result<()> + Sync)| {
            let (emulator, forms) = (
                Emulator::new(EmulatorOptions::default()),
                [factor.0, factor.into_bigint()].map(|form| form.to_bytes_le()),
            );
            forms.iter().for_each(|form| emulator.watch(form));
            let engine = Engine::emulated(DeviceChoice::Gpu(Vec::new()), emulator.clone());
            Load::new::<Bn254>(false, 8, 8).run(&engine, work).unwrap();
            forms.iter().any(|form| emulator.contains(form))
        };
        let public = Weights::sum_of([Series::new(0..8, factor, Fr::ONE)]);
        assert!(remains_after(&|arithmetic| arithmetic.sum(&points, 0, &public).map(drop)));
        assert!(!remains_after(&|arithmetic| arithmetic
            .scale(&points, &factor, &Fr::ONE)
            .map(drop)));
    }
}
