//! Large vectors.
//!
//! Running out of memory is an error here, where `Vec` would abort. A page fault costs more than
//! filling the page, so these vectors ask for huge pages and are filled by all cores.

use std::mem::MaybeUninit;

use bytemuck::Zeroable;
use rayon::prelude::*;

/// Below this many bytes, waking another thread costs more than it saves.
const MIN_BYTES_PER_THREAD: usize = 8 << 10;

/// How many bytes the allocator refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused(pub usize);

/// An empty vector with room for `len` elements.
pub fn reserved<T>(len: usize) -> Result<Vec<T>, Refused> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| Refused(len.saturating_mul(size_of::<T>())))?;
    Ok(in_huge_pages(vector))
}

/// `len` zeros, whose pages are left untouched. A read from a file fills those faster than one fault at a time.
pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>, Refused> {
    let vector = bytemuck::try_zeroed_vec(len);
    vector.map(in_huge_pages).map_err(|()| Refused(len.saturating_mul(size_of::<T>())))
}

fn in_huge_pages<T>(mut vector: Vec<T>) -> Vec<T> {
    crate::os::prefer_huge_pages(&mut vector);
    vector
}

/// Collects in parallel.
pub fn collect<T: Send>(items: impl IndexedParallelIterator<Item = T>) -> Result<Vec<T>, Refused> {
    let mut vector = reserved(items.len())?;
    vector.par_extend(
        items.with_min_len(MIN_BYTES_PER_THREAD / size_of::<T>().clamp(1, MIN_BYTES_PER_THREAD)),
    );
    Ok(vector)
}

/// `len` copies of a value.
pub fn filled<T: Clone + Send>(len: usize, value: T) -> Result<Vec<T>, Refused> {
    collect(rayon::iter::repeat_n(value, len))
}

/// Runs `job` on every item in parallel, with a scratch state that is reused between calls. Returns
/// the error of the earliest item that fails, whatever the threads' timing.
pub fn for_each_block<T: Send, State: Default, E: Send>(
    items: impl IndexedParallelIterator<Item = T>,
    job: impl Fn(T, &mut State) -> Result<(), E> + Send + Sync,
) -> Result<(), E> {
    // A state may be expensive to create, so each thread gets only a few.
    let share = items.len() / (4 * rayon::current_num_threads());
    let outcomes =
        items.with_min_len(share).map_init(State::default, |state, item| job(item, state));
    outcomes.find_map_first(Result::err).map_or(Ok(()), Err)
}

/// Gives an empty vector `len` elements, for which it has room, in one pass over their memory.
///
/// `fill` gets a scratch state, a block's number, and the block, which holds default values and is
/// still in the cache. State and errors are as in [`for_each_block`]; an error leaves the vector
/// empty.
pub fn fill_in_blocks<T: Copy + Default + Send, State: Default, E: Send>(
    vector: &mut Vec<T>,
    (len, per_block): (usize, usize),
    fill: impl Fn(&mut State, usize, &mut [T]) -> Result<(), E> + Send + Sync,
) -> Result<(), E> {
    assert!(vector.is_empty());
    let blocks = vector.spare_capacity_mut()[..len].par_chunks_mut(per_block).enumerate();
    for_each_block(blocks, |(number, block), state| {
        block.fill(MaybeUninit::new(T::default()));
        // SAFETY: the block has just been initialised.
        #[allow(unsafe_code)]
        fill(state, number, unsafe { block.assume_init_mut() })
    })?;
    // SAFETY: no block failed, so every one was visited.
    #[allow(unsafe_code)]
    unsafe {
        vector.set_len(len)
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_of_any_size_are_filled_or_refused() {
        for len in [0, 1, (2 << 20) + 3] {
            assert!(
                collect((0..len as u32).into_par_iter()).unwrap().into_iter().eq(0..len as u32)
            );
        }
        assert_eq!(filled(1 << 58, 0u64), Err(Refused(1 << 61)));
        assert_eq!((zeroed(3), zeroed::<u64>(1 << 58)), (Ok(vec![0u8; 3]), Err(Refused(1 << 61))));
    }

    #[test]
    fn blocks_are_all_filled_or_the_first_failure_is_named() {
        for (len, first_bad) in [(0, 0), (1, 1), (7000, 1000), (7001, 1000), (7001, 333)] {
            let mut vector = reserved::<usize>(len).unwrap();
            let outcome = fill_in_blocks(&mut vector, (len, 7), |(): &mut (), number, block| {
                block.iter_mut().zip(7 * number..).for_each(|(slot, index)| *slot += index);
                if number < first_bad { Ok(()) } else { Err(number) }
            });
            let is_whole = len <= 7 * first_bad;
            assert_eq!(outcome, if is_whole { Ok(()) } else { Err(first_bad) });
            assert!(vector.into_iter().eq(0..if is_whole { len } else { 0 }));
        }
    }
}
