//! Running a module in wasmtime. That serves the modules and the runs that our interpreter declines, and is
//! the tests' oracle.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    sync::{Arc, LazyLock, OnceLock, mpsc},
    thread,
};

use ark_ff::BigInt;
use proofmill_formats::CurveId;
use proofmill_host::{Secrets, cache::Cache, folders};
use sha2::{Digest, Sha256};
use wasmtime::{
    AsContextMut, Caller, Config, Engine, InstancePre, Linker, Memory, Module, ResourceLimiter,
    Store, StoreContextMut, Trap, UpdateDeadline, Val,
};

use crate::{
    Error, Result, Wires,
    field::{Field, Wide},
    host::{self, Instance, Stop, Transcript, not_a_calculator},
    module::op::Import,
    watch::Watch,
};

const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// A circuit's functions may recurse. Node allows them about 1 MiB.
const STACK_BYTES: usize = 64 << 20;
/// Compiling takes up to about this many times a module's size in memory.
const BYTES_TO_COMPILE_A_BYTE: usize = 32;

static ENGINE: LazyLock<std::result::Result<Engine, String>> = LazyLock::new(|| {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(STACK_BYTES).async_stack_size(STACK_BYTES);
    Engine::new(&config).map_err(|error| error.to_string())
});

fn engine() -> Result<&'static Engine> {
    ENGINE
        .as_ref()
        .map_err(|cause| Error::Failed(format!("WebAssembly can't be run here: {cause}")))
}

struct Host {
    transcript: Transcript,
    instance: Option<wasmtime::Instance>,
    /// Why an import, or a limit, stopped the module.
    stop: Option<Stop>,
}

impl Host {
    fn stop(&mut self, stop: Stop) -> wasmtime::Error {
        self.stop = Some(stop);
        wasmtime::format_err!("the host stopped it")
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > self.transcript.watch.limits.memory {
            Err(self.stop(Stop::OutOfMemory))
        } else {
            Ok(true)
        }
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn memories(&self) -> usize {
        1
    }

    fn tables(&self) -> usize {
        1
    }
}

/// Blames the module, unless the system refused memory.
fn unusable(name: &str, cause: &wasmtime::Error) -> Error {
    let root = cause.root_cause();
    let code = root.downcast_ref::<io::Error>().and_then(rustix::io::Errno::from_io_error);
    if code.or(root.downcast_ref().copied()) != Some(rustix::io::Errno::NOMEM) {
        return not_a_calculator(name, root);
    }
    Error::Failed(format!(
        "{name}: the system refused the memory to run it; WebAssembly reserves over 4 GiB of \
         addresses, so raise `ulimit -v`"
    ))
}

fn link(engine: &Engine, module: &Module) -> wasmtime::Result<InstancePre<Host>> {
    fn serve(mut caller: Caller<'_, Host>, import: Import, argument: u32) -> wasmtime::Result<()> {
        let outcome = host::serve(&mut Running(caller.as_context_mut()), import, argument);
        outcome.map_err(|stop| caller.data_mut().stop(stop))
    }
    let mut linker = Linker::new(engine);
    for (name, import) in Import::ALL {
        match import {
            Import::Exception => {
                linker.func_wrap("runtime", name, move |caller: Caller<'_, Host>, code| {
                    serve(caller, import, code)
                })
            }
            _ => linker.func_wrap("runtime", name, move |caller: Caller<'_, Host>| {
                serve(caller, import, 0)
            }),
        }?;
    }
    linker.func_wrap("runtime", "printDebug", |caller: Caller<'_, Host>, value: i32| {
        caller.data().transcript.watch.log(&value.to_string());
    })?;
    linker.instantiate_pre(module)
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
    if let Some(module) = cache.read::<u8>(&key).and_then(load) {
        return Ok(module);
    }
    let module = Module::from_binary(engine, bytes)?;
    cache.write(&key, &module.serialize()?, [0, 0]);
    Ok(module)
}

/// A module that is compiled when it is first run.
#[derive(Default)]
pub(crate) struct Compiled(Arc<OnceLock<Result<InstancePre<Host>>>>);

impl Compiled {
    /// The compiler can't be interrupted, so it has a thread of its own, which a calculation that ends early
    /// leaves behind for the next.
    fn get(&self, bytes: &Arc<Vec<u8>>, watch: &Watch) -> Result<InstancePre<Host>> {
        if let Some(compiled) = self.0.get() {
            return compiled.clone();
        } else if bytes.len() * BYTES_TO_COMPILE_A_BYTE > watch.limits.memory {
            return Err(Stop::OutOfMemory.explain(watch));
        }
        let (engine, slot, bytes, name) =
            (engine()?, self.0.clone(), bytes.clone(), watch.name.clone());
        let (sender, receiver) = mpsc::channel();
        let work = move || {
            let linked = || compile(engine, &bytes).and_then(|module| link(engine, &module));
            sender.send(
                slot.get_or_init(|| linked().map_err(|cause| unusable(&name, &cause))).clone(),
            )
        };
        thread::Builder::new().spawn(work).map_err(|error| watch.failed(error))?;
        loop {
            match receiver.recv_timeout(Watch::TICK) {
                Ok(compiled) => return compiled,
                Err(mpsc::RecvTimeoutError::Timeout) => watch.check()?,
                Err(_) => return Err(watch.failed("the compiler crashed")),
            }
        }
    }

    /// Gives `work` an instance, on a thread with a large stack. This thread interrupts it at every tick, to
    /// see whether it must stop.
    pub(crate) fn run<T: Send>(
        &self,
        bytes: &Arc<Vec<u8>>,
        watch: &Watch,
        work: impl FnOnce(&mut dyn Instance) -> std::result::Result<T, Stop> + Send,
    ) -> Result<T> {
        let (module, (alive, has_ended)) = (self.get(bytes, watch)?, mpsc::channel::<()>());
        let engine = module.module().engine();
        let run = || {
            let _alive = alive;
            let host =
                Host { transcript: Transcript::new(watch.clone()), instance: None, stop: None };
            let mut store = Store::new(engine, host);
            store.limiter(|host| host);
            store.epoch_deadline_callback(|mut store| {
                match store.data().transcript.watch.check() {
                    Ok(()) => Ok(UpdateDeadline::Continue(1)),
                    Err(error) => Err(store.data_mut().stop(error.into())),
                }
            });
            store.set_epoch_deadline(1);
            let (instance, mut running) =
                (module.instantiate(&mut store), Running(store.as_context_mut()));
            running.0.data_mut().instance =
                Some(instance.map_err(|cause| running.explain(&cause))?);
            running.check_buffer()?;
            work(&mut running)
        };
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(STACK_BYTES + (8 << 20));
            let worker = builder.spawn_scoped(scope, run).map_err(|error| watch.failed(error))?;
            while has_ended.recv_timeout(Watch::TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
                engine.increment_epoch();
            }
            let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            outcome.map_err(|stop| stop.explain(watch))
        })
    }
}

struct Running<'a>(StoreContextMut<'a, Host>);

impl Running<'_> {
    fn broken(&self, cause: impl std::fmt::Display) -> Stop {
        not_a_calculator(&self.0.data().transcript.watch.name, cause).into()
    }

    fn explain(&mut self, cause: &wasmtime::Error) -> Stop {
        let Host { stop, transcript: Transcript { watch, .. }, .. } = self.0.data_mut();
        stop.take().unwrap_or_else(|| match cause.downcast_ref() {
            Some(Trap::IntegerDivisionByZero) => Stop::DivisionByZero,
            Some(Trap::StackOverflow) => watch.failed("its functions recurse too deeply").into(),
            Some(trap) => watch
                .failed(format_args!("it crashed ({trap}); check the circuit's indices"))
                .into(),
            None => unusable(&watch.name, cause).into(),
        })
    }

    fn export(&mut self, name: &str) -> Option<wasmtime::Extern> {
        self.0.data().instance?.get_export(&mut self.0, name)
    }

    fn function(&mut self, name: &str) -> std::result::Result<wasmtime::Func, Stop> {
        let function = self.export(name).and_then(wasmtime::Extern::into_func);
        function.ok_or_else(|| self.broken(format_args!("it has no function {name}")))
    }

    fn memory(&mut self) -> std::result::Result<Memory, Stop> {
        let memory = self.export("memory").and_then(wasmtime::Extern::into_memory);
        memory.ok_or_else(|| self.broken("it exports no memory"))
    }

    /// The memory, and the range of it through which values pass. A memory never shrinks.
    fn locate_buffer(&mut self) -> std::result::Result<(Memory, std::ops::Range<usize>), Stop> {
        let (memory, start) = (self.memory()?, self.call("getSharedRWMemoryStart", &[])? as usize);
        if start + 32 > memory.data_size(&self.0) {
            return Err(self.broken("its buffer is outside its memory"));
        }
        Ok((memory, start..start + 32))
    }

    /// JavaScript reaches the buffer a word at a time, through two exports. We use the memory itself, which is
    /// the same only if they do.
    fn check_buffer(&mut self) -> std::result::Result<(), Stop> {
        let first = self.buffer()?;
        let words: [u32; 8] =
            std::array::from_fn(|index| 0x9e37_79b9_u32.wrapping_mul(index as u32 + 1));
        for (index, word) in (0..).zip(words) {
            self.call("writeSharedRWMemory", &[index, word])?;
        }
        let mut agrees =
            self.buffer()? == Wide::from_bytes(words.map(u32::to_le_bytes).as_flattened());
        for (index, word) in (0..).zip(words) {
            agrees &= self.call("readSharedRWMemory", &[index])? == word;
        }
        if !agrees {
            return Err(self.broken("its functions disagree on where its buffer is"));
        }
        self.set_buffer(first)
    }

    fn curve(&mut self) -> std::result::Result<CurveId, Stop> {
        host::shape(self).map(|shape| shape.curve)
    }
}

impl Instance for Running<'_> {
    fn has(&mut self, export: &str) -> bool {
        self.export(export).is_some()
    }

    fn call(&mut self, export: &str, arguments: &[u32]) -> std::result::Result<u32, Stop> {
        let function = self.function(export)?;
        let arguments = Vec::from_iter(arguments.iter().map(|&word| Val::I32(word as i32)));
        let mut results = vec![Val::I32(0); function.ty(&self.0).results().len()];
        function
            .call(&mut self.0, &arguments, &mut results)
            .map_err(|cause| self.explain(&cause))?;
        Ok(results.first().and_then(Val::i32).unwrap_or(0) as u32)
    }

    fn buffer(&mut self) -> std::result::Result<Wide, Stop> {
        self.locate_buffer().map(|(memory, buffer)| Wide::from_bytes(&memory.data(&self.0)[buffer]))
    }

    fn set_buffer(&mut self, residue: Wide) -> std::result::Result<(), Stop> {
        let (memory, buffer) = self.locate_buffer()?;
        memory.data_mut(&mut self.0)[buffer]
            .copy_from_slice(residue.0.map(u64::to_le_bytes).as_flattened());
        Ok(())
    }

    fn modulus(&mut self) -> std::result::Result<Wide, Stop> {
        self.call("getRawPrime", &[]).and_then(|_| self.buffer())
    }

    fn memory_start(&mut self) -> &[u8] {
        self.memory().map_or(&[], |memory| memory.data(&self.0))
    }

    fn wires(&mut self, count: usize) -> std::result::Result<Wires, Stop> {
        let (curve, (memory, buffer)) = (self.curve()?, self.locate_buffer()?);
        if count > memory.data_size(&self.0) / 32 {
            return Err(self.broken("it declares more signals than its memory holds"));
        }
        let get = self
            .function("getWitness")?
            .typed::<u32, ()>(&self.0)
            .map_err(|cause| self.broken(cause))?;
        let mut values = Secrets::with_capacity(count)?;
        for wire in 0..count as u32 {
            get.call(&mut self.0, wire).map_err(|cause| self.explain(&cause))?;
            values.push(BigInt(Wide::from_bytes(&memory.data(&self.0)[buffer.clone()]).0));
        }
        let modulus = BigInt(Field::of(curve).modulus.0);
        if values.first() != Some(&BigInt::one()) || values.iter().any(|value| *value >= modulus) {
            return Err(self.broken("its witness isn't 1 and then field elements"));
        }
        Ok(Wires::new(curve, values))
    }

    fn transcript(&mut self) -> &mut Transcript {
        &mut self.0.data_mut().transcript
    }
}
