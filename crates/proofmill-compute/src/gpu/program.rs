//! Sets of kernels: compiling, loading and trusting them.

use std::{
    any::TypeId,
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use proofmill_driver::{Kernel, ModuleSource};

use super::{
    Card, known_answers,
    source::{Constants, Unit},
};
use crate::{Error, Group, Result, Scalar};

/// One `.cu` file for one field or group.
#[derive(Clone, Copy, Debug)]
struct Module {
    unit: Unit,
    owner: TypeId,
    constants: fn() -> Result<Constants>,
}

impl Module {
    fn of_scalars<F: Scalar>(unit: Unit) -> Self {
        let constants = if unit == Unit::Ntt {
            Constants::of_transforms::<F>
        } else {
            Constants::of_scalars::<F>
        };
        Self { unit, owner: TypeId::of::<F>(), constants }
    }

    fn of_group<G: Group>(unit: Unit) -> Self {
        Self { unit, owner: TypeId::of::<G>(), constants: Constants::of_group::<G> }
    }

    fn sort() -> Self {
        Self { unit: Unit::Sort, owner: TypeId::of::<()>(), constants: || Ok(Constants::default()) }
    }
}

/// The kernels for one kind of work on one field or group. They pass a known-answer test each time
/// that they are loaded, before any result of theirs is used.
#[derive(Clone, Debug)]
pub struct Program {
    name: &'static str,
    owner: TypeId,
    modules: Vec<Module>,
    passes: fn(Card<'_>) -> Result<bool>,
}

impl Program {
    /// Vectors, transforms and sparse products.
    pub fn scalars<F: Scalar>() -> Self {
        let modules = [Unit::Vector, Unit::Sparse, Unit::Ntt].map(Module::of_scalars::<F>).into();
        Self {
            name: "scalar",
            owner: TypeId::of::<F>(),
            modules,
            passes: known_answers::scalars::<F>,
        }
    }

    /// Digits and their sort. Every MSM program includes these.
    pub(super) fn digits<F: Scalar>() -> Self {
        let modules = vec![Module::of_scalars::<F>(Unit::Vector), Module::sort()];
        // What they make can be seen only through an MSM, whose test covers them.
        Self { name: "digit", owner: TypeId::of::<F>(), modules, passes: |_| Ok(true) }
    }

    /// Multi-scalar multiplication.
    pub fn msm<G: Group>() -> Self {
        let mut modules = Self::digits::<G::ScalarField>().modules;
        modules.extend([Unit::Accumulate, Unit::Reduce].map(Module::of_group::<G>));
        Self { name: "MSM", owner: TypeId::of::<G>(), modules, passes: known_answers::msm::<G> }
    }

    /// Many multiples of one base.
    pub fn multiples<G: Group>() -> Self {
        let modules = vec![
            Module::of_scalars::<G::ScalarField>(Unit::Vector),
            Module::of_group::<G>(Unit::Multiples),
        ];
        Self {
            name: "fixed-base",
            owner: TypeId::of::<G>(),
            modules,
            passes: known_answers::multiples::<G>,
        }
    }

    /// The distinct modules of these programs, for compiling ahead of time.
    pub fn sources(programs: &[Self]) -> Result<Vec<ModuleSource>> {
        distinct_modules(programs)
            .map(|module| Ok((module.constants)()?.module(module.unit)))
            .collect()
    }
}

fn distinct_modules(programs: &[Program]) -> impl Iterator<Item = Module> {
    let mut seen = HashSet::new();
    programs
        .iter()
        .flat_map(|program| &program.modules)
        .copied()
        .filter(move |module| seen.insert((module.unit, module.owner)))
}

/// A module's kernels, once loaded. Its lock is held while it compiles, so that happens once.
type Loaded = Arc<Mutex<Option<Vec<Kernel>>>>;

/// What a device has loaded.
#[derive(Default)]
pub(super) struct Library {
    modules: Mutex<HashMap<(Unit, TypeId), Loaded>>,
    trusted: Mutex<HashSet<(&'static str, TypeId)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Card<'a> {
    fn library(self) -> &'a Library {
        &self.gpu.libraries[self.index]
    }

    fn load_module(self, module: Module) -> Result<Vec<Kernel>> {
        let loaded =
            lock(&self.library().modules).entry((module.unit, module.owner)).or_default().clone();
        let mut loaded = lock(&loaded);
        if let Some(kernels) = &*loaded {
            return Ok(kernels.clone());
        }
        let kernels = self.queue.device().load(&(module.constants)()?.module(module.unit))?;
        Ok(loaded.insert(kernels).clone())
    }

    pub(super) fn is_trusted(self, program: &Program) -> bool {
        lock(&self.library().trusted).contains(&(program.name, program.owner))
    }

    pub(super) fn load_programs(self, programs: &[Program]) -> Result<()> {
        let new: Vec<_> =
            programs.iter().filter(|program| !self.is_trusted(program)).cloned().collect();
        thread::scope(|scope| {
            let loads: Vec<_> = distinct_modules(&new)
                .map(|module| scope.spawn(move || self.load_module(module)))
                .collect();
            loads.into_iter().try_for_each(|load| {
                load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(drop)
            })
        })?;
        self.test_programs(&new)
    }

    pub(super) fn test_programs(self, programs: &[Program]) -> Result<()> {
        for program in programs {
            let key = (program.name, program.owner);
            if !(program.passes)(self)? {
                lock(&self.library().trusted).remove(&key);
                return Err(Error::SelfTest(program.name));
            }
            lock(&self.library().trusted).insert(key);
        }
        Ok(())
    }

    /// One of a program's kernels, loading and testing the program on first use.
    pub(super) fn kernel(self, program: &Program, name: &str) -> Result<Kernel> {
        if !self.gpu.on_trial && !self.is_trusted(program) {
            self.load_programs(std::slice::from_ref(program))?;
        }
        let (module, index) = program
            .modules
            .iter()
            .find_map(|module| {
                Some((*module, module.unit.kernels().iter().position(|&kernel| kernel == name)?))
            })
            .expect("the program has this kernel");
        Ok(self.load_module(module)?[index])
    }
}
