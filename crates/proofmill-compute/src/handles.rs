//! Typed handles to the named slots in which a back end keeps data.
//!
//! A slot is released with its last handle. Each handle carries its shape, so that arguments are
//! checked in one place for every back end.

use std::{any::Any, fmt, marker::PhantomData, ops::Range, sync::Arc};

use crate::{
    Direction, Domain, Error, Group, Order, Result, Scalar, Secrecy, error::require,
    windows::Windows,
};

/// What a handle points to: a name, and contents whose type only their back end knows.
#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) name: Arc<str>,
    contents: Arc<dyn Any + Send + Sync>,
}

impl Storage {
    pub(crate) fn new(name: &str, contents: impl Any + Send + Sync) -> Self {
        Self { name: name.into(), contents: Arc::new(contents) }
    }

    pub(crate) fn contents<T: Any>(&self) -> Result<&T> {
        self.contents.downcast_ref().ok_or_else(|| self.foreign())
    }

    pub(crate) fn foreign(&self) -> Error {
        Error::Mismatch(format!("\"{}\" belongs to another back end", self.name))
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// A vector of field elements, or a part of one. Clones and parts share their elements.
#[derive(Clone, Debug)]
pub struct Vector<F> {
    pub(crate) storage: Storage,
    pub(crate) range: Range<usize>,
    pub(crate) secrecy: Secrecy,
    field: PhantomData<F>,
}

impl<F> Vector<F> {
    pub(crate) fn new(storage: Storage, len: usize, secrecy: Secrecy) -> Self {
        Self { storage, range: 0..len, secrecy, field: PhantomData }
    }

    /// The slot's name.
    pub fn name(&self) -> &str {
        &self.storage.name
    }

    /// Whether it is cleared when released.
    pub fn secrecy(&self) -> Secrecy {
        self.secrecy
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The elements in this range.
    pub fn part(&self, range: Range<usize>) -> Result<Self> {
        require!(
            range.start <= range.end && range.end <= self.len(),
            "{range:?} is outside the {} elements of \"{}\"",
            self.len(),
            self.name()
        );
        let range = self.range.start + range.start..self.range.start + range.end;
        Ok(Self { storage: self.storage.clone(), range, secrecy: self.secrecy, field: PhantomData })
    }

    pub(crate) fn check_len(&self, len: usize) -> Result<()> {
        require!(
            self.len() == len,
            "\"{}\" has {} elements where {len} are needed",
            self.name(),
            self.len()
        );
        Ok(())
    }

    /// Checks that an input has this vector's length, and can be read while this is written. They
    /// may be the very same elements, unless the operation moves elements (`is_moved`).
    pub(crate) fn check_input(&self, input: &Self, is_moved: bool) -> Result<()> {
        input.check_len(self.len())?;
        require!(
            !self.overlaps(input) || (self.range == input.range && !is_moved),
            "the output overlaps a shifted part of \"{}\"",
            input.name()
        );
        Ok(())
    }

    /// Checks that this vector has room for another's elements at a stride, and doesn't hold them.
    pub(crate) fn check_spread(&self, from: &Self, stride: usize) -> Result<()> {
        require!(
            stride > 0 && from.len() <= self.len().div_ceil(stride) && !self.overlaps(from),
            "\"{}\" has no room of its own for \"{}\" at a stride of {stride}",
            self.name(),
            from.name()
        );
        Ok(())
    }

    /// The length of each vector, if this is a batch of `count`.
    pub(crate) fn len_in_batch(&self, count: usize) -> Result<usize> {
        require!(
            count > 0 && self.len().is_multiple_of(count),
            "the {} elements of \"{}\" are no batch of {count} vectors",
            self.len(),
            self.name()
        );
        Ok(self.len() / count)
    }

    /// The vectors of a batch of `count`.
    pub fn split(&self, count: usize) -> Result<Vec<Self>> {
        let len = self.len_in_batch(count)?;
        (0..count).map(|index| self.part(index * len..(index + 1) * len)).collect()
    }

    /// The logarithm of a length that must be a power of two.
    pub(crate) fn log_len(&self) -> Result<u32> {
        require!(
            self.len().is_power_of_two(),
            "\"{}\" has {} elements, which is no power of two",
            self.name(),
            self.len()
        );
        Ok(self.len().ilog2())
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage.contents, &other.storage.contents)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

/// A sparse matrix on a back end.
#[derive(Clone, Debug)]
pub struct Matrix<F> {
    pub(crate) storage: Storage,
    pub(crate) rows: usize,
    pub(crate) width: usize,
    pub(crate) field: PhantomData<F>,
}

impl<F> Matrix<F> {
    /// Checks the arguments of a batch of products, and returns how many bits of a row's number to
    /// reverse.
    pub(crate) fn check_product(
        &self,
        out: &Vector<F>,
        order: Order,
        vector: &Vector<F>,
        batch: usize,
    ) -> Result<u32> {
        out.len_in_batch(batch)?;
        out.check_len(self.rows.saturating_mul(batch))?;
        vector.check_len(self.width.saturating_mul(batch))?;
        require!(
            !out.overlaps(vector),
            "a matrix product can't overwrite its input \"{}\"",
            vector.name()
        );
        if order == Order::BitReversed { out.part(0..self.rows)?.log_len() } else { Ok(0) }
    }
}

/// The twiddles for transforms in one direction over one domain.
#[derive(Clone, Debug)]
pub struct Transform<F> {
    pub(crate) storage: Storage,
    pub(crate) domain: Domain<F>,
    pub(crate) direction: Direction,
}

impl<F: Copy> Transform<F> {
    /// Its domain.
    pub fn domain(&self) -> Domain<F> {
        self.domain
    }
}

/// A [`BaseList`](crate::BaseList) on a back end, or a part of one.
pub struct Bases<G> {
    pub(crate) storage: Storage,
    /// The list's first scalar.
    first: usize,
    /// The range of the whole list's scalars that this part covers.
    pub(crate) window: Range<usize>,
    group: PhantomData<G>,
}

impl<G> Bases<G> {
    pub(crate) fn new(storage: Storage, scalars: Range<usize>) -> Self {
        Self { storage, first: scalars.start, window: 0..scalars.end, group: PhantomData }
    }

    /// The slot's name.
    pub fn name(&self) -> &str {
        &self.storage.name
    }

    /// The scalars that it covers.
    pub fn scalars(&self) -> Range<usize> {
        self.first.saturating_sub(self.window.start).min(self.window.len())..self.window.len()
    }

    /// The bases of a range of the scalars, for an MSM over a vector of that range's length.
    pub fn part(&self, range: Range<usize>) -> Result<Self> {
        require!(
            range.start <= range.end && range.end <= self.window.len(),
            "{range:?} is outside the {} bases of \"{}\"",
            self.window.len(),
            self.name()
        );
        let window = self.window.start + range.start..self.window.start + range.end;
        Ok(Self { storage: self.storage.clone(), window, ..*self })
    }
}

/// Where a slice of an MSM is summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Worker {
    Host,
    Gpu(usize),
}

/// One slice of an MSM's scalars, recoded into digits.
#[derive(Debug)]
pub struct Digits<F> {
    pub(crate) storage: Storage,
    pub(crate) slice: Range<usize>,
    pub(crate) worker: Worker,
    pub(crate) windows: Windows,
    pub(crate) secrecy: Secrecy,
    pub(crate) field: PhantomData<F>,
}

/// A slice's digits, grouped by bucket. It serves any number of base lists, in any group.
#[derive(Debug)]
pub struct Sorted<F>(pub(crate) Digits<F>);

/// The running state of one MSM.
pub struct Buckets<G> {
    pub(crate) storage: Storage,
    pub(crate) windows: Windows,
    pub(crate) secrecy: Secrecy,
    pub(crate) group: PhantomData<G>,
}

impl<G: Group> Buckets<G> {
    pub(crate) fn check_accumulation<F: Scalar>(&self, sorted: &Sorted<F>) -> Result<()> {
        let same = (self.windows, self.secrecy) == (sorted.0.windows, sorted.0.secrecy);
        if same { Ok(()) } else { Err(self.unrelated_to(sorted)) }
    }

    pub(crate) fn unrelated_to<F>(&self, Sorted(digits): &Sorted<F>) -> Error {
        Error::Mismatch(format!(
            "the buckets \"{}\" and the digits of \"{}\" come from different plans",
            self.storage.name, digits.storage.name
        ))
    }
}
