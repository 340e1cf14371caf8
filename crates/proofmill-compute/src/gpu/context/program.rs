//! Programs: the modules that one kind of work needs, with their known-answer test.

use std::{any::TypeId, collections::HashSet};

use proofmill_driver::{Arch, ModuleSource, Target};

use super::{
    self_test::{self, MsmCase},
    source::{Constants, Unit},
};
use crate::{Accumulator, Block, Formula, Glv, Group, Result, Scalar, gpu::Card};

/// One `.cu` file for one field or group.
#[derive(Clone, Debug)]
pub(super) struct Module {
    pub(super) key: Key<Unit>,
    constants: fn() -> Result<Constants>,
}

/// What tells modules or programs apart: their kind, their field or group, and any formula.
pub(super) type Key<Kind> = (Kind, TypeId, Option<Formula>);

/// Returns whether the kernels gave the right answer.
type Test = fn(Card<'_>, Option<&Formula>) -> Result<bool>;

impl Module {
    fn of_scalars<F: Scalar>(unit: Unit) -> Self {
        let constants = if unit == Unit::Ntt {
            Constants::of_transforms::<F>
        } else {
            Constants::of_scalars::<F>
        };
        Self { key: (unit, TypeId::of::<F>(), None), constants }
    }

    fn of_group<G: Group>(unit: Unit) -> Self {
        Self { key: (unit, TypeId::of::<G>(), None), constants: Constants::of_group::<G> }
    }

    fn plain(unit: Unit) -> Self {
        Self { key: (unit, TypeId::of::<()>(), None), constants: || Ok(Constants::default()) }
    }

    pub(super) fn source(&self, target: Target) -> Result<ModuleSource> {
        let ((unit, _, formula), constants) = (&self.key, (self.constants)()?);
        formula.iter().fold(constants, Constants::with_formula).module(*unit, target)
    }
}

/// The kernels for one kind of work on one field or group. They pass a known-answer test each time
/// that they are loaded, before any result of theirs is used.
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) key: Key<&'static str>,
    pub(super) modules: Vec<Module>,
    pub(super) self_test: Test,
}

impl Program {
    fn on_scalars<F: Scalar>(name: &'static str, units: &[Unit], self_test: Test) -> Self {
        let modules = [Unit::Vector].iter().chain(units).map(|&unit| Module::of_scalars::<F>(unit));
        Self { key: (name, TypeId::of::<F>(), None), modules: modules.collect(), self_test }
    }

    /// Vectors, transforms and sparse products.
    pub fn scalars<F: Scalar>() -> Self {
        Self::on_scalars::<F>("scalar", &[Unit::Sparse, Unit::Ntt], |card, _| {
            self_test::scalars::<F>(card)
        })
    }

    /// Scans, folds and batch inversion.
    pub fn scans<F: Scalar>() -> Self {
        Self::on_scalars::<F>("scan", &[Unit::Scan], |card, _| self_test::scans::<F>(card))
    }

    /// Sorting by a table.
    pub fn lookups<F: Scalar>() -> Self {
        Self::on_scalars::<F>("lookup", &[Unit::Scan, Unit::Lookup], |card, _| {
            self_test::lookups::<F>(card)
        })
    }

    /// One formula.
    pub fn formula<F: Scalar>(formula: &Formula) -> Self {
        let mut program = Self::on_scalars::<F>("formula", &[Unit::Formula], |card, formula| {
            self_test::formula::<F>(card, formula.expect("it is part of the key"))
        });
        (program.key.2, program.modules[1].key.2) = (Some(formula.clone()), Some(formula.clone()));
        program
    }

    /// [Merkle trees](crate::tree). They are no part of [`Backend`](crate::Backend), so their wrapper has their test.
    pub(crate) fn trees(self_test: Test) -> Self {
        let key = ("tree", TypeId::of::<()>(), None);
        Self { key, modules: vec![Module::plain(Unit::Tree)], self_test }
    }

    /// Digits, their sort and their filter. Every MSM program includes these.
    pub(crate) fn digits<F: Scalar>() -> Self {
        // These have no test of their own: an MSM's test covers them.
        let mut program = Self::on_scalars::<F>("digit", &[], |_, _| Ok(true));
        program.modules.extend([Unit::Sort, Unit::Filter].map(Module::plain));
        program
    }

    /// Multi-scalar multiplication.
    pub fn msm<G: Group>() -> Self {
        Self::msm_with::<G>(Accumulator::Usual)
    }

    pub(crate) fn msm_with<G: Group>(accumulator: Accumulator) -> Self {
        use self_test::msm;
        let mut modules = Self::digits::<G::ScalarField>().modules;
        modules.extend([Unit::Accumulate(accumulator), Unit::Reduce].map(Module::of_group::<G>));
        let (name, self_test): (_, Test) = match accumulator {
            // A job that is tuned to another accumulator has that tested too.
            Accumulator::Usual => ("MSM", |card, _| {
                let (usual, own) = (Accumulator::Usual, card.gpu.tuning().accumulator);
                let test = |accumulator| msm::<G>(card, MsmCase::Plain(accumulator));
                Ok(test(usual)? && (own == usual || test(own)?))
            }),
            Accumulator::Swapped => {
                ("swapped MSM", |card, _| msm::<G>(card, MsmCase::Plain(Accumulator::Swapped)))
            }
            Accumulator::Roomy => {
                ("roomy MSM", |card, _| msm::<G>(card, MsmCase::Plain(Accumulator::Roomy)))
            }
        };
        Self { key: (name, TypeId::of::<G>(), None), modules, self_test }
    }

    /// Tables of multiples, for bases that are [reused](crate::Needs::reused).
    pub fn tables<G: Group>() -> Self {
        let mut modules = Self::msm::<G>().modules;
        modules.push(Module::of_group::<G>(Unit::Table));
        let self_test: Test = |card, _| self_test::msm::<G>(card, MsmCase::Table);
        Self { key: ("table", TypeId::of::<G>(), None), modules, self_test }
    }

    /// Batch-affine accumulation, which large MSMs use on cards with fast memory.
    pub fn chains<G: Group>() -> Self {
        Self::chains_with::<G>(Block::Largest)
    }

    pub(crate) fn chains_with<G: Group>(block: Block) -> Self {
        use self_test::msm;
        let mut modules = Self::msm::<G>().modules;
        modules.push(Module::of_group::<G>(Unit::Chains(block)));
        let (name, self_test): (_, Test) = match block {
            Block::Largest => {
                ("batch-affine", |card, _| msm::<G>(card, MsmCase::Chains(Block::Largest)))
            }
            Block::Compact => {
                ("compact batch-affine", |card, _| msm::<G>(card, MsmCase::Chains(Block::Compact)))
            }
        };
        Self { key: (name, TypeId::of::<G>(), None), modules, self_test }
    }

    /// Vectors of points.
    pub fn points<G: Glv>() -> Self {
        let mut modules = vec![Module::of_scalars::<G::ScalarField>(Unit::Vector)];
        modules.extend([Unit::Scale, Unit::Points].map(Module::of_group::<G>));
        Self {
            key: ("point", TypeId::of::<G>(), None),
            modules,
            self_test: |card, _| self_test::points::<G>(card),
        }
    }

    /// Many multiples of one base.
    pub fn multiples<G: Group>() -> Self {
        let modules = vec![
            Module::of_scalars::<G::ScalarField>(Unit::Vector),
            Module::of_group::<G>(Unit::Multiples),
        ];
        Self {
            key: ("fixed-base", TypeId::of::<G>(), None),
            modules,
            self_test: |card, _| self_test::multiples::<G>(card),
        }
    }
}

/// The source of each distinct module in these programs, for compiling ahead of time.
pub fn kernel_sources(programs: &[Program], target: Target) -> Result<Vec<ModuleSource>> {
    distinct_modules(programs, target).map(|module| module.source(target)).collect()
}

/// A digest of the text of all kernels.
pub fn kernel_digest() -> String {
    // Every module has all files as its headers, so any one will do.
    Constants::default()
        .module(Unit::Tree, Arch::MINIMUM.into())
        .expect("it needs no group")
        .digest()
}

pub(super) fn distinct_modules(
    programs: &[Program],
    target: Target,
) -> impl Iterator<Item = &Module> {
    let mut seen = HashSet::new();
    programs
        .iter()
        .flat_map(|program| &program.modules)
        .filter(move |module| module.key.0.runs_on(target) && seen.insert(&module.key))
}
