//! The slice of an MSM that the host's cores sum while the GPUs sum the others.

use std::{
    ops::Range,
    panic,
    sync::Arc,
    thread::{self, JoinHandle},
};

use ark_ec::short_weierstrass::Projective;
use zeroize::Zeroizing;

use crate::{
    BaseList, Gpu, Group, Instructions, Result, Scalar, Secrecy, Vector,
    cpu::{Elements, Integers},
    error::no_thread,
    gpu::{ops::vector::read_into, workers},
};

/// A sum that a thread is working on. Dropping it waits, so no secret outlasts its job.
pub(super) struct HostSum<G: Group>(Option<JoinHandle<Result<Zeroizing<Projective<G>>>>>);

impl<G: Group> HostSum<G> {
    pub(super) fn start(
        integers: &Arc<Integers<G::ScalarField>>,
        list: &BaseList<G>,
        window: Range<usize>,
    ) -> Result<Self> {
        let (integers, list, threads) =
            (integers.clone(), list.clone(), rayon::current_num_threads());
        let sum = move || {
            workers::isolated(threads, || integers.sum(&list, &window).map(Zeroizing::new))?
        };
        let thread = thread::Builder::new().spawn(sum).map_err(no_thread)?;
        Ok(Self(Some(thread)))
    }

    pub(super) fn wait(mut self) -> Result<Zeroizing<Projective<G>>> {
        let thread = self.0.take().expect("it is joined once");
        thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    }
}

impl<G: Group> Drop for HostSum<G> {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

pub(super) fn host_digits<F: Scalar>(
    gpu: &Gpu,
    scalars: &Vector<F>,
    slice: Range<usize>,
    secrecy: Secrecy,
) -> Result<Arc<Integers<F>>> {
    let zeros = rayon::iter::repeat_n(F::ZERO, slice.len());
    let mut elements = Elements::collect(scalars.name(), secrecy, zeros)?;
    read_into(gpu, &scalars.part(slice.clone())?, &mut elements.values)?;
    Integers::new(scalars.name(), Instructions::default(), &elements.values, slice).map(Arc::new)
}
