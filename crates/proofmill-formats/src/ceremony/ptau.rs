//! Powers of tau (`.ptau`).
//!
//! With N = 2^power, a file's five arrays are τ^i in G1 for i < 2N − 1, and for i < N τ^i in G2, α·τ^i and
//! β·τ^i in G1, and last β in G2. A *prepared* file also has the first four in Lagrange form. Level k of that
//! starts at point 2^k − 1, and is the inverse NTT of the first 2^k powers.

use std::ops::RangeInclusive;

use super::{
    ArrayOut, Draft, Encoding, PointArray, Record, arrays::Form, draft::Cursor,
    record::take_contributions,
};
use crate::array::try_from_fn;
use crate::container::{Container, Format};
use crate::section::SectionId;
use crate::{Curve, CurveId, Error, ErrorKind, Result, Source, file_kind};

/// The powers that a file may have.
pub const POWERS: RangeInclusive<u32> = 1..=28;

const FORMAT: Format =
    Format { kind: file_kind::PTAU, magic: b"ptau", version_written: 1, newest_version: 1 };
const HEADER: SectionId = SectionId::new(1, "header");
pub(super) const ARRAYS: [SectionId; 5] = [
    SectionId::new(2, "tauG1"),
    SectionId::new(3, "tauG2"),
    SectionId::new(4, "alphaTauG1"),
    SectionId::new(5, "betaTauG1"),
    SectionId::new(6, "betaG2"),
];
const RECORDS: SectionId = SectionId::new(7, "contributions");
const LAGRANGE: [SectionId; 4] = [
    SectionId::new(12, "lTauG1"),
    SectionId::new(13, "lTauG2"),
    SectionId::new(14, "lAlphaTauG1"),
    SectionId::new(15, "lBetaTauG1"),
];

/// What a file's header says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// Its curve.
    pub curve: CurveId,
    /// The logarithm of N.
    pub power: u32,
    /// That of the ceremony, which is larger if the file was truncated.
    pub ceremony_power: u32,
}

impl Size {
    /// The lengths of the five arrays.
    pub fn lens(self) -> [usize; 5] {
        let n = 1 << self.power;
        [2 * n - 1, n, n, n, 1]
    }

    /// The length of a Lagrange form with the levels up to the power. The first form has `tops` copies of the
    /// level above too: one as a rule, none in old files, and one more for each time that it was converted.
    pub fn lagrange_lens(self, tops: usize) -> [usize; 4] {
        let len = (2 << self.power) - 1;
        [len + tops * (len + 1), len, len, len]
    }

    /// The size of a point in each of the five arrays.
    pub fn point_bytes(self, encoding: Encoding) -> [usize; 5] {
        self.forms(encoding).map(|form| form.size)
    }

    pub(super) fn forms(self, encoding: Encoding) -> [Form; 5] {
        [false, true, false, false, true].map(|is_g2| Form::new(self.curve, is_g2, encoding))
    }
}

/// A file whose header agrees with the sizes of its sections.
#[derive(Debug)]
pub struct Ptau<'a> {
    container: Container<'a>,
    size: Size,
}

impl<'a> Ptau<'a> {
    /// Reads the list of sections and the header.
    pub fn open(source: Source<'a>) -> Result<Self> {
        let container = Container::open(source, &FORMAT)?;
        let mut header = container.section(HEADER)?;
        let modulus = header.take_modulus()?;
        let curve =
            CurveId::ALL.iter().copied().find(|curve| curve.base_modulus() == modulus).ok_or_else(
                || {
                    container.source().error(
                        ErrorKind::Mismatch,
                        "the file's curve is neither BN254 nor BLS12-381; use one that is",
                    )
                },
            )?;
        let (power, ceremony_power) = (header.take_count()? as u32, header.take_count()? as u32);
        if !(POWERS.contains(&power) && (power..=*POWERS.end()).contains(&ceremony_power)) {
            return Err(header.malformed(format_args!(
                "declares the power {power} of a ceremony's {ceremony_power}"
            )));
        }
        header.finish()?;
        let file = Self { container, size: Size { curve, power, ceremony_power } };
        file.container.section(RECORDS)?;
        if file.has(&ARRAYS)? {
            file.powers()?;
        }
        if file.has(&LAGRANGE)? {
            file.powers().and(file.lagrange())?;
        }
        Ok(file)
    }

    fn has(&self, sections: &[SectionId]) -> Result<bool> {
        sections
            .iter()
            .try_fold(false, |any, &id| Ok(any | self.container.optional_section(id)?.is_some()))
    }

    /// The file itself.
    pub fn source(&self) -> &Source<'a> {
        self.container.source()
    }

    /// Its curve and powers.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Whether it has more than its records, unlike what `import response --nopoints` writes.
    pub fn has_points(&self) -> bool {
        self.has(&ARRAYS) == Ok(true)
    }

    /// Whether it has the Lagrange forms.
    pub fn is_prepared(&self) -> bool {
        self.has(&LAGRANGE) == Ok(true)
    }

    /// The error for a file that doesn't suit its use.
    pub fn unsuitable(&self, message: impl std::fmt::Display) -> Error {
        self.source().error(ErrorKind::Mismatch, message)
    }

    /// Its contributions, oldest first. Their points are on the curve.
    pub fn records<E: Curve>(&self) -> Result<Vec<Record<E>>> {
        self.size.curve.require_scalar_field::<E::ScalarField>(self.source().name())?;
        let mut section = self.container.section(RECORDS)?;
        let count = section.take_count()?;
        take_contributions(section, count, Record::take)
    }

    /// Its five arrays.
    pub fn powers(&self) -> Result<[PointArray<'_>; 5]> {
        if !self.has_points() {
            return Err(self.unsuitable("the file has only records, and no points; import the last response without --nopoints"));
        }
        let (forms, lens) = (self.size.forms(Encoding::Montgomery), self.size.lens());
        try_from_fn(|index| {
            PointArray::whole(self.container.section(ARRAYS[index])?, forms[index], lens[index])
        })
    }

    /// The Lagrange forms of the first four, and the number of [top levels](Size::lagrange_lens).
    pub fn lagrange(&self) -> Result<([PointArray<'_>; 4], usize)> {
        if !self.is_prepared() {
            return Err(self.unsuitable(
                "the file isn't prepared for phase 2; run `powersoftau prepare phase2` on it",
            ));
        }
        let forms = self.size.forms(Encoding::Montgomery);
        let points = self.container.section(LAGRANGE[0])?.len() / forms[0].size as u64;
        let tops = ((points + 1) >> (self.size.power + 1)).saturating_sub(1) as usize;
        let lens = self.size.lagrange_lens(tops);
        Ok((
            try_from_fn(|index| {
                PointArray::whole(
                    self.container.section(LAGRANGE[index])?,
                    forms[index],
                    lens[index],
                )
            })?,
            tops,
        ))
    }
}

/// Lays out a `.ptau`. Its parts are asked for in the order of their sections.
pub struct Writer<'d> {
    cursor: Cursor<'d>,
    size: Size,
}

impl<'d> Writer<'d> {
    fn begin(draft: &'d Draft<'d>, size: Size, sections: usize) -> Result<Self> {
        let (mut cursor, modulus) =
            (Cursor::container(draft, &FORMAT, sections as u32)?, size.curve.base_modulus());
        let [len, power, ceremony_power] =
            [modulus.len() as u32, size.power, size.ceremony_power].map(u32::to_le_bytes);
        cursor.section(HEADER, &[&len, &modulus[..], &power, &ceremony_power].concat())?;
        Ok(Self { cursor, size })
    }

    /// Begins a file that has only records.
    pub fn without_points(draft: &'d Draft<'d>, size: Size) -> Result<Self> {
        Self::begin(draft, size, 2)
    }

    /// Begins a file, and leaves room for its five arrays.
    pub fn new(
        draft: &'d Draft<'d>,
        size: Size,
        is_prepared: bool,
    ) -> Result<(Self, [ArrayOut; 5])> {
        let mut writer = Self::begin(
            draft,
            size,
            2 + ARRAYS.len() + if is_prepared { LAGRANGE.len() } else { 0 },
        )?;
        let (forms, lens) = (size.forms(Encoding::Montgomery), size.lens());
        let arrays =
            try_from_fn(|index| writer.cursor.array(ARRAYS[index], forms[index], lens[index]))?;
        Ok((writer, arrays))
    }

    /// Writes the contributions.
    pub fn records<E: Curve>(&mut self, records: &[Record<E>]) -> Result<()> {
        let count = (records.len() as u32).to_le_bytes();
        self.cursor.section(
            RECORDS,
            &Vec::from_iter(count.into_iter().chain(records.iter().flat_map(Record::bytes))),
        )
    }

    /// Leaves room for the Lagrange forms, with this many [top levels](Size::lagrange_lens).
    pub fn lagrange(mut self, tops: usize) -> Result<[ArrayOut; 4]> {
        let (forms, lens) = (self.size.forms(Encoding::Montgomery), self.size.lagrange_lens(tops));
        try_from_fn(|index| self.cursor.array(LAGRANGE[index], forms[index], lens[index]))
    }
}
