//! The objects behind a device's streams, events and kernels.

use std::sync::{PoisonError, RwLock};

use crate::{Error, Result};

/// A list that only grows. Handles are positions in it, so a handle from another device can
/// never dangle.
pub(crate) struct Handles<T>(RwLock<Vec<T>>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> Handles<T> {
    pub fn add(&self, object: T) -> usize {
        let mut objects = self.0.write().unwrap_or_else(PoisonError::into_inner);
        objects.push(object);
        objects.len() - 1
    }

    pub fn get(&self, handle: usize) -> Result<T> {
        let objects = self.0.read().unwrap_or_else(PoisonError::into_inner);
        objects.get(handle).cloned().ok_or_else(foreign_handle)
    }

    pub fn all(&self) -> Vec<T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub(crate) fn foreign_handle() -> Error {
    Error::Call { call: "using a handle", cause: "it belongs to another device".into() }
}
