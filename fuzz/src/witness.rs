//! Witness calculators and their tapes, which are run as well as read.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use proofmill_formats::Source;
use proofmill_witness::{Controls, Generator, Input, Pieces, Tier};

/// A small circuit, with room for its module's first memory.
static TINY: LazyLock<(Vec<u8>, Input, Controls)> = LazyLock::new(|| {
    let folder =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/circom/groth16-bn128-tiny");
    let input = Source::open(format!("{folder}/input.json")).expect("the fixture exists");
    let mut controls = Controls { log: Arc::new(|_| {}), ..Controls::default() };
    (controls.limits.time, controls.limits.memory) = (Duration::from_millis(500), 1 << 20);
    let module = std::fs::read(format!("{folder}/circuit.wasm")).expect("the fixture exists");
    (module, Input::read(input).expect("the fixture is valid"), controls)
});

fn open(module: &[u8]) -> Option<Generator> {
    Generator::from_wasm(Source::from_bytes("circuit.wasm", module), None).ok()
}

pub fn module(bytes: &[u8]) -> bool {
    let (Some(generator), (_, input, controls)) = (open(bytes), &*TINY) else { return false };
    // The tracer runs the plain tier first, and its tape last.
    _ = generator.trace(input, Pieces::All, controls);
    true
}

pub fn module_samples() -> Vec<Vec<u8>> {
    vec![TINY.0.clone()]
}

pub fn tape(bytes: &[u8]) -> bool {
    let (module, input, controls) = &*TINY;
    let generator = open(module).expect("the fixture is valid");
    let is_read = generator.load_tape(bytes);
    _ = generator.calculate_on(Tier::Tape, input, controls);
    is_read
}

pub fn tape_samples() -> Vec<Vec<u8>> {
    let (module, input, controls) = &*TINY;
    let trace = |pieces| open(module)?.trace(input, pieces, controls).ok()?;
    [Pieces::Large, Pieces::All]
        .map(|pieces| trace(pieces).expect("the fixture can be traced"))
        .into()
}
