//! Vectors in host memory.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use parking_lot::Mutex;
use proofmill_host::Secrets;
use rayon::prelude::*;

use crate::{Result, Scalar, Secrecy, Vector, handles::Storage, host};

/// Elements that are cleared when dropped, if they are secret.
#[derive(Clone)]
pub(crate) struct Elements<T: Copy + Default + Send> {
    pub(crate) values: Secrets<T>,
    secrecy: Secrecy,
}

impl<T: Copy + Default + Send> Elements<T> {
    pub(crate) fn collect(
        name: &str,
        secrecy: Secrecy,
        items: impl IndexedParallelIterator<Item = T>,
    ) -> Result<Self> {
        Ok(Self { values: host::collect(name, items)?.into(), secrecy })
    }
}

impl<T: Copy + Default + Send> Drop for Elements<T> {
    fn drop(&mut self) {
        if self.secrecy == Secrecy::Public {
            std::mem::take(&mut self.values).into_inner();
        }
    }
}

/// Copy-on-write. A reader clones the `Arc` and holds no lock, so one vector can be several of an
/// operation's inputs. A writer copies the elements only if a reader still has them.
type Store<F> = Mutex<Arc<Elements<F>>>;

pub(super) fn zeros<F: Scalar>(name: &str, len: usize, secrecy: Secrecy) -> Result<Vector<F>> {
    let elements = Elements::collect(name, secrecy, rayon::iter::repeat_n(F::ZERO, len))?;
    Ok(Vector::new(Storage::new(name, Store::new(Arc::new(elements))), len, secrecy))
}

/// A vector's elements at one moment.
pub(super) struct View<F: Scalar>(Arc<Elements<F>>, Range<usize>);

impl<F: Scalar> Deref for View<F> {
    type Target = [F];

    fn deref(&self) -> &[F] {
        &self.0.values[self.1.clone()]
    }
}

pub(super) fn view<F: Scalar>(vector: &Vector<F>) -> Result<View<F>> {
    let store = vector.storage.contents::<Store<F>>()?;
    Ok(View(store.lock().clone(), vector.range.clone()))
}

pub(super) fn update<F: Scalar>(vector: &Vector<F>, change: impl FnOnce(&mut [F])) -> Result<()> {
    let mut elements = vector.storage.contents::<Store<F>>()?.lock();
    change(&mut Arc::make_mut(&mut elements).values[vector.range.clone()]);
    Ok(())
}

/// Sets element i to `element(i)`. The closure may hold views of `out` itself.
pub(super) fn replace<F: Scalar>(
    out: &Vector<F>,
    element: impl Fn(usize) -> F + Send + Sync,
) -> Result<()> {
    let new =
        Elements::collect(out.name(), out.secrecy, (0..out.len()).into_par_iter().map(element))?;
    update(out, |old| {
        old.par_chunks_mut(1 << 14)
            .zip(new.values.par_chunks(1 << 14))
            .for_each(|(old, new)| old.copy_from_slice(new))
    })
}
