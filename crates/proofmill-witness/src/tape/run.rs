//! Running a tape's pieces.
//!
//! No code makes this panic or reach outside its memory: slots are taken modulo a frame's size, which is a power
//! of two, and places outside the store read as zero.

use std::{
    hint::select_unpredictable,
    sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::{
    Class, Piece, Program, Source, StoreSize,
    opcode::{DOT_LEN, OTHERS, Opcode, WIDE_SLOT},
};
use crate::{
    field::{Field, Operator, Wide},
    host::Stop,
    watch::Watch,
};

/// Tails with less code than this in all take less time than waking other threads.
const MIN_PARALLEL_WORDS: usize = 1 << 18;
/// A tape's first run may be the process's only one, and would also have to start those threads.
const MIN_PARALLEL_WORDS_AT_FIRST: usize = 1 << 23;

/// The wires, and what heads leave for their tails. Each place has one writer, and is read only by that call's
/// tail or after all tails. The atomics merely let threads share it.
#[derive(Default)]
pub(super) struct Store {
    bits: Vec<AtomicU8>,
    limbs: Vec<AtomicU64>,
}

impl Store {
    #[inline(always)]
    pub(super) fn bit(&self, index: usize) -> u64 {
        self.bits.get(index).map_or(0, |bit| bit.load(Relaxed).into())
    }

    #[inline(always)]
    pub(super) fn limb(&self, index: usize) -> u64 {
        self.limbs.get(index).map_or(0, |limb| limb.load(Relaxed))
    }

    #[inline(always)]
    fn four_limbs(&self, index: usize) -> Option<&[AtomicU64; 4]> {
        self.limbs.get(index..)?.first_chunk()
    }

    #[inline(always)]
    pub(super) fn wide(&self, index: usize) -> Wide {
        self.four_limbs(index).map_or(Wide::ZERO, |limbs| {
            Wide([
                limbs[0].load(Relaxed),
                limbs[1].load(Relaxed),
                limbs[2].load(Relaxed),
                limbs[3].load(Relaxed),
            ])
        })
    }

    pub(super) fn get(&self, source: Source) -> Wide {
        let index = source.index() as usize;
        match source.class() {
            Class::Bit => Wide([self.bit(index), 0, 0, 0]),
            Class::Word => Wide([self.limb(index), 0, 0, 0]),
            Class::Wide => self.wide(index),
        }
    }
}

#[derive(Default)]
struct Frame {
    words: Vec<i64>,
    wides: Vec<Wide>,
}

impl Frame {
    /// The slot that a mark names. A word is its sign's extension.
    #[inline(always)]
    fn get(&self, slot: u32, mark: u32) -> Wide {
        if mark & WIDE_SLOT == 0 {
            self.words.get(slot as usize).map_or(Wide::ZERO, |&word| word.into())
        } else {
            self.wides.get((slot & !WIDE_SLOT) as usize).copied().unwrap_or_default()
        }
    }

    #[inline(always)]
    fn set(&mut self, slot: u32, mark: u32, value: Wide) {
        if mark & WIDE_SLOT == 0 {
            self.words.get_mut(slot as usize).map(|word| *word = value.0[0] as i64)
        } else {
            self.wides.get_mut((slot & !WIDE_SLOT) as usize).map(|wide| *wide = value)
        };
    }
}

/// Memory that is kept between runs, since fresh pages cost more than a run. It is cleared after each.
#[derive(Default)]
pub(crate) struct Workspace {
    stores: Mutex<Vec<Store>>,
    frames: Mutex<Vec<Frame>>,
}

/// A tail that has yet to run.
struct Tail {
    piece: usize,
    base: [usize; 2],
}

struct Runner<'a> {
    field: &'a Field,
    pieces: &'a [Piece],
    store: &'a Store,
    workspace: &'a Workspace,
    watch: &'a Watch,
    min_parallel_words: usize,
}

/// Runs the last piece, and gives `finish` its store, its results, and whether all of its checks passed.
pub(super) fn with_store<T>(
    field: &Field,
    pieces: &[Piece],
    arguments: &[Wide],
    workspace: &Workspace,
    watch: &Watch,
    finish: impl FnOnce(&Store, Vec<Wide>, bool) -> Result<T, Stop>,
) -> Result<T, Stop> {
    let (piece, last) = (pieces.last().ok_or(Stop::Irregular)?, pieces.len() - 1);
    if piece.store.bytes() > watch.limits.memory {
        return Err(Stop::OutOfMemory);
    }
    let kept = workspace.stores.lock().pop();
    let min_parallel_words =
        if kept.is_some() { MIN_PARALLEL_WORDS } else { MIN_PARALLEL_WORDS_AT_FIRST };
    let (mut store, StoreSize { bits, limbs }) = (kept.unwrap_or_default(), piece.store);
    let (bits, limbs) = (bits as usize, limbs as usize);
    store.bits.try_reserve(bits.saturating_sub(store.bits.len())).map_err(|_| Stop::Refused)?;
    store.limbs.try_reserve(limbs.saturating_sub(store.limbs.len())).map_err(|_| Stop::Refused)?;
    store.bits.resize_with(bits, AtomicU8::default);
    store.limbs.resize_with(limbs, AtomicU64::default);

    let (runner, mut tails) =
        (Runner { field, pieces, store: &store, workspace, watch, min_parallel_words }, Vec::new());
    let mut results = Vec::new();
    let outcome = runner.with_frame(&piece.head, |frame| {
        piece
            .head
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(&slot, &value)| frame.set(slot, slot, value));
        let has_passed = runner.head(last, frame, [0, 0], &mut tails)?;
        results.extend(piece.head.results.iter().map(|&slot| frame.get(slot, slot)));
        Ok(has_passed)
    });
    let outcome =
        outcome.and_then(|has_passed| finish(&store, results, has_passed && runner.tails(&tails)?));
    store.bits.iter_mut().for_each(|bit| *bit.get_mut() = 0);
    store.limbs.iter_mut().for_each(|limb| *limb.get_mut() = 0);
    workspace.stores.lock().push(store);
    outcome
}

/// The last piece's results, and whether all of its checks passed.
pub(crate) fn evaluate(
    field: &Field,
    pieces: &[Piece],
    arguments: &[Wide],
    workspace: &Workspace,
    watch: &Watch,
) -> Result<(Vec<Wide>, bool), Stop> {
    with_store(field, pieces, arguments, workspace, watch, |_, results, has_passed| {
        Ok((results, has_passed))
    })
}

/// Takes a run's instructions, of N words each, off the front of the code.
#[inline(always)]
fn take<'a, const N: usize>(code: &mut &'a [u32], count: usize) -> Result<&'a [[u32; N]], Stop> {
    code.split_off(..N * count).map(|run| run.as_chunks().0).ok_or(Stop::Irregular)
}

impl Runner<'_> {
    fn with_frame<T>(&self, program: &Program, work: impl FnOnce(&mut Frame) -> T) -> T {
        let (mut frame, [words, wides]) = (
            self.workspace.frames.lock().pop().unwrap_or_default(),
            program.slots.map(|n| n as usize),
        );
        frame.words.resize(frame.words.len().max(words.next_power_of_two()), 0);
        frame.wides.resize(frame.wides.len().max(wides.next_power_of_two()), Wide::ZERO);
        let outcome = work(&mut frame);
        frame.words[..words].fill(0);
        frame.wides[..wides].fill(Wide::ZERO);
        self.workspace.frames.lock().push(frame);
        outcome
    }

    fn head(
        &self,
        piece: usize,
        frame: &mut Frame,
        base: [usize; 2],
        tails: &mut Vec<Tail>,
    ) -> Result<bool, Stop> {
        if !self.pieces[piece].tail.code.is_empty() {
            tails.push(Tail { piece, base });
        }
        if tails.len() * size_of::<Tail>() > self.watch.limits.memory {
            return Err(Stop::OutOfMemory);
        }
        self.execute(piece, &self.pieces[piece].head, frame, base, tails)
    }

    fn tails(&self, tails: &[Tail]) -> Result<bool, Stop> {
        let run = |&Tail { piece, base }: &Tail| {
            let (program, mut inner) = (&self.pieces[piece].tail, Vec::new());
            Ok(self.with_frame(program, |frame| {
                self.execute(piece, program, frame, base, &mut inner)
            })? && self.tails(&inner)?)
        };
        let words: usize = tails.iter().map(|tail| self.pieces[tail.piece].tail.code.len()).sum();
        if tails.len() > 1 && words >= self.min_parallel_words && rayon::current_num_threads() > 1 {
            tails.par_iter().map(run).try_reduce(|| true, |a, b| Ok(a && b))
        } else {
            tails.iter().try_fold(true, |all, tail| Ok(all && run(tail)?))
        }
    }

    #[inline(never)]
    fn call(
        &self,
        caller: usize,
        code: &mut &[u32],
        frame: &mut Frame,
        base: [usize; 2],
        tails: &mut Vec<Tail>,
    ) -> Result<(), Stop> {
        let [piece, bits, limbs] = take(code, 1)?[0].map(|word| word as usize);
        let program = &self.pieces[..caller].get(piece).ok_or(Stop::Irregular)?.head;
        let arguments = take::<1>(code, program.parameters.len())?.as_flattened();
        let (&[failure], results) =
            (&take(code, 1)?[0], take::<1>(code, program.results.len())?.as_flattened());
        self.with_frame(program, |inner| {
            program
                .parameters
                .iter()
                .zip(arguments)
                .for_each(|(&to, &from)| inner.set(to, to, frame.get(from, to)));
            let has_passed = self.head(piece, inner, [base[0] + bits, base[1] + limbs], tails)?;
            frame.set(failure, 0, i64::from(!has_passed).into());
            program
                .results
                .iter()
                .zip(results)
                .for_each(|(&from, &to)| frame.set(to, from, inner.get(from, from)));
            Ok(())
        })
    }

    /// Returns whether its checks passed.
    fn execute(
        &self,
        piece: usize,
        program: &Program,
        frame: &mut Frame,
        base: [usize; 2],
        tails: &mut Vec<Tail>,
    ) -> Result<bool, Stop> {
        self.watch.check()?;
        let (mut code, mut has_failed) = (&program.code[..], false);
        while let Some(calls) =
            self.straight(&mut code, program.slots, frame, base, &mut has_failed)?
        {
            (0..calls).try_for_each(|_| self.call(piece, &mut code, frame, base, tails))?;
        }
        Ok(!has_failed)
    }

    /// Runs code to its end, or to a run of calls, whose length it returns.
    fn straight(
        &self,
        rest: &mut &[u32],
        slots: [u32; 2],
        frame: &mut Frame,
        base: [usize; 2],
        has_failed: &mut bool,
    ) -> Result<Option<usize>, Stop> {
        let (field, store, mut code) = (self.field, self.store, *rest);
        let [word_len, wide_len] = slots.map(|count| (count as usize).next_power_of_two());
        let (words, wides) = (&mut frame.words[..word_len], &mut frame.wides[..wide_len]);
        let (Some(word_mask), Some(wide_mask)) =
            (words.len().checked_sub(1), wides.len().checked_sub(1))
        else {
            return Err(Stop::Irregular);
        };
        let bits = store.bits.get(base[0]..).unwrap_or_default();
        let store_bits = |index: u32, count: u32, word: u64| {
            let places = bits.iter().skip(index as usize).take(count.min(64) as usize);
            places.zip(0..).for_each(|(bit, place)| bit.store((word >> place) as u8 & 1, Relaxed));
        };
        macro_rules! w {
            ($slot:expr) => {
                words[$slot as usize & word_mask]
            };
        }
        macro_rules! z {
            ($slot:expr) => {
                wides[$slot as usize & wide_mask]
            };
        }
        let low_bits = |word: u64, width: u32| (word & !u64::MAX.unbounded_shl(width)) as i64;
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let other = |index: u32| OTHERS.get(index as usize).copied().unwrap_or(Operator::BitAnd);
        while let Some(&header) = code.split_off_first() {
            let count = (header >> 8) as usize;
            macro_rules! each {
                ([$($operand:pat),+] => $body:expr) => {
                    for &[$($operand),+] in take(&mut code, count)? { $body }
                };
            }
            match *Opcode::ALL.get(header as u8 as usize).ok_or(Stop::Irregular)? {
                Opcode::WordConstant => {
                    each!([low, high, to] => w!(to) = join(low, high) as i64)
                }
                Opcode::MulAdd => {
                    each!([a, b, c, to] => w!(to) = w!(a).wrapping_mul(w!(b)).wrapping_add(w!(c)))
                }
                Opcode::Dot => {
                    for [first, pairs @ .., to] in take::<{ 2 * DOT_LEN + 2 }>(&mut code, count)? {
                        let products =
                            pairs.as_chunks().0.iter().map(|&[a, b]| w!(a).wrapping_mul(w!(b)));
                        w!(*to) = products.fold(0, i64::wrapping_add).wrapping_add(w!(*first));
                    }
                }
                Opcode::WordBits => {
                    each!([shift, width, a, to] => w!(to) = low_bits((w!(a) as u64).wrapping_shr(shift), width))
                }
                Opcode::Lookup => each!([table, a, b, c, to] => {
                    let row = (w!(a) | w!(b) << 1 | w!(c) << 2) as u32;
                    w!(to) = (table.wrapping_shr(row) & 1).into();
                }),
                Opcode::WordSelect => {
                    each!([bit, a, b, to] => w!(to) = select_unpredictable(w!(bit) != 0, w!(a), w!(b)))
                }
                Opcode::WordIsNonZero => each!([a, to] => w!(to) = (w!(a) != 0).into()),
                Opcode::WordOther => {
                    each!([index, a, b, to] => w!(to) = other(index).on_words(w!(a), w!(b)).unwrap_or(0))
                }
                Opcode::WideConstant => {
                    for &[a, b, c, d, e, f, g, h, to] in take(&mut code, count)? {
                        z!(to) = Wide([join(a, b), join(c, d), join(e, f), join(g, h)]);
                    }
                }
                Opcode::Widen => each!([a, to] => z!(to) = w!(a).into()),
                Opcode::Truncate => each!([a, to] => w!(to) = z!(a).0[0] as i64),
                Opcode::Reduce => each!([a, to] => z!(to) = field.residue(z!(a))),
                Opcode::Center => each!([a, to] => z!(to) = field.signed(z!(a))),
                Opcode::ToMontgomery => each!([a, to] => z!(to) = field.to_montgomery(z!(a))),
                Opcode::FromMontgomery => each!([a, to] => z!(to) = field.to_residue(z!(a))),
                Opcode::WideAdd => each!([a, b, to] => z!(to) = z!(a) + z!(b)),
                Opcode::WideSub => each!([a, b, to] => z!(to) = z!(a) - z!(b)),
                Opcode::WideMul => each!([a, b, to] => z!(to) = z!(a) * z!(b)),
                Opcode::WideBits => {
                    each!([shift, width, a, to] => z!(to) = (z!(a) >> shift) & Wide::mask(width))
                }
                Opcode::WideBitsToWord => {
                    each!([shift, width, a, to] => w!(to) = low_bits(z!(a).word_at(shift), width))
                }
                Opcode::WideSelect => {
                    each!([bit, a, b, to] => z!(to) = z!(select_unpredictable(w!(bit) != 0, a, b)))
                }
                Opcode::WideIsNonZero => each!([a, to] => w!(to) = (!z!(a).is_zero()).into()),
                Opcode::WideOther => {
                    for &[index, a, b, to] in take(&mut code, count)? {
                        z!(to) = field.apply(other(index), z!(a), z!(b));
                        // A power is the one instruction that can be slow.
                        if other(index) == Operator::Pow {
                            self.watch.check()?;
                        }
                    }
                }
                Opcode::FieldAdd => {
                    each!([a, b, to] => z!(to) = Wide(field.montgomery.add(z!(a).0, z!(b).0)))
                }
                Opcode::FieldSub => each!([a, b, to] => z!(to) = field.residue(z!(a) - z!(b))),
                Opcode::FieldMul => each!([a, b, to] => z!(to) = field.product(z!(a), z!(b))),
                Opcode::FieldInvert => {
                    let run = take::<2>(&mut code, count)?;
                    let mut batch = Zeroizing::new(Vec::from_iter(run.iter().map(|&[a, _]| z!(a))));
                    field.invert_all(&mut batch);
                    run.iter().zip(batch.iter()).for_each(|(&[_, to], &inverse)| z!(to) = inverse);
                }
                Opcode::WordInvert => {
                    let run = take::<2>(&mut code, count)?;
                    let large = run
                        .iter()
                        .map(|&[a, _]| w!(a))
                        .filter(|&word| field.small_inverse(word).is_none());
                    let mut batch = Zeroizing::new(Vec::with_capacity(large.clone().count()));
                    batch.extend(large.map(|word| field.to_montgomery(field.residue(word.into()))));
                    field.invert_all(&mut batch);
                    let mut inverses = batch.iter().map(|&inverse| field.to_residue(inverse));
                    for &[a, to] in run {
                        z!(to) = field
                            .small_inverse(w!(a))
                            .or_else(|| inverses.next())
                            .unwrap_or_default();
                    }
                }
                Opcode::CheckWord => each!([a] => *has_failed |= w!(a) != 0),
                Opcode::CheckWide => each!([a] => *has_failed |= !z!(a).is_zero()),
                Opcode::StoreBit => {
                    each!([index, a] => if let Some(bit) = bits.get(index as usize) {
                        bit.store(w!(a) as u8 & 1, Relaxed);
                    })
                }
                Opcode::StoreWord => {
                    each!([index, a] => if let Some(limb) = store.limbs.get(base[1] + index as usize) {
                        limb.store(w!(a) as u64, Relaxed);
                    })
                }
                Opcode::StoreWide => {
                    each!([index, a] => if let Some(limbs) = store.four_limbs(base[1] + index as usize) {
                        limbs.iter().zip(z!(a).0).for_each(|(limb, value)| limb.store(value, Relaxed));
                    })
                }
                Opcode::StoreWordBits => {
                    each!([index, shift, count, a] => store_bits(index, count, (w!(a) as u64).wrapping_shr(shift)))
                }
                Opcode::StoreWideBits => {
                    each!([index, shift, count, a] => store_bits(index, count, z!(a).word_at(shift)))
                }
                Opcode::LoadBit => {
                    each!([index, to] => w!(to) = store.bit(base[0] + index as usize) as i64)
                }
                Opcode::LoadWord => {
                    each!([index, to] => w!(to) = store.limb(base[1] + index as usize) as i64)
                }
                Opcode::LoadWide => {
                    each!([index, to] => z!(to) = store.wide(base[1] + index as usize))
                }
                Opcode::Call => {
                    *rest = code;
                    return Ok(Some(count));
                }
            }
        }
        Ok(None)
    }
}
