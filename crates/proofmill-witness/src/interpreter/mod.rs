//! The interpreter of circuit code, which is generic in its values.
//!
//! With concrete values it is the plain tier, and with symbolic ones it is the tracer. It is exact for all that
//! circom's programs do in their arrays. An index that strays into another kind of memory is
//! [`Stop::Irregular`], and wasmtime then runs the input.

mod concrete;
pub(crate) mod plain;

use crate::{
    field::Operator,
    host::Stop,
    module::{
        ELEMENT_BYTES, Layout, Module,
        op::{Import, Op, Register},
    },
    watch::Watch,
};

pub(crate) type Registers = [u64; 256];

/// The watch is checked after this many jumps and calls.
const STEPS_PER_CHECK: u32 = 1 << 10;

/// The most elements that one step copies, so that checks of the watch stay frequent.
const MAX_LOOP_COPIES: u64 = 1 << 12;

/// What the cells hold, and how it is computed.
pub(crate) trait Values {
    /// Whether the machine pauses at every call and return, and at a join.
    const IS_TRACING: bool;

    /// Writes a ∘ b to both `outputs`. The `site` is the op's index.
    fn arithmetic(
        &mut self,
        operator: Operator,
        outputs: [usize; 2],
        inputs: [usize; 2],
        site: u32,
    ) -> Result<(), Stop>;
    fn copy(&mut self, to: usize, from: usize) -> Result<(), Stop>;
    /// Does the copies of an [`Op::Copies`].
    fn copies(&mut self, to: usize, from: usize, count: usize, advances: bool) -> Result<(), Stop> {
        copy_each(self, to, from, count, advances)
    }
    /// Whether a cell is non-zero, if that is known.
    fn truth(&mut self, cell: usize) -> Result<Option<bool>, Stop>;
    fn index(&mut self, cell: usize) -> Result<u32, Stop>;
    /// Makes room for this many cells.
    fn grow(&mut self, cells: usize) -> Result<(), Stop>;

    /// Called before an integer is stored.
    fn before_store(&mut self, _address: u32) -> Result<(), Stop> {
        Ok(())
    }

    /// Called as a function starts, and with `None` as one returns.
    fn on_call(&mut self, _function: Option<u32>) {}
}

fn copy_each<V: Values + ?Sized>(
    values: &mut V,
    to: usize,
    from: usize,
    count: usize,
    advances: bool,
) -> Result<(), Stop> {
    (0..count).try_for_each(|index| values.copy(to + index, from + index * usize::from(advances)))
}

/// Why the machine paused.
pub(crate) enum Event {
    /// The function has this result. Its frame is still there.
    Return(u64),
    Import(Import, u32),
    /// The remaining three happen only while tracing. The machine is at the op after the call.
    Call {
        function: u32,
        arguments: [u64; 3],
        to: Register,
    },
    /// The machine is at a branch whose condition isn't known.
    Branch,
    Join,
}

struct Frame {
    resume_at: u32,
    result: Register,
}

/// A module's state, apart from its cells.
pub(crate) struct Machine<'m> {
    pub(crate) module: &'m Module,
    pub(crate) watch: &'m Watch,
    /// The index of the next op.
    pub(crate) next: u32,
    /// The memory that holds integers.
    pub(crate) integers: Vec<u8>,
    pub(crate) pages: u32,
    frames: Vec<Frame>,
    /// A set for each frame, and perhaps more that are left from deeper calls.
    registers: Vec<Registers>,
    countdown: u32,
}

impl<'m> Machine<'m> {
    pub(crate) fn new(module: &'m Module, watch: &'m Watch) -> Result<Self, Stop> {
        let Module { layout, pages, .. } = module;
        if (*pages as usize) << 16 > watch.limits.memory {
            return Err(Stop::OutOfMemory);
        }
        let mut integers = proofmill_host::reserved(layout.integer_bytes())?;
        integers.resize(layout.integer_bytes(), 0);
        for (address, bytes) in &module.data {
            let offset = layout.integer_offset(*address, bytes.len()).ok_or(Stop::Irregular)?;
            integers[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        let (frames, registers) = (Vec::new(), Vec::new());
        Ok(Self {
            module,
            watch,
            next: 0,
            integers,
            pages: *pages,
            frames,
            registers,
            countdown: 1,
        })
    }

    /// The number of frames.
    pub(crate) fn depth(&self) -> usize {
        self.frames.len()
    }

    /// The registers of the function that is running.
    pub(crate) fn registers(&mut self) -> &mut Registers {
        &mut self.registers[self.frames.len() - 1]
    }

    /// Starts a function. Once it has been left, the caller's register `result` has its result.
    #[inline]
    pub(crate) fn enter(
        &mut self,
        function: u32,
        arguments: [u64; 3],
        result: Register,
    ) -> Result<(), Stop> {
        let (function, depth) = (&self.module.functions[function as usize], self.frames.len());
        if depth == self.registers.len() {
            if depth * size_of::<Registers>() > self.watch.limits.memory {
                return Err(Stop::OutOfMemory);
            }
            self.registers.try_reserve(1).map_err(|_| Stop::Refused)?;
            self.registers.push([0; 256]);
        }
        let registers = &mut self.registers[depth];
        registers[1..=usize::from(function.locals)].fill(0);
        registers[1..4].copy_from_slice(&arguments);
        self.frames.push(Frame { resume_at: self.next, result });
        self.next = function.start;
        Ok(())
    }

    /// Drops the running function's frame.
    #[inline]
    pub(crate) fn leave(&mut self, value: u64) {
        let Frame { resume_at, result } = self.frames.pop().expect("a function is running");
        self.next = resume_at;
        // The host's calls have the register 0, which must stay zero.
        if result != 0 {
            self.registers()[usize::from(result)] = value;
        }
    }

    /// The word at an address.
    #[inline(always)]
    pub(crate) fn word(&self, address: u32) -> Result<u32, Stop> {
        load(&self.integers, &self.module.layout, address, 4).map(|word| word as u32)
    }

    /// The cell of each wire.
    pub(crate) fn wire_cells(
        &self,
        wires: usize,
    ) -> Result<impl ExactSizeIterator<Item = usize> + Clone, Stop> {
        let (layout, signals) = (&self.module.layout, self.module.layout.signal_cells());
        let start = layout.integer_offset(layout.wire_map, 4 * wires).ok_or(Stop::Irregular)?;
        let map = self.integers.get(start..start + 4 * wires).ok_or(Stop::Irregular)?;
        let cells = map
            .as_chunks()
            .0
            .iter()
            .map(move |&signal| signals.start + u32::from_le_bytes(signal) as usize);
        if cells.clone().all(|cell| cell < signals.end) { Ok(cells) } else { Err(Stop::Irregular) }
    }

    /// Runs until the function at this depth returns, or until something needs the caller. A tracer also
    /// gives the op at which to pause.
    pub(crate) fn run<V: Values>(
        &mut self,
        values: &mut V,
        depth: usize,
        join: u32,
    ) -> Result<Event, Stop> {
        loop {
            match self.run_frame(values, join)? {
                Event::Call { function, arguments, to } if !V::IS_TRACING => {
                    values.on_call(Some(function));
                    self.enter(function, arguments, to)?;
                }
                Event::Return(value) if self.depth() > depth => {
                    values.on_call(None);
                    self.leave(value);
                }
                event => return Ok(event),
            }
        }
    }

    #[inline(always)]
    fn run_frame<V: Values>(&mut self, values: &mut V, join: u32) -> Result<Event, Stop> {
        let Self { module, watch, integers, pages, countdown, .. } = self;
        let (ops, layout, integers) = (&module.ops[..], &module.layout, &mut integers[..]);
        let (r, mut next) = (&mut self.registers[self.frames.len() - 1], self.next);
        let mut tick = || {
            *countdown -= 1;
            if *countdown > 0 {
                return Ok(());
            }
            *countdown = STEPS_PER_CHECK;
            watch.check().map_err(Stop::from)
        };
        let word = |r: &Registers, register: Register| r[usize::from(register)] as u32;
        let cell_at = |origin: u32, index: u32, scale: u32| {
            layout
                .cell(origin, index.wrapping_mul(scale))
                .map(|cell| cell as u64)
                .ok_or(Stop::Irregular)
        };
        let event = loop {
            if V::IS_TRACING && next == join {
                break Event::Join;
            }
            next += 1;
            match ops[next as usize - 1] {
                Op::Arithmetic { operator, out, a, b, copy } => {
                    values.arithmetic(
                        operator,
                        [out.cell(r), copy.cell(r)],
                        [a.cell(r), b.cell(r)],
                        next - 1,
                    )?;
                }
                Op::Test { out, a, b } => {
                    values.arithmetic(
                        Operator::Less,
                        [out.cell(r); 2],
                        [a.cell(r), b.cell(r)],
                        next - 1,
                    )?;
                    if !V::IS_TRACING
                        && let Op::Branch { cell, when, target, .. } = ops[next as usize]
                    {
                        next = if values.truth(cell.cell(r))? == Some(when) {
                            tick().map(|()| target)?
                        } else {
                            next + 1
                        };
                    }
                }
                Op::Step { out, a, b, copy } => {
                    values.arithmetic(
                        Operator::Add,
                        [out.cell(r), copy.cell(r)],
                        [a.cell(r), b.cell(r)],
                        next - 1,
                    )?;
                    if !V::IS_TRACING
                        && let Op::Jump { target } = ops[next as usize]
                    {
                        next = tick().map(|()| target)?;
                    }
                }
                Op::CountDown { to, base, offset, target } => {
                    let address = word(r, base).wrapping_add(offset);
                    r[usize::from(to)] = load(integers, layout, address, 4)?;
                    if !V::IS_TRACING {
                        let missing = word(r, to).wrapping_sub(1);
                        store(integers, layout, address, 4, missing)?;
                        next = if missing == 0 { next + 4 } else { tick().map(|()| target)? };
                    }
                }
                Op::Copy { to, from } => values.copy(to.cell(r), from.cell(r))?,
                Op::Copies { to, from, count, advances } => {
                    values.copies(to.cell(r), from.cell(r), count as usize, advances)?
                }
                Op::CopyLoop { to, from, counter, exit } => {
                    let count = r[usize::from(counter)];
                    // If either array leaves its region, the loop's own ops go on.
                    let first_cell = |register| {
                        let last = ELEMENT_BYTES * (count as u32 - 1);
                        layout.cell(word(r, register), last).and(layout.cell(word(r, register), 0))
                    };
                    if count == 0 {
                        next = tick().map(|()| exit)?;
                    } else if count <= MAX_LOOP_COPIES
                        && let [Some(written), Some(read)] = [to, from].map(first_cell)
                    {
                        values.copies(written, read, count as usize, true)?;
                        for register in [to, from] {
                            r[usize::from(register)] =
                                word(r, register).wrapping_add(ELEMENT_BYTES * count as u32).into();
                        }
                        r[usize::from(counter)] = 0;
                        next = tick().map(|()| exit)?;
                    }
                }
                Op::Branch { cell, when, target, .. } => match values.truth(cell.cell(r))? {
                    Some(truth) if truth == when => next = tick().map(|()| target)?,
                    Some(_) => {}
                    None => {
                        next -= 1;
                        break Event::Branch;
                    }
                },
                Op::Index { to, cell } => r[usize::from(to)] = values.index(cell.cell(r))?.into(),
                Op::Cell { to, base, index, scale, offset } => {
                    r[usize::from(to)] =
                        cell_at(word(r, base).wrapping_add(offset), word(r, index), scale)?;
                }
                Op::Element { to, base, index, scale, offset } => {
                    let index = values.index(index.cell(r))?;
                    r[usize::from(to)] = cell_at(word(r, base).wrapping_add(offset), index, scale)?;
                }
                Op::Frame { to, from } => {
                    r[usize::from(to)] = cell_at(word(r, from), 0, 0).unwrap_or(u64::MAX)
                }
                Op::Linear { to, a, b, scales, offset } => {
                    let (a, b) =
                        (word(r, a).wrapping_mul(scales[0]), word(r, b).wrapping_mul(scales[1]));
                    r[usize::from(to)] = a.wrapping_add(b).wrapping_add(offset).into();
                }
                Op::Integer { operator, to, a, b } => {
                    r[usize::from(to)] = operator
                        .apply(r[usize::from(a)], r[usize::from(b)])
                        .ok_or(Stop::Irregular)?;
                }
                Op::Load { to, bytes, base, offset } => {
                    r[usize::from(to)] =
                        load(integers, layout, word(r, base).wrapping_add(offset), bytes)?;
                }
                Op::LoadElement { to, base, index, scale, offset } => {
                    let offset =
                        offset.wrapping_add(values.index(index.cell(r))?.wrapping_mul(scale));
                    r[usize::from(to)] =
                        load(integers, layout, word(r, base).wrapping_add(offset), 4)?;
                }
                Op::Store { from, bytes, base, offset } => {
                    let address = word(r, base).wrapping_add(offset);
                    values.before_store(address)?;
                    store(integers, layout, address, bytes, word(r, from))?;
                }
                Op::Jump { target } => next = tick().map(|()| target)?,
                Op::JumpIf { register, when, target } => {
                    if (r[usize::from(register)] != 0) == when {
                        next = tick().map(|()| target)?;
                    }
                }
                Op::Call { function, arguments, to } => {
                    tick()?;
                    break Event::Call {
                        function,
                        arguments: arguments.map(|from| r[usize::from(from)]),
                        to,
                    };
                }
                Op::CallIndirect { index, signature, arguments, to } => {
                    tick()?;
                    let fits = |&&function: &&u32| {
                        module.functions[function as usize].signature == signature
                    };
                    let function = *module
                        .table
                        .get(word(r, index) as usize)
                        .filter(fits)
                        .ok_or(Stop::Irregular)?;
                    break Event::Call {
                        function,
                        arguments: arguments.map(|from| r[usize::from(from)]),
                        to,
                    };
                }
                Op::Return { from } => break Event::Return(r[usize::from(from)]),
                Op::Import { import, argument } => break Event::Import(import, word(r, argument)),
                Op::MemorySize { to } => r[usize::from(to)] = (*pages).into(),
                Op::MemoryGrow { to, pages: more } => {
                    let total = pages.saturating_add(word(r, more));
                    if total >= 1 << 16 || (total as usize) << 16 > watch.limits.memory {
                        return Err(Stop::OutOfMemory);
                    }
                    values.grow(layout.cells(total))?;
                    r[usize::from(to)] = std::mem::replace(pages, total).into();
                }
                Op::Unsupported => return Err(Stop::Irregular),
            }
        };
        self.next = next;
        Ok(event)
    }
}

#[inline(always)]
fn load(integers: &[u8], layout: &Layout, address: u32, bytes: u8) -> Result<u64, Stop> {
    let from =
        layout.integer_offset(address, bytes.into()).and_then(|offset| integers.get(offset..));
    let value = from.and_then(|from| match bytes {
        4 => from.first_chunk().map(|&word| u32::from_le_bytes(word).into()),
        1 => from.first().map(|&byte| byte.into()),
        _ => from.first_chunk().map(|&word| u64::from_le_bytes(word)),
    });
    value.ok_or(Stop::Irregular)
}

#[inline(always)]
fn store(
    integers: &mut [u8],
    layout: &Layout,
    address: u32,
    bytes: u8,
    word: u32,
) -> Result<(), Stop> {
    let to =
        layout.integer_offset(address, bytes.into()).and_then(|offset| integers.get_mut(offset..));
    let done = to.and_then(|to| match bytes {
        4 => to.first_chunk_mut().map(|to| *to = word.to_le_bytes()),
        _ => to.first_mut().map(|to| *to = word as u8),
    });
    done.ok_or(Stop::Irregular)
}
