//! The Cooley–Tukey number-theoretic transform, as a tree of remainders.
//!
//! A node holds low + X^m·high, and its children 2·node and 2·node + 1 hold low ± t·high, where t is
//! the node's twiddle. The tree is walked depth first, so every subtree that fits a cache stays in
//! it, and four levels at a time, so each element is loaded and stored once for four butterflies.
//! Above the last four levels, a vector's lanes are neighbours within one node and share a twiddle.
//! In those levels each lane has a subtree to itself. So no butterfly ever crosses lanes.

use rayon::prelude::*;

use crate::{
    Instructions,
    field::{Arithmetic, MAX_LANES, Work, dispatch, has_room},
};

const N: usize = 4;
type Element = [u64; N];

/// The levels in one pass. Its sixteen rows are a power of two apart, and so share a cache set,
/// which can still hold them all.
const LEVELS: u32 = 4;
const ROWS: usize = 1 << LEVELS;

/// Below this many elements, handing work to another thread costs more than it saves.
const PARALLEL: usize = 1 << 11;

/// Transforms over one field.
#[derive(Clone, Copy, Debug)]
pub struct Ntt {
    instructions: Instructions,
    modulus: Element,
}

impl Ntt {
    /// None unless the prime has four limbs and is below 2^255 − 2^193.
    pub fn new(instructions: Instructions, modulus: &[u64]) -> Option<Self> {
        // Integers below 2p are scaled, so their top limb must be at most 2^64 − N.
        let fits = |p: &Element| has_room(p, 1) && 2 * p[N - 1] < (N as u64).wrapping_neg();
        Some(Self { instructions, modulus: modulus.try_into().ok().filter(fits)? })
    }

    /// Takes coefficients in natural order to values in bit-reversed order. Their number is a power
    /// of two. `twiddles` has an element for each node below `root`; that of node 0 must be one.
    pub fn forward(&self, values: &mut [u64], twiddles: &[u64], root: usize) {
        self.transform(values, twiddles, root, None);
    }

    /// Undoes [`forward`](Self::forward), given the inverses of its twiddles and, as `scale`, of the
    /// number of values.
    pub fn inverse(&self, values: &mut [u64], twiddles: &[u64], root: usize, scale: &[u64]) {
        self.transform(values, twiddles, root, Some(scale.try_into().expect("it is one element")));
    }

    fn transform(&self, values: &mut [u64], twiddles: &[u64], root: usize, scale: Option<Element>) {
        assert!(values.len() >= N && values.len().is_power_of_two());
        let (values, twiddles) = (values.as_chunks_mut().0, twiddles.as_chunks().0);
        let instructions = match values.len() {
            1 => return,
            len if len < MAX_LANES * ROWS => self.instructions.without_lanes(),
            _ => self.instructions,
        };
        dispatch::<N, 5, _>(instructions, &self.modulus, Whole { values, twiddles, root, scale });
    }
}

struct Whole<'a> {
    values: &'a mut [Element],
    twiddles: &'a [Element],
    root: usize,
    scale: Option<Element>,
}

impl Work<N> for Whole<'_> {
    type Output = ();

    fn run(self, field: &impl Arithmetic<N>) {
        let tree = Tree { field, twiddles: self.twiddles, inverse: self.scale.is_some() };
        tree.walk(self.values, Pass { node: self.root, levels: 0, scale: self.scale.as_ref() });
    }
}

/// The first few levels below a node.
#[derive(Clone, Copy)]
struct Pass<'a> {
    node: usize,
    levels: u32,
    /// What the root of an inverse multiplies its results by.
    scale: Option<&'a Element>,
}

struct Tree<'a, A> {
    field: &'a A,
    twiddles: &'a [Element],
    inverse: bool,
}

impl<A: Arithmetic<N>> Tree<'_, A> {
    fn walk(&self, values: &mut [Element], top: Pass<'_>) {
        let height = values.len().ilog2();
        // The last two passes take all their levels if they can, so that every lane gets a subtree.
        let levels = match height.saturating_sub(LEVELS) {
            0 => return self.leaves(values, Pass { levels: height, ..top }),
            above if above <= LEVELS => above,
            above => LEVELS.min(above - LEVELS),
        };
        let (pass, row_len) = (Pass { levels, ..top }, values.len() >> levels);
        let below = |row| Pass { node: (top.node << levels) + row, levels: LEVELS, scale: None };
        if !self.inverse {
            self.columns(rows(values, row_len), pass);
        }
        let child = |(row, values)| self.walk(values, below(row));
        if row_len == ROWS {
            self.leaves(values, below(0));
        } else if values.len() >= PARALLEL {
            let children = values.par_chunks_mut(row_len).with_min_len(PARALLEL / 2 / row_len);
            children.enumerate().for_each(child);
        } else {
            values.chunks_mut(row_len).enumerate().for_each(child);
        }
        if self.inverse {
            self.columns(rows(values, row_len), pass);
        }
    }

    /// A pass over one node, whose rows become the nodes below the pass.
    fn columns(&self, mut rows: [&mut [Element]; ROWS], pass: Pass<'_>) {
        let (f, width) = (self.field, rows[0].len());
        if width << pass.levels >= PARALLEL {
            let left =
                rows.each_mut().map(|row| row.split_off_mut(..width / 2).unwrap_or_default());
            rayon::join(|| self.columns(left, pass), || self.columns(rows, pass));
            return;
        }
        f.enter(
            #[inline(always)]
            || {
                let mut tile = [f.splat(&[0; N]); ROWS];
                let mut twiddles = [f.factor(tile[0]); ROWS];
                self.prepare(&mut twiddles, pass, false);
                let (tile, rows) = (&mut tile[..1 << pass.levels], &mut rows[..1 << pass.levels]);
                for column in (0..width).step_by(A::LANES) {
                    for (vector, row) in tile.iter_mut().zip(&*rows) {
                        *vector = f.load(&row[column..], 1);
                    }
                    self.butterflies(tile, &twiddles, pass, pass.node == 0);
                    for (vector, row) in tile.iter().zip(&mut *rows) {
                        f.store(*vector, &mut row[column..], 1);
                    }
                }
            },
        );
    }

    /// The last pass, over consecutive nodes from the pass's on.
    fn leaves(&self, values: &mut [Element], mut pass: Pass<'_>) {
        let (f, len) = (self.field, 1 << pass.levels);
        f.enter(
            #[inline(always)]
            || {
                let mut tile = [f.splat(&[0; N]); ROWS];
                let mut twiddles = [f.factor(tile[0]); ROWS];
                let tile = &mut tile[..len];
                for nodes in values.chunks_mut(A::LANES * len) {
                    self.prepare(&mut twiddles, pass, true);
                    for (i, vector) in tile.iter_mut().enumerate() {
                        *vector = f.load(&nodes[i..], len);
                    }
                    self.butterflies(tile, &twiddles, pass, pass.node == 0 && A::LANES == 1);
                    for (i, vector) in tile.iter().enumerate() {
                        f.store(*vector, &mut nodes[i..], len);
                    }
                    pass.node += A::LANES;
                }
            },
        );
    }

    /// Puts a pass's twiddles in a heap. A scale goes in entry 0, and into the top twiddle.
    #[inline(always)]
    fn prepare(&self, heap: &mut [A::Factor; ROWS], pass: Pass<'_>, node_per_lane: bool) {
        let f = self.field;
        for place in 1..1usize << pass.levels {
            let nodes = 1 << place.ilog2();
            let from = &self.twiddles[pass.node * nodes + place - nodes..];
            let mut twiddle = if node_per_lane { f.load(from, nodes) } else { f.splat(&from[0]) };
            if let (1, Some(scale)) = (place, pass.scale) {
                heap[0] = f.factor(f.splat(scale));
                twiddle = f.scale(&heap[0], twiddle);
            }
            heap[place] = f.factor(twiddle);
        }
    }

    /// `leftmost` says that each level starts with node 0, which needs no product.
    #[inline(always)]
    fn butterflies(
        &self,
        tile: &mut [A::Vector],
        heap: &[A::Factor; ROWS],
        pass: Pass<'_>,
        leftmost: bool,
    ) {
        let f = self.field;
        for step in 0..pass.levels {
            let level = if self.inverse { pass.levels - 1 - step } else { step };
            let (half, scaled) = (tile.len() >> (level + 1), level == 0 && pass.scale.is_some());
            let nodes = tile.chunks_mut(2 * half).zip(&heap[1 << level..]);
            for (node, (values, twiddle)) in nodes.enumerate() {
                let (lows, highs) = values.split_at_mut(half);
                let pairs = lows.iter_mut().zip(highs);
                if leftmost && node == 0 && !scaled {
                    for (a, b) in pairs {
                        (*a, *b) = (f.add(*a, *b), f.sub(*a, *b));
                    }
                } else if self.inverse {
                    for (a, b) in pairs {
                        (*a, *b) = (f.add(*a, *b), f.scale(twiddle, f.difference(*a, *b)));
                    }
                } else {
                    for (i, (a, b)) in pairs.enumerate() {
                        let product = f.scale(twiddle, *b);
                        // The next level multiplies the upper half of each child, so that needn't
                        // be reduced.
                        (*a, *b) = if 2 * i >= half {
                            (f.sum(*a, product), f.difference(*a, product))
                        } else {
                            (f.add(*a, product), f.sub(*a, product))
                        };
                    }
                }
            }
        }
        if pass.scale.is_some() {
            let half = tile.len() / 2;
            for low in &mut tile[..half] {
                *low = f.scale(&heap[0], *low);
            }
        }
    }
}

/// Splits a node into its rows, padded with empty ones.
fn rows(values: &mut [Element], row_len: usize) -> [&mut [Element]; ROWS] {
    let mut rows = values.chunks_mut(row_len);
    std::array::from_fn(|_| rows.next().unwrap_or_default())
}
