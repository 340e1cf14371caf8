//! The plain tier: the interpreter with concrete values.

pub(crate) use super::concrete::Usage;
use super::{Event, Machine, concrete::Concrete};
use crate::{
    Wires,
    field::Wide,
    host::{self, Instance, Stop, Transcript},
    module::{BUFFER_CELL, Module, op::NO_JOIN},
    watch::Watch,
};

/// Reading a message calls the module from within an import, and circom's doesn't call an import again.
const MAX_NESTED_CALLS: usize = 2;

/// A module that runs in the plain tier.
pub(crate) struct Plain<'m> {
    machine: Machine<'m>,
    cells: Concrete<'m>,
    transcript: Transcript,
    nested_calls: usize,
}

impl<'m> Plain<'m> {
    pub(crate) fn new(module: &'m Module, watch: &'m Watch) -> Result<Self, Stop> {
        let (machine, transcript) = (Machine::new(module, watch)?, Transcript::new(watch.clone()));
        Ok(Self { machine, cells: Concrete::new(module)?, transcript, nested_calls: 0 })
    }

    /// How much each function has been used.
    pub(crate) fn profile(&self) -> &[Usage] {
        &self.cells.profile
    }

    /// The size of the module's memory.
    pub(crate) fn memory_bytes(&self) -> usize {
        (self.machine.pages as usize) << 16
    }
}

impl Instance for Plain<'_> {
    fn has(&mut self, export: &str) -> bool {
        self.machine.module.exports.contains_key(export)
    }

    fn call(&mut self, export: &str, arguments: &[u32]) -> Result<u32, Stop> {
        let module = self.machine.module;
        let function = *module.exports.get(export).ok_or(Stop::Irregular)?;
        let fits = usize::from(module.functions[function as usize].signature.parameters)
            == arguments.len();
        if !fits || self.nested_calls == MAX_NESTED_CALLS {
            return Err(Stop::Irregular);
        }
        let arguments =
            std::array::from_fn(|index| arguments.get(index).map_or(0, |&word| word.into()));
        self.machine.enter(function, arguments, 0)?;
        let depth = self.machine.depth();
        self.nested_calls += 1;
        loop {
            match self.machine.run(&mut self.cells, depth, NO_JOIN)? {
                Event::Import(import, argument) => host::serve(self, import, argument)?,
                Event::Return(value) => {
                    self.nested_calls -= 1;
                    self.machine.leave(value);
                    return Ok(value as u32);
                }
                _ => unreachable!("only a tracer has other events"),
            }
        }
    }

    fn buffer(&mut self) -> Result<Wide, Stop> {
        self.cells.get(BUFFER_CELL)
    }

    fn set_buffer(&mut self, residue: Wide) -> Result<(), Stop> {
        self.cells.set(BUFFER_CELL, residue)
    }

    fn modulus(&mut self) -> Result<Wide, Stop> {
        Ok(self.machine.module.field.modulus)
    }

    fn memory_start(&mut self) -> &[u8] {
        &self.machine.integers[..self.machine.module.layout.wire_map as usize]
    }

    fn wires(&mut self, count: usize) -> Result<Wires, Stop> {
        let packed = self.cells.pack(self.machine.wire_cells(count)?)?;
        Wires::from_packed(self.machine.module.field.curve, packed).ok_or(Stop::Irregular)
    }

    fn transcript(&mut self) -> &mut Transcript {
        &mut self.transcript
    }
}
