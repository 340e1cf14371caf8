//! Large vectors of secrets in host memory.

use std::ops::{Deref, DerefMut};

use rayon::prelude::*;

use crate::{Refused, reserved};

/// One core clears this many elements in less time than it takes to wake another.
const CLEARED_AT_ONCE: usize = 1 << 18;

/// A vector that is cleared, by all cores, when it is dropped. One that outgrows its room may leave
/// a copy behind.
#[derive(Clone, Default)]
pub struct Secrets<T: Copy + Default + Send>(Vec<T>);

impl<T: Copy + Default + Send> Secrets<T> {
    /// An empty one. Too little memory is an error, where `Vec` would abort.
    pub fn with_capacity(len: usize) -> Result<Self, Refused> {
        reserved(len).map(Self)
    }

    /// The elements, which won't be cleared.
    pub fn into_inner(mut self) -> Vec<T> {
        std::mem::take(&mut self.0)
    }

    /// Like `retain`, but clears what that would leave beyond the end.
    pub fn keep(&mut self, is_kept: impl Fn(&T) -> bool) {
        let mut len = 0;
        for index in 0..self.len() {
            self[len] = self[index];
            len += usize::from(is_kept(&self[len]));
        }
        clear(&mut self[len..]);
        self.truncate(len);
    }
}

fn clear<T: Copy + Default + Send>(values: &mut [T]) {
    let clear = |values: &mut [T]| {
        values.fill(T::default());
        zeroize::optimization_barrier(values);
    };
    if values.len() <= CLEARED_AT_ONCE {
        clear(values);
    } else {
        values.par_chunks_mut(CLEARED_AT_ONCE).for_each(clear);
    }
}

impl<T: Copy + Default + Send> From<Vec<T>> for Secrets<T> {
    fn from(values: Vec<T>) -> Self {
        Self(values)
    }
}

impl<T: Copy + Default + Send> Deref for Secrets<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Copy + Default + Send> DerefMut for Secrets<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T: Copy + Default + Send> Drop for Secrets<T> {
    fn drop(&mut self) {
        clear(&mut self.0);
    }
}
