//! What the provers are written with, for authors of other proof systems.
//!
//! Write a [`Task`] against [`Backend`] and its [`Toolkit`], and give it to [`Engine::compute`].

use ark_ec::short_weierstrass::{Affine, Projective};
pub use proofmill_compute::{
    Arrival, Backend, BaseList, Bases, Buckets, Cpu, Digits, Direction, Domain, Error, Formula,
    Glv, Group, Interpolated, MAX_RUN, Matrix, MsmPlan, Needs, Order, Packed, Pending, Points,
    Pointwise, Program, Result, Scalar, Scalars, Scan, Secrecy, Sorted, SparseMatrix, SubgroupTest,
    Term, Terms, Toolkit, Transform, Vector, limbs,
};

use crate::{
    Engine,
    engine::{Effort, Place, Work, fingerprint, with_backend},
};

/// Work for any back end.
pub trait Task: Sync {
    /// What it gives.
    type Output: Send;

    /// All that it has on a back end at once, from which its memory is planned.
    fn needs(&self) -> Needs;

    /// Kernels to compile in parallel beforehand. Others are compiled when they are first used.
    fn programs(&self) -> Vec<Program> {
        Vec::new()
    }

    /// Does the work. It may be called again: with less memory, on another GPU, or on the CPU.
    fn run(&self, backend: &impl Backend) -> Result<Self::Output>;
}

struct Msm<'a, G: Group>(BaseList<G>, &'a [G::ScalarField]);

impl<G: Group> Task for Msm<'_, G> {
    type Output = Projective<G>;

    fn needs(&self) -> Needs {
        Needs::new::<G::ScalarField>().vectors(1, self.1.len()).msm(&self.0, self.1.len())
    }

    fn run(&self, backend: &impl Backend) -> Result<Projective<G>> {
        backend
            .msm_from_host(
                &backend.bases("bases", &self.0)?,
                Scalars::Elements(self.1),
                Secrecy::Secret,
            )?
            .wait()
    }
}

struct Ntt<'a, F>(Domain<F>, Direction, &'a [F]);

impl<F: Scalar> Task for Ntt<'_, F> {
    type Output = Vec<F>;

    fn needs(&self) -> Needs {
        Needs::new::<F>().vectors(1, self.2.len()).transform(self.0)
    }

    fn run(&self, backend: &impl Backend) -> Result<Vec<F>> {
        let &Self(domain, direction, elements) = self;
        let vector = backend.vector_of("elements", Scalars::Elements(elements), Secrecy::Secret)?;
        let reverse_if =
            |when| if direction == when { backend.bit_reverse(&vector) } else { Ok(()) };
        reverse_if(Direction::Inverse)?;
        backend.ntt(&backend.transform(domain, direction)?, &vector)?;
        reverse_if(Direction::Forward)?;
        backend.read(&vector)
    }
}

impl Engine {
    /// One MSM. A GPU uploads the bases and computes it twice, so that a fault can't give a wrong sum.
    /// For more than one, write a [`Task`].
    pub fn msm<G: Group>(
        &self,
        bases: &[Affine<G>],
        scalars: &[G::ScalarField],
    ) -> crate::Result<Projective<G>> {
        self.compute_confirmed(&Msm(BaseList::new(bases.to_vec()), scalars), |&sum| sum)
    }

    /// One transform, with both its input and its output in natural order. A GPU computes it twice.
    pub fn ntt<F: Scalar>(
        &self,
        domain: Domain<F>,
        direction: Direction,
        elements: &[F],
    ) -> crate::Result<Vec<F>> {
        self.compute_confirmed(&Ntt(domain, direction, elements), |values| fingerprint(values))
    }

    /// Runs a task like a proof: under a lease, within the budget, and elsewhere after a fault. Only the
    /// caller knows how to check its result, as a proof system does with its verifier. Arguments that
    /// don't fit are [`Usage`](crate::Error::Usage).
    pub fn compute<T: Task>(&self, task: &T) -> crate::Result<T::Output> {
        self.run(&Work::new(Effort::Repeated, &task.programs()), |place| {
            place.job(&task.needs(), |place| run_task(task, place))
        })
    }

    fn compute_confirmed<T: Task, S: PartialEq>(
        &self,
        task: &T,
        summary: impl Fn(&T::Output) -> S + Sync,
    ) -> crate::Result<T::Output> {
        self.run(&Work::new(Effort::Repeated, &task.programs()), |place| {
            place.confirmed_job(&task.needs(), &summary, |place| run_task(task, place))
        })
    }
}

fn run_task<T: Task>(task: &T, place: &Place) -> crate::Result<T::Output> {
    with_backend!(place, backend => task.run(backend)).map_err(|error| match error {
        Error::Mismatch(_) | Error::NotInTable { .. } => crate::Error::Usage(error.to_string()),
        other => other.into(),
    })
}
