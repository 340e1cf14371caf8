//! Recognising the code that passes values between JavaScript and a module's signals.
//!
//! The interpreter never runs it, since a cell has one form and the host reaches the buffer's cell directly.
//! That gives JavaScript's result only if the code is circom's, which has been the same since 2.0.0.

use wasmparser::{
    BlockType, MemArg,
    Operator::{
        self as Wasm, Else, End, I32Add, I32Const as Const, I32Load, I32Mul, I32Shl, I32Store, If,
        LocalGet, LocalSet,
    },
};

use super::{
    Sections,
    library::{BUFFER_ADDRESS, MODULUS_ADDRESS, Routine},
    require,
};

/// Several times the length of the longest of these functions.
const MAX_OPERATORS: usize = 1 << 10;

const BUFFER: Wasm<'_> = Const { value: BUFFER_ADDRESS as i32 };
const BUFFER_LIMBS: Wasm<'_> = Const { value: BUFFER_ADDRESS as i32 + 8 };

/// The buffer starts as a long element, and JavaScript writes only its limbs.
pub(super) const BUFFER_HEADER: [u8; 8] = [0, 0, 0, 0, 0, 0, 0, 0x80];

const fn word(offset: u64) -> MemArg {
    MemArg { align: 2, max_align: 2, offset, memory: 0 }
}

const fn get(local_index: u32) -> Wasm<'static> {
    LocalGet { local_index }
}

/// The statement of `setInputSignal` that stores the buffer in a signal, in the short form if it has one.
#[derive(Clone, Copy)]
pub(super) struct InputStore {
    /// Where the statement starts in the file, and how many instructions it has.
    pub(super) position: usize,
    pub(super) operators: usize,
    /// The local that holds the signal's address.
    pub(super) signal: u32,
}

pub(super) struct Glue {
    /// The address of a signal's number for each wire.
    pub(super) wire_map: u32,
    pub(super) signals_start: u32,
    pub(super) input_store: InputStore,
}

impl<'a> Sections<'a> {
    /// The instructions of a short exported function, and where each is in the file.
    pub(super) fn operators(&self, export: &str) -> Option<(Vec<Wasm<'a>>, Vec<usize>)> {
        let reader = self.export(export)?.get_operators_reader().ok()?;
        let operators = reader.into_iter_with_offsets().take(MAX_OPERATORS).map(Result::ok);
        let (operators, positions): (Vec<_>, _) = operators.collect::<Option<_>>()?;
        (operators.len() < MAX_OPERATORS).then_some((operators, positions))
    }

    fn call(&self, routine: Routine) -> Wasm<'a> {
        let position = (0..).find(|&position| Routine::at(position) == Some(routine));
        Wasm::Call { function_index: position.unwrap_or(0) + self.imports.len() as u32 }
    }
}

impl Glue {
    pub(super) fn recognise(sections: &Sections<'_>) -> Option<Self> {
        let is = |export, parts: &[&[Wasm<'_>]]| {
            require(sections.operators(export)?.0 == parts.concat())
        };
        let limb = [BUFFER_LIMBS, get(0), Const { value: 4 }, I32Mul, I32Add];
        is("readSharedRWMemory", &[&limb, &[I32Load { memarg: word(0) }, End]])?;
        is("writeSharedRWMemory", &[&limb, &[get(1), I32Store { memarg: word(0) }, End]])?;
        let modulus = Const { value: MODULUS_ADDRESS as i32 };
        is("getRawPrime", &[&[modulus, BUFFER_LIMBS, sections.call(Routine::CopyLimbs), End]])?;
        let (wire_map, signals_start) = find_wires(sections)?;
        Some(Self { wire_map, signals_start, input_store: find_input_store(sections)? })
    }
}

/// The addresses of the wire map and of the signals, if `getWitness` does nothing but look a wire up in the
/// one and copy it from the other to the buffer.
fn find_wires(sections: &Sections<'_>) -> Option<(u32, u32)> {
    let (operators, _) = sections.operators("getWitness")?;
    let (
        [
            Const { value: map },
            LocalGet { local_index: 0 },
            Const { value: 2 },
            I32Shl,
            I32Add,
            I32Load { memarg: MemArg { offset: 0, .. } },
            Const { value: 40 },
            I32Mul,
            Const { value: signals },
            I32Add,
            LocalSet { local_index: 1 },
        ],
        rest,
    ) = operators.split_first_chunk()?
    else {
        return None;
    };
    let (copy, lengthen) = (sections.call(Routine::Copy), || sections.call(Routine::ToLongNormal));
    let converts_copy = [BUFFER, get(1), copy, BUFFER, lengthen(), End];
    let (limbs, copy_limbs) = (Const { value: 8 }, sections.call(Routine::CopyLimbs));
    let converts_signal =
        [get(1), lengthen(), get(1), limbs, I32Add, BUFFER_LIMBS, copy_limbs, End];
    (rest == converts_copy || rest == converts_signal).then_some((*map as u32, *signals as u32))
}

/// The statement tries the buffer's low word as a short element, and copies the buffer if the two differ. Either
/// way the signal then has the buffer's value. The word stays in a local, which nothing else may read.
fn find_input_store(sections: &Sections<'_>) -> Option<InputStore> {
    let (operators, positions) = sections.operators("setInputSignal")?;
    let to_int = sections.call(Routine::ToInt);
    let start = operators.iter().position(|operator| *operator == to_int)?.checked_sub(2)?;
    let &[LocalGet { local_index: signal }, _, _, LocalSet { local_index: short }, ..] =
        &operators[start..]
    else {
        return None;
    };
    let finish_short = [
        [get(short), I32Store { memarg: word(0) }].as_slice(),
        &[get(signal), Const { value: 0 }, I32Store { memarg: word(4) }],
        &[get(signal), Const { value: 8 }, I32Add, sections.call(Routine::ZeroLimbs)],
    ]
    .concat();
    let statement = [
        [get(signal), BUFFER, to_int, LocalSet { local_index: short }].as_slice(),
        &finish_short,
        &[get(signal), BUFFER, sections.call(Routine::AreEqual), If { blockty: BlockType::Empty }],
        &[get(signal)],
        &finish_short,
        &[Else, get(signal), BUFFER, sections.call(Routine::Copy), End],
    ]
    .concat();
    let reads = operators.iter().filter(|&operator| *operator == get(short)).count();
    require(operators[start..].starts_with(&statement) && reads == 2)?;
    Some(InputStore { position: positions[start], operators: statement.len(), signal })
}
