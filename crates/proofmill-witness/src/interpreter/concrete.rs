//! Cells that hold numbers. Most are small, and take one word.

use proofmill_cpu::PackedIntegers;
use proofmill_host::Secrets;
use zeroize::Zeroizing;

use super::{Values, copy_each};
use crate::{
    field::{Field, Operator, Wide},
    host::Stop,
    module::Module,
};

/// This word says that the cell's value is in the pages.
const IS_WIDE: i64 = i64::MIN;
/// The word `FIRST_CONSTANT + n` stands for the value that cell n starts with, so a wide constant is copied as a word.
const FIRST_CONSTANT: i64 = IS_WIDE + 1;
/// The words from here up are the values themselves.
const MIN_VALUE: i64 = FIRST_CONSTANT + (1 << 32);
const PAGE_LEN: usize = 128;
/// Room for the stack to grow, since moving the cells is slow.
const SPARE_CELLS: usize = 1 << 18;

/// How often a function was called, and the operations that it and its callees did in all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) calls: u64,
    pub(crate) operations: u64,
}

/// The cells, which are cleared when dropped.
pub(crate) struct Concrete<'m> {
    field: &'static Field,
    first_cells: &'m [Wide],
    /// Signed values.
    words: Secrets<i64>,
    /// Residues, for the cells that need them. A page is made when it is first written.
    pages: Vec<Option<Box<Zeroizing<[Wide; PAGE_LEN]>>>>,
    operations: u64,
    /// Each running function, and the count of operations when it started.
    running: Vec<(u32, u64)>,
    pub(super) profile: Vec<Usage>,
}

impl<'m> Concrete<'m> {
    pub(super) fn new(module: &'m Module) -> Result<Self, Stop> {
        let mut cells = Self {
            field: module.field,
            first_cells: &module.first_cells,
            words: Secrets::default(),
            pages: Vec::new(),
            operations: 0,
            running: Vec::new(),
            profile: vec![Usage::default(); module.functions.len()],
        };
        cells.grow(module.layout.cells(module.pages))?;
        for (cell, &value) in module.first_cells.iter().enumerate() {
            *cells.word(cell)? = cells.as_word(value).unwrap_or(FIRST_CONSTANT + cell as i64);
        }
        Ok(cells)
    }

    #[inline(always)]
    fn as_word(&self, residue: Wide) -> Option<i64> {
        self.field.signed(residue).to_word().filter(|&word| word >= MIN_VALUE)
    }

    #[inline(always)]
    fn word(&mut self, cell: usize) -> Result<&mut i64, Stop> {
        self.words.get_mut(cell).ok_or(Stop::Irregular)
    }

    #[inline(always)]
    fn wide(&mut self, cell: usize) -> &mut Wide {
        let page = &mut self.pages[cell / PAGE_LEN];
        &mut page.get_or_insert_with(|| Box::new([Wide::ZERO; PAGE_LEN].into()))[cell % PAGE_LEN]
    }

    /// A cell's residue.
    #[inline(always)]
    pub(super) fn get(&mut self, cell: usize) -> Result<Wide, Stop> {
        Ok(match *self.word(cell)? {
            word @ MIN_VALUE.. => self.field.residue(word.into()),
            IS_WIDE => *self.wide(cell),
            word => self.first_cells[(word - FIRST_CONSTANT) as usize],
        })
    }

    #[inline(always)]
    pub(super) fn set(&mut self, cell: usize, residue: Wide) -> Result<(), Stop> {
        let word = self.as_word(residue);
        *self.word(cell)? = word.unwrap_or(IS_WIDE);
        if word.is_none() {
            *self.wide(cell) = residue;
        }
        Ok(())
    }

    #[inline(never)]
    fn wide_arithmetic(
        &mut self,
        operator: Operator,
        [out, copy]: [usize; 2],
        [a, b]: [usize; 2],
    ) -> Result<(), Stop> {
        let (a, b) = (self.get(a)?, self.get(b)?);
        if operator.is_integer_division() && b.is_zero() {
            return Err(Stop::DivisionByZero);
        }
        self.set(out, self.field.apply(operator, a, b))?;
        self.copy(copy, out)
    }

    /// Packs some cells, which must exist.
    pub(super) fn pack(
        &mut self,
        cells: impl ExactSizeIterator<Item = usize> + Clone,
    ) -> Result<PackedIntegers, Stop> {
        let limbs = |cell| if self.words[cell] < 0 { 4 } else { usize::from(self.words[cell] > 1) };
        let mut packed =
            PackedIntegers::with_capacity(cells.len(), cells.clone().map(limbs).sum())?;
        for cell in cells {
            match self.words[cell] {
                bit @ (0 | 1) => packed.push_bit(bit == 1),
                word @ 2.. => packed.push_word(word as u64),
                _ => packed.push_wide(self.get(cell)?.0),
            }
        }
        Ok(packed)
    }
}

impl Values for Concrete<'_> {
    const IS_TRACING: bool = false;

    #[inline(always)]
    fn arithmetic(
        &mut self,
        operator: Operator,
        outputs: [usize; 2],
        inputs: [usize; 2],
        _: u32,
    ) -> Result<(), Stop> {
        self.operations += 1;
        let (a, b) = (*self.word(inputs[0])?, *self.word(inputs[1])?);
        if a >= MIN_VALUE
            && b >= MIN_VALUE
            && let Some(result @ MIN_VALUE..) = operator.on_words(a, b)
        {
            *self.word(outputs[0])? = result;
            *self.word(outputs[1])? = result;
            return Ok(());
        }
        self.wide_arithmetic(operator, outputs, inputs)
    }

    #[inline(always)]
    fn copy(&mut self, to: usize, from: usize) -> Result<(), Stop> {
        let word = *self.word(from)?;
        *self.word(to)? = word;
        if word == IS_WIDE {
            *self.wide(to) = *self.wide(from);
        }
        Ok(())
    }

    #[inline(always)]
    fn copies(&mut self, to: usize, from: usize, count: usize, advances: bool) -> Result<(), Stop> {
        let sources = from..from + if advances { count } else { 1 };
        if let Ok([written, read]) = self.words.get_disjoint_mut([to..to + count, sources])
            && !read.iter().fold(false, |any, &word| any | (word == IS_WIDE))
        {
            if advances {
                written.copy_from_slice(read)
            } else {
                written.fill(read[0])
            }
            return Ok(());
        }
        copy_each(self, to, from, count, advances)
    }

    #[inline(always)]
    fn truth(&mut self, cell: usize) -> Result<Option<bool>, Stop> {
        Ok(Some(*self.word(cell)? != 0))
    }

    #[inline(always)]
    fn index(&mut self, cell: usize) -> Result<u32, Stop> {
        Ok(match *self.word(cell)? {
            word @ MIN_VALUE.. => word as u32,
            _ => self.field.index(self.get(cell)?),
        })
    }

    fn grow(&mut self, cells: usize) -> Result<(), Stop> {
        if cells > self.words.capacity() {
            let mut larger = Secrets::with_capacity(cells + SPARE_CELLS.max(self.words.len()))?;
            larger.extend_from_slice(&self.words);
            self.words = larger;
        }
        self.words.resize(cells, 0);
        self.pages.resize_with(cells.div_ceil(PAGE_LEN), || None);
        Ok(())
    }

    #[inline(always)]
    fn on_call(&mut self, function: Option<u32>) {
        if let Some(function) = function {
            self.running.push((function, self.operations));
        } else if let Some((function, before)) = self.running.pop() {
            let usage = &mut self.profile[function as usize];
            usage.calls += 1;
            usage.operations = usage.operations.saturating_add(self.operations - before);
        }
    }
}
