//! All that a `.wasm` witness calculator can reach: its messages, and its limits.

use std::{
    sync::{LazyLock, mpsc},
    thread,
};

use ark_ff::BigInt;
use wasmtime::{Caller, Config, Engine, Linker, ResourceLimiter, Store, UpdateDeadline};

use crate::{log::log, watch::Watch};

/// A longer message or line is cut.
const MAX_TEXT: usize = 1 << 16;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;

pub(crate) struct Host {
    pub(crate) watch: Watch,
    /// The code that the module stopped with.
    pub(crate) exception: Option<i32>,
    /// Where in the circuit that was, innermost first.
    pub(crate) trace: String,
    pub(crate) is_out_of_memory: bool,
    line: String,
}

impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.is_out_of_memory |= desired > self.watch.limits.memory;
        Ok(!self.is_out_of_memory)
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

pub(crate) static ENGINE: LazyLock<Result<Engine, String>> = LazyLock::new(|| {
    Engine::new(Config::new().epoch_interruption(true)).map_err(|error| error.to_string())
});

fn call<P: wasmtime::WasmParams>(
    caller: &mut Caller<'_, Host>,
    name: &str,
    parameters: P,
) -> wasmtime::Result<u32> {
    let function = caller.get_export(name).and_then(|export| export.into_func());
    let function = function.ok_or_else(|| wasmtime::format_err!("it has no function {name}"))?;
    function.typed::<P, u32>(&*caller)?.call(caller, parameters)
}

fn message(caller: &mut Caller<'_, Host>) -> wasmtime::Result<String> {
    let mut bytes = Vec::new();
    while let (byte @ 1.., ..MAX_TEXT) = (call(caller, "getMessageChar", ())?, bytes.len()) {
        bytes.push(byte as u8);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn append(text: &mut String, separator: &str, item: &str) {
    if text.len() < MAX_TEXT {
        text.extend([if text.is_empty() { "" } else { separator }, item]);
    }
}

/// circom's imports. A `log` is its items with spaces between them, and then a lone newline.
pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    linker.func_wrap(
        "runtime",
        "exceptionHandler",
        |mut caller: Caller<'_, Host>, code: i32| -> wasmtime::Result<()> {
            caller.data_mut().exception = Some(code);
            Err(wasmtime::format_err!("it raised the exception {code}"))
        },
    )?;
    linker.func_wrap("runtime", "printErrorMessage", |mut caller: Caller<'_, Host>| {
        message(&mut caller).map(|text| append(&mut caller.data_mut().trace, "; ", text.trim()))
    })?;
    linker.func_wrap("runtime", "writeBufferMessage", |mut caller: Caller<'_, Host>| {
        message(&mut caller).map(|text| match &mut caller.data_mut().line {
            line if text == "\n" => log(&std::mem::take(line)),
            line => append(line, " ", &text),
        })
    })?;
    linker.func_wrap(
        "runtime",
        "showSharedRWMemory",
        |mut caller: Caller<'_, Host>| -> wasmtime::Result<()> {
            let mut value = BigInt([0; 4]);
            for limb in 0..8u32 {
                value.0[limb as usize / 2] |=
                    u64::from(call(&mut caller, "readSharedRWMemory", limb)?) << (limb % 2 * 32);
            }
            append(&mut caller.data_mut().line, " ", &value.to_string());
            Ok(())
        },
    )?;
    linker.func_wrap("runtime", "printDebug", |value: i32| log(&value.to_string()))?;
    Ok(linker)
}

/// Gives `work` a store whose module is interrupted every tick, to see whether it must stop.
pub(crate) fn with_store<T>(
    engine: &Engine,
    watch: Watch,
    work: impl FnOnce(Store<Host>) -> crate::Result<T>,
) -> crate::Result<T> {
    let (stop, stopped) = mpsc::channel::<()>();
    let tick = move || {
        while stopped.recv_timeout(Watch::TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
            engine.increment_epoch();
        }
    };
    thread::scope(|scope| {
        let _stop = stop;
        thread::Builder::new().spawn_scoped(scope, tick).map_err(|error| watch.failed(error))?;
        let (trace, line) = Default::default();
        let mut store = Store::new(
            engine,
            Host { watch, exception: None, trace, is_out_of_memory: false, line },
        );
        store.limiter(|host| host);
        store.epoch_deadline_callback(|store| {
            Ok(store.data().watch.check().map(|()| UpdateDeadline::Continue(1))?)
        });
        store.set_epoch_deadline(1);
        work(store)
    })
}

impl Drop for Host {
    /// Modules from before circom 2.0.7 end no line.
    fn drop(&mut self) {
        if !self.line.is_empty() {
            log(&self.line);
        }
    }
}
