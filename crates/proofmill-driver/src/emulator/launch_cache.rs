//! Memoised launches, for tests that repeat the same work thousands of times.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    ptr,
    sync::Arc,
};

use parking_lot::Mutex;

use super::{memory::Block, object::HostKernel};
use crate::Shape;

/// The new contents of each allocation passed to a launch, or `None` if it was unchanged.
type Effect = Arc<[Option<Box<[u8]>>]>;

/// A cache of launches' results, which emulators can share. A launch with the same kernel,
/// arguments and memory as an earlier one gets the same result without running. Kernels must access
/// memory only through their pointer parameters, and the host must not touch it while they run.
#[derive(Clone, Default)]
pub struct LaunchCache(Arc<Mutex<HashMap<u64, Effect>>>);

/// Clones are equal.
impl PartialEq for LaunchCache {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for LaunchCache {}

impl std::fmt::Debug for LaunchCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "LaunchCache({} launches)", self.0.lock().len())
    }
}

/// Hashes memory several times faster than `hasher` would. Each step multiplies two words, one of them
/// mixed with the state, and folds the product's halves together. The constants are digits of π.
fn digest(bytes: &[u8], hasher: &mut impl Hasher) {
    let (pairs, rest) = bytes.as_chunks();
    let state = pairs.iter().fold(0x243f_6a88_85a3_08d3, |state: u64, &pair| {
        let pair = u128::from_le_bytes(pair) ^ 0x1319_8a2e_0370_7344_a409_3822_299f_31d0;
        let product = u128::from(state ^ pair as u64) * (pair >> 64);
        product as u64 ^ (product >> 64) as u64
    });
    (bytes.len(), state, rest).hash(hasher);
}

impl LaunchCache {
    /// Applies a launch's cached effect, or else calls `run` and caches its effect. `blocks` are
    /// the allocations that the pointer parameters point into, in order.
    ///
    /// # Safety
    /// Nothing else writes to the blocks meanwhile.
    pub(super) unsafe fn launch<'a>(
        &self,
        (kernel, shape, arguments): (&HostKernel, Shape, &[Vec<u8>]),
        blocks: &'a [Arc<Block>],
        run: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        // SAFETY: the caller vouches for the blocks, and no such slice is kept across a write.
        let contents = |block: &'a Arc<Block>| unsafe { block.contents() };
        let mut hasher = DefaultHasher::new();
        (kernel.identity(), shape.blocks, shape.threads).hash(&mut hasher);
        for (parameter, argument) in kernel.parameters.iter().zip(arguments) {
            let address = argument[..]
                .try_into()
                .ok()
                .filter(|_| parameter.is_pointer)
                .map(usize::from_ne_bytes);
            let place = blocks.iter().enumerate().find_map(|(number, block)| {
                Some((
                    number,
                    address?.checked_sub(block.address()).filter(|&offset| offset < block.bytes)?,
                ))
            });
            place.ok_or(argument).hash(&mut hasher);
        }
        blocks.iter().for_each(|block| digest(contents(block), &mut hasher));

        let known = self.0.lock().get(&hasher.finish()).cloned();
        let Some(effect) = known else {
            let before = Vec::from_iter(blocks.iter().map(|block| contents(block).to_vec()));
            run()?;
            let pairs = blocks.iter().map(contents).zip(before);
            let effect =
                pairs.map(|(after, before)| (after != before).then(|| after.into())).collect();
            self.0.lock().insert(hasher.finish(), effect);
            return Ok(());
        };
        for (block, bytes) in blocks.iter().zip(&*effect) {
            let bytes = bytes.as_deref().unwrap_or_default();
            assert!(bytes.len() <= block.bytes);
            // SAFETY: the bytes fit the block, which the caller vouches for.
            unsafe {
                ptr::copy_nonoverlapping(bytes.as_ptr(), block.start().as_ptr(), bytes.len())
            };
        }
        Ok(())
    }
}
