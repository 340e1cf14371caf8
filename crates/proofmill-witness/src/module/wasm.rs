//! Running circom 2's `.wasm` witness calculator.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    ops::Range,
    path::PathBuf,
};

use ark_ff::{BigInt, BigInteger, PrimeField};
use proofmill_formats::{Curve, CurveId, ErrorKind, with_curve};
use proofmill_host::{Secrets, cache::Cache, folders, size};
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use wasmtime::{
    Engine, Instance, InstancePre, Memory, Module, Store, TypedFunc, WasmParams, WasmResults,
};

use super::{
    host::{self, ENGINE, Host},
    names,
};
use crate::{Error, Input, Result, Shape, Wires, watch::Watch};

const ELEMENT_BYTES: usize = 32;
/// How many missing signals are named.
const MAX_NAMED: usize = 8;

fn not_a_calculator(name: &str, cause: impl std::fmt::Display) -> Error {
    let message = format!(
        "this is no witness calculator of circom 2: {cause:#}; compile the circuit again with `circom --wasm`"
    );
    proofmill_formats::Error::new(ErrorKind::Malformed, name, message).into()
}

/// Blames the module, unless the system refused memory.
fn unusable(name: &str, cause: &wasmtime::Error) -> Error {
    let root = cause.root_cause();
    let code = root.downcast_ref::<io::Error>().and_then(Errno::from_io_error);
    if code.or(root.downcast_ref().copied()) != Some(Errno::NOMEM) {
        return not_a_calculator(name, root);
    }
    Error::Failed(format!(
        "{name}: the system refused the memory to run it; WebAssembly reserves over 4 GiB of \
         addresses, so raise `ulimit -v`, or use circom's C++ generator"
    ))
}

#[allow(unsafe_code)]
fn compile(engine: &Engine, bytes: &[u8]) -> wasmtime::Result<Module> {
    let mut compiler = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut compiler);
    let key = format!("{:x}-{:x}", Sha256::digest(bytes), compiler.finish());
    let cache = Cache::new(folders::cache().map(|folder| folder.join("circuits")), "cwasm");
    let _lock = cache.path(&key).filter(|path| !path.exists()).and_then(|_| cache.lock(&key));
    // SAFETY: the entry passed its checksum, so it is what `serialize` gave for these bytes. Whoever
    // can write to the cache can already replace the kernels.
    let load = |(entry, _)| unsafe { Module::deserialize(engine, entry) }.ok();
    if let Some(module) = cache.read(&key).and_then(load) {
        return Ok(module);
    }
    let module = Module::from_binary(engine, bytes)?;
    cache.write(&key, &module.serialize()?, [0, 0]);
    Ok(module)
}

pub(crate) struct Compiled {
    module: InstancePre<Host>,
    /// Files that may have its signals' names.
    symbols: Vec<PathBuf>,
}

impl Compiled {
    pub(crate) fn new(name: &str, bytes: &[u8], symbols: Vec<PathBuf>) -> Result<Self> {
        let engine = ENGINE
            .as_ref()
            .map_err(|cause| Error::Failed(format!("WebAssembly can't be run here: {cause}")))?;
        let module = compile(engine, bytes)
            .and_then(|module| host::linker(engine)?.instantiate_pre(&module));
        Ok(Self { module: module.map_err(|cause| unusable(name, &cause))?, symbols })
    }

    fn run<T>(&self, watch: Watch, work: impl FnOnce(&mut Running) -> Result<T>) -> Result<T> {
        host::with_store(self.module.module().engine(), watch, |mut store| {
            let instance = self
                .module
                .instantiate(&mut store)
                .map_err(|cause| explain(store.data(), cause))?;
            let memory = instance.get_memory(&mut store, "memory");
            let memory = memory.ok_or_else(|| {
                not_a_calculator(&store.data().watch.name, "it exports no memory")
            })?;
            let mut running = Running { store, instance, memory, shared: 0 };
            running.call::<_, u32>("getVersion", ())?;
            running.shared = running.call::<_, u32>("getSharedRWMemoryStart", ())? as usize;
            work(&mut running)
        })
    }

    pub(crate) fn shape(&self, watch: Watch) -> Result<Shape> {
        self.run(watch, |module| {
            Ok(Shape {
                curve: module.curve()?,
                wires: module.count("getWitnessSize")?,
                inputs: module.count("getInputSize")?,
            })
        })
    }

    pub(crate) fn calculate(&self, input: &Input, watch: Watch) -> Result<Wires> {
        self.run(watch, |module| {
            with_curve!(module.curve()?, E => {
                module.call::<_, ()>("init", 0)?;
                module.set::<E>(input, &self.symbols)?;
                module.witness::<E>()
            })
        })
    }
}

/// Why a module stopped, if that has nothing to do with its input.
fn explain(host: &Host, cause: wasmtime::Error) -> Error {
    match cause.downcast::<Error>() {
        Ok(ours) => ours,
        Err(_) if host.is_out_of_memory || host.exception == Some(5) => {
            host.watch.failed(format_args!(
                "it needs more than {} of memory; allow it more, or use circom's C++ generator",
                size::show(host.watch.limits.memory as u64)
            ))
        }
        Err(cause) => unusable(&host.watch.name, &cause),
    }
}

/// An entry of a module's table of inputs. A bus has one for itself and one for each field.
struct Entry {
    hash: u64,
    signals: Range<u64>,
}

struct Running {
    store: Store<Host>,
    instance: Instance,
    memory: Memory,
    /// The address of the buffer through which field elements pass.
    shared: usize,
}

/// Reads up to eight little-endian bytes.
fn integer(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn halves(hash: u64) -> (u32, u32) {
    ((hash >> 32) as u32, hash as u32)
}

impl Running {
    fn broken(&self, cause: impl std::fmt::Display) -> Error {
        not_a_calculator(&self.store.data().watch.name, cause)
    }

    fn function<P: WasmParams, R: WasmResults>(&mut self, name: &str) -> Result<TypedFunc<P, R>> {
        self.instance.get_typed_func(&mut self.store, name).map_err(|cause| self.broken(cause))
    }

    fn call<P: WasmParams, R: WasmResults>(&mut self, name: &str, parameters: P) -> Result<R> {
        self.function(name)?
            .call(&mut self.store, parameters)
            .map_err(|cause| explain(self.store.data(), cause))
    }

    /// Every signal has an element in the module's memory.
    fn count(&mut self, name: &str) -> Result<usize> {
        let count = self.call::<_, u32>(name, ())? as usize;
        let fits = count <= self.memory.data_size(&self.store) / ELEMENT_BYTES;
        if fits {
            Ok(count)
        } else {
            Err(self.broken("it declares more signals than its memory holds"))
        }
    }

    fn buffer(&mut self) -> Result<&mut [u8]> {
        if self.shared + ELEMENT_BYTES > self.memory.data_size(&self.store) {
            return Err(self.broken("its buffer is outside its memory"));
        }
        Ok(&mut self.memory.data_mut(&mut self.store)[self.shared..][..ELEMENT_BYTES])
    }

    fn curve(&mut self) -> Result<CurveId> {
        self.call::<_, ()>("getRawPrime", ())?;
        CurveId::with_scalar_modulus(self.buffer()?)
            .ok_or_else(|| self.broken("its prime is that of neither BN254 nor BLS12-381"))
    }

    /// The table has no export, so this looks through the start of memory for a hash, a first signal and
    /// a size that the module confirms. It serves only to word errors.
    fn table(&mut self, total: usize) -> Result<Vec<Entry>> {
        let memory = self.memory.data(&self.store);
        let windows = memory[..memory.len().min((1 << 16) + 128 * total)].windows(16).step_by(4);
        let entries = windows.map(|bytes| {
            let [first, size] = [8, 12].map(|at| integer(&bytes[at..at + 4]));
            Entry { hash: integer(&bytes[..8]), signals: first..first + size }
        });
        let is_likely = |entry: &Entry| {
            entry.hash >> 32 != 0 && entry.signals.start > 0 && !entry.signals.is_empty()
        };
        let mut table = Vec::new();
        for entry in Vec::from_iter(
            entries
                .filter(is_likely)
                .filter(|entry| entry.signals.end - entry.signals.start <= total as u64),
        ) {
            if self.size_of(entry.hash)? == Some((entry.signals.end - entry.signals.start) as usize)
            {
                table.push(entry);
            }
        }
        Ok(table)
    }

    /// It is junk for an unknown name, and `None` in a module that is too old to say.
    fn size_of(&mut self, hash: u64) -> Result<Option<usize>> {
        let can_say = self.instance.get_func(&mut self.store, "getInputSignalSize").is_some();
        can_say
            .then(|| Ok(self.call::<_, u32>("getInputSignalSize", halves(hash))? as usize))
            .transpose()
    }

    fn missing(
        &mut self,
        input: &Input,
        given: usize,
        total: usize,
        symbols: &[PathBuf],
    ) -> Result<Error> {
        let hashes: std::collections::HashSet<_> =
            input.signals.iter().map(|signal| names::hash(signal.name().as_bytes())).collect();
        let (present, mut absent): (Vec<_>, Vec<_>) =
            self.table(total)?.into_iter().partition(|entry| hashes.contains(&entry.hash));
        absent.sort_by_key(|entry| (entry.signals.start, !entry.signals.end));
        let mut missing = Vec::<Entry>::new();
        for entry in absent {
            let overlaps = |other: &Entry| {
                other.signals.start < entry.signals.end && entry.signals.start < other.signals.end
            };
            if missing.len() < MAX_NAMED && !present.iter().chain(&missing).any(overlaps) {
                missing.push(entry);
            }
        }
        let names = names::find(&Vec::from_iter(missing.iter().map(|entry| entry.hash)), symbols);
        let describe = |Entry { hash, signals }: &Entry| match names.get(hash) {
            Some(name) => format!(", the signal {name} is missing"),
            None => format!(
                ", a signal of size {} is missing (`circom --sym` lets it be named)",
                signals.end - signals.start
            ),
        };
        let list = String::from_iter(missing.iter().map(describe));
        Ok(input.misfit(format_args!(
            "only {given} of the circuit's {total} input values are given{list}"
        )))
    }

    /// Checks the names and sizes first, since the last value runs the circuit.
    fn set<E: Curve>(&mut self, input: &Input, symbols: &[PathBuf]) -> Result<()> {
        let (total, junk) = (self.count("getInputSize")?, self.size_of(names::hash(b"?"))?);
        let unknown = |name| input.misfit(format_args!("the circuit has no input signal {name}"));
        let (mut signals, mut ignored) = (Vec::new(), Vec::new());
        for signal in input.signals.iter() {
            let (name, count) = (signal.name(), signal.count());
            let hash = names::hash(name.as_bytes());
            match self.size_of(hash)? {
                size @ Some(_)
                    if size == junk
                        && count > 0
                        && self.table(total)?.iter().all(|entry| entry.hash != hash) =>
                {
                    return Err(unknown(name));
                }
                size @ Some(_) if size == junk && count == 0 => ignored.push(name),
                Some(size) if size != count && Some(size) != junk => {
                    return Err(input.misfit(format_args!(
                        "the signal {name} needs {size} values, but has {count}"
                    )));
                }
                _ => signals.push((signal, halves(hash))),
            }
        }
        input.warn_of(ignored.into_iter(), "has no values, and is ignored");
        let given = signals.iter().map(|(signal, _)| signal.count()).sum();
        if given < total {
            return Err(self.missing(input, given, total, symbols)?);
        }
        input.warn_of_reductions::<E::ScalarField>();

        let set = self.function::<(u32, u32, u32), ()>("setInputSignal")?;
        for (signal, (high, low)) in signals {
            let name = signal.name();
            for (index, value) in (0..).zip(signal.values::<E::ScalarField>()) {
                let limbs = value.into_bigint().0.map(u64::to_le_bytes);
                self.buffer()?.copy_from_slice(limbs.as_flattened());
                let outcome = set.call(&mut self.store, (high, low, index));
                let host = self.store.data();
                outcome.map_err(|cause| match host.exception {
                    Some(1) => unknown(name),
                    Some(2 | 3) => input.misfit(format_args!("the signal {name} is given twice")),
                    Some(6) if host.trace.is_empty() => {
                        input.misfit(format_args!("the signal {name} has too many values"))
                    }
                    Some(4 | 6) => input.refused(&host.trace),
                    // circom compiles a division by zero to a trap.
                    None if !host.is_out_of_memory && cause.is::<wasmtime::Trap>() => {
                        input.refused(&cause.root_cause().to_string())
                    }
                    _ => explain(host, cause),
                })?;
            }
        }
        Ok(())
    }

    fn witness<E: Curve>(&mut self) -> Result<Wires> {
        let (wires, get) = (self.count("getWitnessSize")?, self.function::<u32, ()>("getWitness")?);
        let mut values = Secrets::default();
        values.try_reserve_exact(wires).map_err(|error| self.store.data().watch.failed(error))?;
        for wire in 0..wires as u32 {
            get.call(&mut self.store, wire).map_err(|cause| explain(self.store.data(), cause))?;
            let bytes = self.buffer()?;
            values.push(BigInt([0, 8, 16, 24].map(|at| integer(&bytes[at..at + 8]))));
        }
        let is_reduced = values.iter().all(|value| *value < E::ScalarField::MODULUS);
        if !is_reduced || values.first().is_none_or(|first| first.num_bits() != 1) {
            return Err(self.broken("its witness isn't 1 and then field elements"));
        }
        Ok(Wires::new(E::ID, values))
    }
}
