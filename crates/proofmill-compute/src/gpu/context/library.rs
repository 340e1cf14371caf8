//! Loading kernels on one GPU, and testing them before their first use.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use proofmill_driver::Kernel;

use super::{
    program::{Key, Module, Program, distinct_modules},
    source::Unit,
};
use crate::{Error, Result, error::no_thread, gpu::Card};

/// A module's kernels, once loaded. The lock is held while it compiles, so that it compiles once.
type Loaded = Arc<Mutex<Option<Vec<Kernel>>>>;

/// The modules that a device has loaded, and the programs that have passed their test on it.
#[derive(Default)]
pub(super) struct Library {
    modules: Mutex<HashMap<Key<Unit>, Loaded>>,
    tested: Mutex<HashSet<Key<&'static str>>>,
}

fn library(card: Card<'_>) -> &Library {
    &card.gpu.context.libraries[card.index]
}

fn load_module(card: Card<'_>, module: &Module) -> Result<Vec<Kernel>> {
    let loaded = library(card).modules.lock().entry(module.key.clone()).or_default().clone();
    let mut loaded = loaded.lock();
    if let Some(kernels) = &*loaded {
        return Ok(kernels.clone());
    }
    let kernels = card.queue.device().load(&module.source(card.info().target)?)?;
    Ok(loaded.insert(kernels).clone())
}

pub(crate) fn is_tested(card: Card<'_>, program: &Program) -> bool {
    library(card).tested.lock().contains(&program.key)
}

/// Compiles the modules of any new programs in parallel, and tests those programs.
pub(crate) fn load(card: Card<'_>, programs: &[Program]) -> Result<()> {
    let new = Vec::from_iter(programs.iter().filter(|program| !is_tested(card, program)).cloned());
    thread::scope(|scope| {
        let start = |module| {
            let thread =
                thread::Builder::new().spawn_scoped(scope, move || load_module(card, module));
            thread.map_err(no_thread)
        };
        let loads: Vec<_> =
            distinct_modules(&new, card.info().target).map(start).collect::<Result<_>>()?;
        // A job that compiles on first use holds a lease, so it must still yield when asked to.
        while card.gpu.job.has_lease() && !loads.iter().all(|load| load.is_finished()) {
            card.gpu.checkpoint()?;
            thread::sleep(Duration::from_millis(1));
        }
        loads.into_iter().try_for_each(|load| {
            load.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(drop)
        })
    })?;
    self_test(card, &new)
}

pub(crate) fn self_test(card: Card<'_>, programs: &[Program]) -> Result<()> {
    for program in programs {
        let key @ (name, _, formula) = &program.key;
        if !(program.self_test)(card, formula.as_ref())? {
            library(card).tested.lock().remove(key);
            return Err(Error::SelfTest(name));
        }
        library(card).tested.lock().insert(key.clone());
    }
    Ok(())
}

/// One of a program's kernels. The program is loaded and tested on first use.
pub(crate) fn kernel(card: Card<'_>, program: &Program, name: &str) -> Result<Kernel> {
    if !card.gpu.job.is_self_test && !is_tested(card, program) {
        load(card, std::slice::from_ref(program))?;
    }
    let (module, index) = program
        .modules
        .iter()
        .find_map(|module| {
            Some((module, module.key.0.kernels().iter().position(|&kernel| kernel == name)?))
        })
        .expect("the program has this kernel");
    Ok(load_module(card, module)?[index])
}
