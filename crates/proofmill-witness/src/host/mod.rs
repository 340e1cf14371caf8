//! The host's side of circom's WebAssembly interface, which the plain tier and wasmtime share.

mod inputs;
pub(crate) mod names;
mod transcript;

use std::fmt::Display;

use proofmill_formats::{CurveId, ErrorKind};
use proofmill_host::{Refused, size};
pub(crate) use transcript::{Item, Transcript, serve};

use crate::{
    Error, Input, Shape, Wires,
    field::{Field, Wide},
    watch::Watch,
};

/// Why a module stopped.
#[derive(Debug)]
pub(crate) enum Stop {
    /// It called `exceptionHandler`.
    Exception(u32),
    DivisionByZero,
    /// It passed the limit on its memory.
    OutOfMemory,
    /// The system refused memory.
    Refused,
    /// It did something that only wasmtime runs exactly.
    Irregular,
    /// The tracer met something that it has to handle, and has noted what.
    Obstacle,
    Error(Box<Error>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error.into())
    }
}

impl From<Refused> for Stop {
    fn from(_: Refused) -> Self {
        Self::Refused
    }
}

impl Stop {
    /// The error for a stop that isn't the input's fault.
    pub(crate) fn explain(self, watch: &Watch) -> Error {
        match self {
            Self::Error(error) => *error,
            Self::OutOfMemory | Self::Exception(5) => watch.failed(format_args!(
                "it needs more than {} of memory; allow it more",
                size::show(watch.limits.memory as u64)
            )),
            Self::Refused => {
                watch.failed("the system refused it memory; free some, or raise `ulimit -v`")
            }
            Self::Exception(code) => {
                not_a_calculator(&watch.name, format_args!("it raised the exception {code}"))
            }
            Self::DivisionByZero => not_a_calculator(&watch.name, "it divides by zero"),
            Self::Irregular | Self::Obstacle => watch.failed(
                "it indexes beyond an array or uses unusual code, which only wasmtime runs; \
                 build with the feature `wasm`",
            ),
        }
    }
}

pub(crate) fn not_a_calculator(name: &str, cause: impl Display) -> Error {
    let message = format!(
        "this is no witness calculator of circom 2: {cause:#}; compile the circuit again with `circom --wasm`"
    );
    proofmill_formats::Error::new(ErrorKind::Malformed, name, message).into()
}

/// A running module.
pub(crate) trait Instance {
    fn has(&mut self, export: &str) -> bool;
    /// Calls an export. One with no result gives 0.
    fn call(&mut self, export: &str, arguments: &[u32]) -> Result<u32, Stop>;
    /// The residue in the buffer through which values pass.
    fn buffer(&mut self) -> Result<Wide, Stop>;
    fn set_buffer(&mut self, residue: Wide) -> Result<(), Stop>;
    fn modulus(&mut self) -> Result<Wide, Stop>;
    /// The start of its memory, which holds the table of inputs.
    fn memory_start(&mut self) -> &[u8];
    /// The first so many wires.
    fn wires(&mut self, count: usize) -> Result<Wires, Stop>;
    fn transcript(&mut self) -> &mut Transcript;
}

pub(crate) fn shape(module: &mut dyn Instance) -> Result<Shape, Stop> {
    module.call("getVersion", &[])?;
    let modulus = module.modulus()?;
    let Some(&curve) = CurveId::ALL.iter().find(|&&curve| Field::of(curve).modulus == modulus)
    else {
        let cause = "its prime is that of neither BN254 nor BLS12-381";
        return Err(not_a_calculator(&module.transcript().watch.name, cause).into());
    };
    if module.call("getFieldNumLen32", &[])? != 8 {
        let cause = "its elements don't have 32 bytes";
        return Err(not_a_calculator(&module.transcript().watch.name, cause).into());
    }
    let mut count = |export| module.call(export, &[]).map(|count| count as usize);
    Ok(Shape { curve, wires: count("getWitnessSize")?, inputs: count("getInputSize")? })
}

/// Runs a module on an input. The `symbols` are files that may have its signals' names.
pub(crate) fn calculate(
    module: &mut dyn Instance,
    input: &Input,
    symbols: &[std::path::PathBuf],
) -> Result<Wires, Stop> {
    let shape = shape(module)?;
    inputs::check(module, input, shape.inputs, symbols)?;
    // A circuit with no inputs runs here, and any other when its last input is set.
    module.call("init", &[0]).map_err(|stop| blame(module, input, "", stop))?;
    for signal in input.signals.iter() {
        let [high, low] = names::halves(signal.name());
        for (index, &value) in (0..).zip(Input::residues(signal, shape.curve).iter()) {
            module.set_buffer(value)?;
            let outcome = module.call("setInputSignal", &[high, low, index]);
            outcome.map_err(|stop| blame(module, input, signal.name(), stop))?;
        }
    }
    module.wires(shape.wires)
}

/// Turns a stop that is the input's fault into its error. The signal was being set.
fn blame(module: &mut dyn Instance, input: &Input, signal: &str, stop: Stop) -> Stop {
    let trace = &module.transcript().trace;
    Stop::from(match stop {
        Stop::Exception(1) => inputs::unknown(input, signal),
        Stop::Exception(2 | 3) => input.misfit(format_args!("the signal {signal} is given twice")),
        Stop::Exception(6) if trace.is_empty() => {
            input.misfit(format_args!("the signal {signal} has too many values"))
        }
        Stop::Exception(4 | 6) => input.refused(trace),
        Stop::DivisionByZero => input.refused("integer divide by zero"),
        other => return other,
    })
}
