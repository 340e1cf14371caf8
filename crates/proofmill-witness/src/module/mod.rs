//! Reading a `.wasm` that circom made, into the code that the interpreter runs.
//!
//! Such a module begins with a fixed library of field arithmetic. The rest, its circuit code, computes only
//! addresses, and calls the library for every operation on a value. So once the library is recognised, its
//! calls can become native operations on an array of *cells*, one for each 40-byte element in memory.
//! A section or an instruction that circom doesn't emit leaves the module, or any run that reaches it, to wasmtime.

mod glue;
mod layout;
mod library;
pub(crate) mod op;
mod translate;

use std::{collections::HashMap, ops::Range};

pub(crate) use layout::{BUFFER_CELL, ELEMENT_BYTES, Layout};
use rayon::prelude::*;
use wasmparser::{
    BinaryReaderError, DataKind, ElementItems, ElementKind, ExternalKind, FunctionBody,
    Operator as Wasm, Parser, Payload, TypeRef, ValidPayload, Validator,
};

use self::{
    glue::Glue,
    op::{Import, Op},
};
use crate::field::{Field, Wide};

/// What a function is, as far as its first instructions tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A template's body. Its parameter is the address of a component.
    Template,
    /// A function of the circuit. Its parameters are the address and the length of its result.
    Function,
    Other,
}

/// A translated function.
pub(crate) struct Function {
    /// Its first op.
    pub(crate) start: u32,
    pub(crate) role: Role,
    pub(crate) signature: Signature,
    /// Its parameters and locals, which are the registers from 1 on.
    pub(crate) locals: u8,
    /// How many cells of its frame are variables. Expressions' temporaries follow them.
    pub(crate) variables: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) parameters: u8,
    pub(crate) has_result: bool,
}

/// A module that has been recognised and translated. Functions are numbered from the first after the library.
pub(crate) struct Module {
    pub(crate) field: &'static Field,
    pub(crate) layout: Layout,
    pub(crate) ops: Vec<Op>,
    pub(crate) functions: Vec<Function>,
    pub(crate) table: Vec<u32>,
    pub(crate) exports: HashMap<String, u32>,
    /// The memory's first size, in pages of 64 KiB.
    pub(crate) pages: u32,
    /// The first contents of the memory that holds integers, by address.
    pub(crate) data: Vec<(u32, Vec<u8>)>,
    /// The residues that the first cells start with: the buffer, the constants, and the signal that is 1.
    pub(crate) first_cells: Vec<Wide>,
}

/// A module's sections, before its code is read.
#[derive(Default)]
struct Sections<'a> {
    types: Vec<Signature>,
    imports: Vec<Import>,
    /// The signature of each function that has a body.
    signatures: Vec<Signature>,
    bodies: Vec<FunctionBody<'a>>,
    table: Vec<u32>,
    table_size: Option<u64>,
    exports: HashMap<String, u32>,
    pages: Option<u32>,
    data: Vec<(u32, &'a [u8])>,
}

fn constant(expression: &wasmparser::ConstExpr<'_>) -> Option<u32> {
    let mut operators = expression.get_operators_reader();
    match (operators.read().ok()?, operators.read().ok()?) {
        (Wasm::I32Const { value }, Wasm::End) => Some(value as u32),
        _ => None,
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl<'a> Sections<'a> {
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut sections = Self::default();
        Parser::new(0).parse_all(bytes).try_for_each(|payload| sections.add(payload.ok()?))?;
        require(sections.table_size? >= sections.table.len() as u64)?;
        require(sections.bodies.len() == sections.signatures.len()).map(|()| sections)
    }

    fn add(&mut self, payload: Payload<'a>) -> Option<()> {
        match payload {
            Payload::TypeSection(types) => {
                for function in types.into_iter_err_on_gc_types() {
                    let function =
                        function.ok().filter(|function| function.results().len() <= 1)?;
                    let parameters = function.params().len().try_into().ok()?;
                    self.types
                        .push(Signature { parameters, has_result: function.results().len() == 1 });
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import.ok().filter(|import| import.module == "runtime")?;
                    let (kind, TypeRef::Func(index)) = (Import::named(import.name)?, import.ty)
                    else {
                        return None;
                    };
                    require(*self.types.get(index as usize)? == kind.signature())?;
                    self.imports.push(kind);
                }
            }
            Payload::FunctionSection(functions) => {
                for index in functions {
                    self.signatures.push(*self.types.get(index.ok()? as usize)?);
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    require(self.table_size.replace(table.ok()?.ty.initial).is_none())?;
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    let memory =
                        memory.ok().filter(|it| it.maximum.is_none() && it.initial < 1 << 16)?;
                    require(self.pages.replace(memory.initial as u32).is_none())?;
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export.ok()?;
                    if export.kind == ExternalKind::Func {
                        self.exports.insert(export.name.into(), self.own(export.index)?);
                    }
                }
            }
            Payload::ElementSection(elements) => {
                for element in elements {
                    let element = element.ok()?;
                    let (ElementKind::Active { offset_expr, .. }, ElementItems::Functions(items)) =
                        (element.kind, element.items)
                    else {
                        return None;
                    };
                    require(constant(&offset_expr)? as usize == self.table.len())?;
                    for function in items {
                        self.table.push(self.own(function.ok()?)?);
                    }
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    let segment = segment.ok()?;
                    let DataKind::Active { offset_expr, .. } = segment.kind else { return None };
                    self.data.push((constant(&offset_expr)?, segment.data));
                }
            }
            Payload::CodeSectionEntry(body) => self.bodies.push(body),
            Payload::Version { .. }
            | Payload::CodeSectionStart { .. }
            | Payload::DataCountSection { .. }
            | Payload::CustomSection(_)
            | Payload::End(_) => {}
            _ => return None,
        }
        Some(())
    }

    /// Our number for a function of the circuit code.
    fn own(&self, index: u32) -> Option<u32> {
        let index = (index as usize).checked_sub(self.imports.len())?;
        require(index < self.signatures.len())?;
        (index as u32).checked_sub(library::FUNCTIONS)
    }

    fn export(&self, name: &str) -> Option<&FunctionBody<'a>> {
        self.bodies.get((self.exports.get(name)? + library::FUNCTIONS) as usize)
    }
}

/// Refuses bytes that aren't valid WebAssembly, with the first fault among them.
pub(crate) fn validate(bytes: &[u8]) -> Result<(), BinaryReaderError> {
    let (mut validator, mut functions) = (Validator::new(), Vec::new());
    for payload in Parser::new(0).parse_all(bytes) {
        if let ValidPayload::Func(function, body) = validator.payload(&payload?)? {
            functions.push((function, body));
        }
    }
    let fault = functions.into_par_iter().find_map_first(|(function, body)| {
        function.into_validator(Default::default()).validate(&body).err()
    });
    fault.map_or(Ok(()), Err)
}

impl Module {
    /// Reads a module, if it is one that circom made for a supported curve. It needn't have been validated yet.
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let sections = Sections::read(bytes)?;
        let field = Field::of(library::recognise(&sections)?);
        let glue = Glue::recognise(&sections)?;
        let (layout, pages) = (Layout::find(&sections, &glue)?, sections.pages?);
        let (mut data, mut first_cells) =
            (Vec::new(), vec![Wide::ZERO; layout.signal_cells().start + 1]);
        let buffer = (library::BUFFER_ADDRESS, glue::BUFFER_HEADER.as_slice());
        require(sections.data.contains(&buffer))?;
        for &(address, bytes) in sections.data.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            let span = address..address.checked_add(bytes.len().try_into().ok()?)?;
            require(span.end <= pages << 16)?;
            if layout.holds_integers(span.clone()) {
                data.push((address, bytes.to_vec()));
            } else if (address, bytes) != buffer {
                require(address != buffer.0)?;
                decode_elements(field, &layout, span, bytes, &mut first_cells)?;
            }
        }
        require(layout.stack_start <= pages << 16)?;
        let (ops, functions) = translate::all(&sections, &layout, glue.input_store)?;
        let Sections { table, exports, .. } = sections;
        Some(Self { field, layout, ops, functions, table, exports, pages, data, first_cells })
    }
}

/// An element is an `i32`, a word of flags and 32 bytes. A short element is the `i32`, and a long one the
/// 32 bytes, perhaps in Montgomery form. A short one may have that form too, and the two must then agree.
fn decode_elements(
    field: &Field,
    layout: &Layout,
    span: Range<u32>,
    bytes: &[u8],
    cells: &mut [Wide],
) -> Option<()> {
    const LONG: u8 = 0x80;
    const MONTGOMERY: u8 = 0x40;
    let (elements, []) = bytes.as_chunks::<{ ELEMENT_BYTES as usize }>() else { return None };
    for (address, element) in span.step_by(ELEMENT_BYTES as usize).zip(elements) {
        let short = field.residue(i64::from(i32::from_le_bytes(element.as_chunks().0[0])).into());
        let (flags, long) = (element[7], Wide::from_bytes(&element[8..]));
        require(long < field.modulus)?;
        let long = if flags & MONTGOMERY == 0 { long } else { field.to_residue(long) };
        require(flags & (LONG | MONTGOMERY) != MONTGOMERY || long == short)?;
        *cells.get_mut(layout.cell(address, 0)?)? = if flags & LONG == 0 { short } else { long };
    }
    Some(())
}
