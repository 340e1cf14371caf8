//! Ordering steps into long runs of one opcode, and giving their values slots.
//!
//! A run is a tight loop with no dispatch, so the list scheduler takes the opcode that has the most steps ready,
//! and stays with it while any is. A slot is free again after its value's last use, which keeps a frame in the
//! cache.

use std::collections::VecDeque;

use super::{
    Class, Program,
    lower::{Step, Value},
    opcode::{Opcode, WIDE_SLOT},
};

const MAX_RUN: u32 = (1 << 24) - 1;
/// Steps are scheduled this many at a time. With more, a wide circuit has more live values than the cache holds.
const WINDOW: usize = 1 << 13;

/// Which values are in which slots.
struct Frame<'a> {
    classes: &'a [Class],
    slots: Vec<u32>,
    /// How many more times each value is read.
    reads: Vec<u32>,
    free: [Vec<u32>; 2],
    sizes: [u32; 2],
}

impl Frame<'_> {
    fn kind(&self, value: Value) -> usize {
        usize::from(self.classes[value as usize] == Class::Wide)
    }

    fn allocate(&mut self, value: Value) {
        let kind = self.kind(value);
        self.slots[value as usize] = self.free[kind].pop().unwrap_or_else(|| {
            self.sizes[kind] += 1;
            self.sizes[kind] - 1
        });
    }

    fn release_if_dead(&mut self, value: Value) {
        if self.reads[value as usize] == 0 {
            self.free[self.kind(value)].push(self.slots[value as usize]);
        }
    }

    fn marked(&self, values: &[Value]) -> Vec<u32> {
        values
            .iter()
            .map(|&value| self.slots[value as usize] | (WIDE_SLOT * self.kind(value) as u32))
            .collect()
    }

    /// Every instruction reads its inputs before it writes, so an output may take an input's slot.
    fn encode(&mut self, step: &Step, code: &mut Vec<u32>) {
        code.extend(&step.immediates);
        for &value in &step.inputs {
            code.push(self.slots[value as usize]);
            self.reads[value as usize] -= 1;
            self.release_if_dead(value);
        }
        for value in step.outputs.clone() {
            self.allocate(value);
            code.push(self.slots[value as usize]);
        }
        step.outputs.clone().for_each(|value| self.release_if_dead(value));
    }
}

/// How much an opcode's ready steps want to go next. Stores and checks hold nothing up, so they wait to make a
/// long run, and inversions wait for everything, to share one.
fn urgency(opcode: Opcode, ready: usize) -> usize {
    match opcode {
        _ if ready == 0 || opcode.is_batched() => ready.min(1),
        _ if opcode.is_sink() => 1 + ready,
        _ => 256 * ready,
    }
}

pub(super) fn program(
    steps: &[Step],
    classes: &[Class],
    parameters: &[Value],
    results: &[Value],
) -> Program {
    // The readers of value v are `readers[starts[v]..starts[v + 1]]`.
    let mut reads = vec![0; classes.len()];
    steps.iter().flat_map(|step| &step.inputs).for_each(|&value| reads[value as usize] += 1);
    let ends =
        reads.iter().scan(0, |end, &count| Some(std::mem::replace(end, *end + count) + count));
    let mut starts = Vec::from_iter(ends);
    starts.push(starts.last().copied().unwrap_or(0));
    let mut readers = vec![0; starts[classes.len()] as usize];
    for (index, step) in steps.iter().enumerate().rev() {
        for &value in &step.inputs {
            starts[value as usize] -= 1;
            readers[starts[value as usize] as usize] = index;
        }
    }
    results.iter().for_each(|&value| reads[value as usize] += 1);

    // Each step waits for its inputs, and all but a sink for its window too.
    let mut waiting = Vec::from_iter(
        steps.iter().map(|step| step.inputs.len() + usize::from(!step.opcode.is_sink())),
    );
    let mut ready = vec![VecDeque::new(); Opcode::ALL.len()];
    let mut release = |released: &[usize], ready: &mut [VecDeque<usize>]| {
        for &step in released {
            waiting[step] -= 1;
            if waiting[step] == 0 {
                ready[steps[step].opcode as usize].push_back(step);
            }
        }
    };
    let readers_of = |value: Value| {
        &readers[starts[value as usize] as usize..starts[value as usize + 1] as usize]
    };
    let producers = Vec::from_iter((0..steps.len()).filter(|&step| !steps[step].opcode.is_sink()));
    let mut windows = producers.chunks(WINDOW);
    let mut frame = Frame {
        classes,
        slots: vec![0; classes.len()],
        reads,
        free: Default::default(),
        sizes: [0; 2],
    };
    for &value in parameters {
        frame.allocate(value);
        release(readers_of(value), &mut ready);
    }
    let (parameters, mut code) = (frame.marked(parameters), Vec::new());
    loop {
        let opcodes =
            Opcode::ALL.iter().copied().filter(|&opcode| !ready[opcode as usize].is_empty());
        let Some(opcode) =
            opcodes.max_by_key(|&opcode| urgency(opcode, ready[opcode as usize].len()))
        else {
            let Some(window) = windows.next() else { break };
            release(window, &mut ready);
            continue;
        };
        let limit = if opcode.is_batched() {
            MAX_RUN.min(ready[opcode as usize].len() as u32)
        } else {
            MAX_RUN
        };
        let (header, mut count) = (code.len(), 0);
        code.push(0);
        while count < limit
            && let Some(index) = ready[opcode as usize].pop_front()
        {
            frame.encode(&steps[index], &mut code);
            steps[index].outputs.clone().for_each(|value| release(readers_of(value), &mut ready));
            count += 1;
        }
        code[header] = count << 8 | opcode as u32;
    }
    Program { code: code.into(), slots: frame.sizes, parameters, results: frame.marked(results) }
}
