//! A caller's own arithmetic on the rows of several vectors.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::{Add, Mul, Neg, Sub},
    sync::Arc,
};

use crate::{Order, Result, Vector, error::require};

/// Each load takes 16 of the 4096 bytes that a kernel's parameters may have.
const MAX_LOADS: usize = 240;

/// An operand is the number of an earlier step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Load { input: usize, rotation: isize },
    Constant(usize),
    Add(usize, usize),
    Subtract(usize, usize),
    Multiply(usize, usize),
    Negate(usize),
}

impl Step {
    fn with_operands(self, mut change: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Load { .. } | Self::Constant(_) => self,
            Self::Add(a, b) => Self::Add(change(a), change(b)),
            Self::Subtract(a, b) => Self::Subtract(change(a), change(b)),
            Self::Multiply(a, b) => Self::Multiply(change(a), change(b)),
            Self::Negate(a) => Self::Negate(change(a)),
        }
    }
}

/// An expression that [`Backend::apply`](crate::Backend::apply) computes for every row: on a GPU as
/// one kernel, which is compiled once and cached, and on the CPU by interpreting it.
///
/// ```
/// use proofmill_compute::Formula;
///
/// let step = Formula::new(|terms| {
///     let ([selector, x], [k]) = (terms.inputs(), terms.constants());
///     selector * (x * x + k - x.rotated(1))
/// });
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    /// The last is the result.
    pub(crate) steps: Arc<[Step]>,
    pub(crate) inputs: usize,
    pub(crate) constants: usize,
}

/// Hands out a formula's inputs and constants, in the order in which they will be supplied.
pub struct Terms {
    steps: RefCell<Vec<Step>>,
    numbers: RefCell<HashMap<Step, usize>>,
    inputs: Cell<usize>,
    constants: Cell<usize>,
}

/// A value in a formula. Terms combine with `+`, `-` and `*`, and equal ones are computed once.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    terms: &'a Terms,
    step: usize,
}

impl Terms {
    fn push(&self, step: Step) -> Term<'_> {
        let mut steps = self.steps.borrow_mut();
        let step = *self.numbers.borrow_mut().entry(step).or_insert_with(|| {
            steps.push(step);
            steps.len() - 1
        });
        Term { terms: self, step }
    }

    /// The next `N` input vectors.
    pub fn inputs<const N: usize>(&self) -> [Term<'_>; N] {
        let first = self.inputs.replace(self.inputs.get() + N);
        std::array::from_fn(|i| self.push(Step::Load { input: first + i, rotation: 0 }))
    }

    /// The next `N` constants. Their values aren't part of the kernel.
    pub fn constants<const N: usize>(&self) -> [Term<'_>; N] {
        let first = self.constants.replace(self.constants.get() + N);
        std::array::from_fn(|i| self.push(Step::Constant(first + i)))
    }
}

impl Term<'_> {
    /// Calls `place` with each step that this term depends on, in order. `place` returns the step's
    /// new number, which later steps then use as their operand. The result is this term's new
    /// number.
    fn replay(self, mut place: impl FnMut(Step) -> usize) -> usize {
        let steps = self.terms.steps.borrow()[..=self.step].to_vec();
        let mut needed = vec![false; steps.len()];
        needed[self.step] = true;
        for (number, step) in steps.iter().enumerate().rev() {
            let is_needed = needed[number];
            step.with_operands(|operand| {
                needed[operand] |= is_needed;
                operand
            });
        }
        let mut numbers = vec![0; steps.len()];
        for (number, step) in steps.iter().enumerate().filter(|&(number, _)| needed[number]) {
            numbers[number] = place(step.with_operands(|operand| numbers[operand]));
        }
        numbers[self.step]
    }

    /// Its value this many rows later, or earlier if negative, wrapping around at the ends. On a
    /// domain's own rows that is p(ω^`rows`·X); on four times as many points, a step of ω is four
    /// rows.
    pub fn rotated(self, rows: isize) -> Self {
        let rotate = |step| match step {
            Step::Load { input, rotation } => {
                Step::Load { input, rotation: rotation.wrapping_add(rows) }
            }
            other => other,
        };
        Self { step: self.replay(|step| self.terms.push(rotate(step)).step), ..self }
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident => $step:ident),+) => {$(
        impl $operator for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                assert!(std::ptr::eq(self.terms, other.terms), "the terms are of two formulas");
                self.terms.push(Step::$step(self.step, other.step))
            }
        }
    )+};
}

operators!(Add::add => Add, Sub::sub => Subtract, Mul::mul => Multiply);

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.terms.push(Step::Negate(self.step))
    }
}

impl Formula {
    /// The formula whose result is the term that `build` returns. It may read 240 distinct pairs of
    /// an input and a rotation.
    pub fn new(build: impl for<'a> FnOnce(&'a Terms) -> Term<'a>) -> Self {
        let (steps, numbers, inputs, constants) = Default::default();
        let (terms, mut steps) = (Terms { steps, numbers, inputs, constants }, Vec::new());
        build(&terms).replay(|step| {
            steps.push(step);
            steps.len() - 1
        });
        Self { steps: steps.into(), inputs: terms.inputs.get(), constants: terms.constants.get() }
    }

    /// Each input and rotation that it reads.
    pub(crate) fn loads(&self) -> impl Iterator<Item = (usize, isize)> {
        self.steps.iter().filter_map(|&step| match step {
            Step::Load { input, rotation } => Some((input, rotation)),
            _ => None,
        })
    }

    pub(crate) fn products(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step, Step::Multiply(..))).count()
    }

    pub(crate) fn check<F>(
        &self,
        out: &Vector<F>,
        order: Order,
        inputs: &[&Vector<F>],
        constants: &[F],
    ) -> Result<()> {
        require!(
            (inputs.len(), constants.len()) == (self.inputs, self.constants),
            "the formula for \"{}\" takes {} inputs and {} constants, not {} and {}",
            out.name(),
            self.inputs,
            self.constants,
            inputs.len(),
            constants.len()
        );
        require!(
            self.loads().count() <= MAX_LOADS,
            "the formula for \"{}\" reads more than {MAX_LOADS} inputs and rotations; split it",
            out.name()
        );
        if order == Order::BitReversed {
            out.log_len()?;
        }
        self.loads().try_for_each(|(input, rotation)| out.check_input(inputs[input], rotation != 0))
    }
}
