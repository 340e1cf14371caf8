//! Dividing a piece's steps between its head and its tail. What the head computes for the tail goes through the
//! store, like a wire.

use rustc_hash::FxHashMap;

use super::{
    Class, Piece, Source,
    lower::{Outline, Step, Steps, Value, lower},
    opcode::Opcode,
    schedule::program,
};

/// Marks the steps that some values and steps need, without passing the steps that are `done`. Constants are
/// never done, since each program makes its own.
fn needed(
    all: &Steps,
    values: impl Iterator<Item = Value>,
    steps: &[usize],
    done: &[bool],
) -> (Vec<bool>, Vec<bool>) {
    let (mut is_used, mut is_needed) =
        (vec![false; all.classes.len()], vec![false; all.steps.len()]);
    values.for_each(|value| is_used[value as usize] = true);
    steps.iter().for_each(|&step| is_needed[step] = true);
    for (index, step) in all.steps.iter().enumerate().rev() {
        let is_done = done.get(index) == Some(&true) && !is_constant(step);
        is_needed[index] = !is_done
            && (is_needed[index] || step.outputs.clone().any(|value| is_used[value as usize]));
        if is_needed[index] {
            step.inputs.iter().for_each(|&value| is_used[value as usize] = true);
        }
    }
    (is_used, is_needed)
}

fn is_constant(step: &Step) -> bool {
    matches!(step.opcode, Opcode::WordConstant | Opcode::WideConstant)
}

/// `Num2Bits` takes many bits from one value, and mostly only stores them. One step does that for up to 64.
fn store_bits_together(steps: Vec<Step>, all: &Steps) -> Vec<Step> {
    let mut reads = vec![0u32; all.classes.len()];
    steps
        .iter()
        .flat_map(|step| &step.inputs)
        .chain(&all.results)
        .for_each(|&value| reads[value as usize] += 1);
    let is_stored =
        |step: &&Step| step.opcode == Opcode::StoreBit && reads[step.inputs[0] as usize] == 1;
    let mut only_stored =
        FxHashMap::from_iter(steps.iter().filter(is_stored).map(|step| (step.inputs[0], None)));
    let mut kept = Vec::<Step>::with_capacity(steps.len());
    for step in steps {
        match (step.opcode, &step.immediates[..]) {
            (Opcode::WordBits | Opcode::WideBitsToWord, &[shift, 1])
                if let Some(origin) = only_stored.get_mut(&step.outputs.start) =>
            {
                let opcode = if step.opcode == Opcode::WordBits {
                    Opcode::StoreWordBits
                } else {
                    Opcode::StoreWideBits
                };
                *origin = Some((opcode, shift, step.inputs));
            }
            (Opcode::StoreBit, &[index])
                if let Some(Some((opcode, shift, inputs))) =
                    only_stored.remove(&step.inputs[0]) =>
            {
                let last =
                    kept.last_mut().filter(|last| last.opcode == opcode && last.inputs == inputs);
                match last.map(|last| &mut last.immediates[..]) {
                    Some([first, low, count @ ..64])
                        if (*first + *count, *low + *count) == (index, shift) =>
                    {
                        *count += 1
                    }
                    _ => kept.push(Step {
                        opcode,
                        immediates: vec![index, shift, 1],
                        inputs,
                        outputs: 0..0,
                    }),
                }
            }
            _ => kept.push(step),
        }
    }
    kept
}

/// Compiles a piece, and says where it stores each of its wires. It is `None` if the store would be too large.
pub(crate) fn compile(outline: &Outline<'_>) -> Option<(Piece, Vec<Source>)> {
    let mut all = lower(outline);
    let (results, stored) = (all.results.iter().copied(), all.stored.iter().copied());
    let ((_, in_head), (tail_uses, in_tail)) = if outline.has_tail {
        let head = needed(&all, results, &[], &[]);
        let tail = needed(&all, stored, &all.effects, &head.1);
        (head, tail)
    } else {
        (
            needed(&all, results.chain(stored), &all.effects, &[]),
            needed(&all, [].into_iter(), &[], &[]),
        )
    };

    let (mut head, mut tail) = (Vec::new(), Vec::new());
    let (mut tail_makes, mut tail_reads) =
        (vec![false; all.classes.len()], vec![false; all.classes.len()]);
    for (index, step) in std::mem::take(&mut all.steps).into_iter().enumerate() {
        if in_tail[index] {
            step.outputs.clone().for_each(|value| tail_makes[value as usize] = true);
            step.inputs.iter().for_each(|&value| tail_reads[value as usize] = true);
            head.extend(in_head[index].then(|| step.clone()));
            tail.push(step);
        } else if in_head[index] {
            head.push(step);
        }
    }

    let (mut store, mut places, mut loads) =
        (outline.store, vec![None; all.classes.len()], Vec::new());
    let handed_over =
        (0..).zip(&tail_uses).filter(|&(value, &is_used)| is_used && !tail_makes[value as usize]);
    for value in all.stored.iter().copied().chain(handed_over.map(|(value, _)| value)) {
        let (index, class) = (value as usize, all.classes[value as usize]);
        if places[index].is_some() {
            continue;
        }
        let immediates = vec![places[index].insert(store.take(class)?).index()];
        let (save, load) = match class {
            Class::Bit => (Opcode::StoreBit, Opcode::LoadBit),
            Class::Word => (Opcode::StoreWord, Opcode::LoadWord),
            Class::Wide => (Opcode::StoreWide, Opcode::LoadWide),
        };
        if tail_reads[index] && !tail_makes[index] {
            loads.push(Step {
                opcode: load,
                immediates: immediates.clone(),
                inputs: Vec::new(),
                outputs: value..value + 1,
            });
        }
        let maker = if tail_makes[index] { &mut tail } else { &mut head };
        maker.push(Step { opcode: save, immediates, inputs: vec![value], outputs: 0..0 });
    }
    tail.splice(..0, loads);
    let [head, tail] = [head, tail].map(|steps| store_bits_together(steps, &all));
    let (head, tail) = (
        program(&head, &all.classes, &all.parameters, &all.results),
        program(&tail, &all.classes, &[], &[]),
    );
    let sources = all.stored.iter().map(|&value| places[value as usize]).collect::<Option<_>>()?;
    Some((Piece { head, tail, store }, sources))
}
