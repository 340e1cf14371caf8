//! Decoding a function's body, with a short cut for the statement that makes up most of a module.

use wasmparser::{BinaryReader, FrameKind, FrameStack, Operator, VisitOperator};

use super::Translator;
use crate::module::{
    ELEMENT_BYTES,
    library::Routine,
    op::{FRAME, Operand},
    require,
};

/// Turns each instruction into an [`Operator`]. Unlike wasmparser's own reader, it lets its caller skip bytes.
pub(super) struct Decoder;

macro_rules! visit_as_operator {
    ($(@$proposal:ident $name:ident $({ $($field:ident: $kind:ty),* })? => $visit:ident ($($arity:tt)*))*) => {
        $(fn $visit(&mut self $($(, $field: $kind)*)?) -> Operator<'a> {
            Operator::$name $({ $($field),* })?
        })*
    };
}

impl<'a> VisitOperator<'a> for Decoder {
    type Output = Operator<'a>;

    wasmparser::for_each_visit_operator!(visit_as_operator);
}

/// This lets every `else` and `end` through, since the translator checks the nesting itself.
impl FrameStack for Decoder {
    fn current_frame(&self) -> Option<FrameKind> {
        Some(FrameKind::If)
    }
}

const CALL: u8 = 0x10;
const LOCAL_GET: u8 = 0x20;
const I32_CONST: u8 = 0x41;
const I32_ADD: u8 = 0x6a;
const I32_MUL: u8 = 0x6c;

impl Translator<'_> {
    /// Translates `variables[k] = constant`, if that comes next, and returns a reader for what follows. Poseidon's
    /// tables are tens of thousands of these: `Fr_copy(k * 40 + frame, address)`.
    #[inline(always)]
    pub(super) fn constant_store<'b>(
        &mut self,
        mut reader: BinaryReader<'b>,
    ) -> Option<BinaryReader<'b>> {
        let mut after = |bytes: &[u8]| {
            bytes
                .iter()
                .try_for_each(|&byte| require(!reader.eof() && reader.read_u8().ok()? == byte))?;
            reader.read_var_i32().ok().and_then(|operand| usize::try_from(operand).ok())
        };
        let variable = after(&[I32_CONST])?;
        let local = self.frame? - 1;
        let address = after(&[
            I32_CONST,
            ELEMENT_BYTES as u8,
            I32_MUL,
            LOCAL_GET,
            local,
            I32_ADD,
            I32_CONST,
        ])?;
        // A function's index is unsigned, but below 64 the two encodings agree.
        let position = after(&[CALL])?.checked_sub(self.sections.imports.len())?;
        require(Routine::at(position as u32)? == Routine::Copy)?;
        let to = Operand::new(FRAME, variable)?;
        let from = Operand::new(0, self.layout.cell(address as u32, 0)?)?;
        self.is_prologue = false;
        self.push_copy(to, from);
        Some(reader)
    }
}
