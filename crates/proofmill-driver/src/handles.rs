//! The objects behind a device's streams, events, kernels and graphs.

use std::collections::HashMap;

use parking_lot::RwLock;

use crate::{Error, Result};

/// An append-only list. Handles are indices into it, so even another device's can't dangle.
pub(crate) struct Handles<T>(RwLock<Vec<T>>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> Handles<T> {
    pub fn add(&self, object: T) -> usize {
        let mut objects = self.0.write();
        objects.push(object);
        objects.len() - 1
    }

    pub fn get(&self, handle: usize) -> Result<T> {
        let objects = self.0.read();
        objects.get(handle).cloned().ok_or_else(foreign_handle)
    }

    pub fn all(&self) -> Vec<T> {
        self.0.read().clone()
    }
}

/// Objects that can be removed. Handles are never reused, so these can't dangle either.
pub(crate) struct Transient<T> {
    objects: HashMap<usize, T>,
    made: usize,
}

impl<T> Default for Transient<T> {
    fn default() -> Self {
        Self { objects: HashMap::new(), made: 0 }
    }
}

impl<T> Transient<T> {
    pub fn add(&mut self, object: T) -> usize {
        self.made += 1;
        self.objects.insert(self.made, object);
        self.made
    }

    pub fn get(&self, handle: usize) -> Result<&T> {
        self.objects.get(&handle).ok_or_else(foreign_handle)
    }

    pub fn remove(&mut self, handle: usize) -> Result<T> {
        self.objects.remove(&handle).ok_or_else(foreign_handle)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.objects.drain().map(|(_, object)| object)
    }
}

pub(crate) fn foreign_handle() -> Error {
    Error::Call { call: "using a handle", cause: "it belongs to another device".into() }
}
