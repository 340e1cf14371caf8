//! Arrays of points in files, which are read and written a range at a time.

use std::{
    fmt::{self, Display},
    ops::Range,
};

use ark_ec::short_weierstrass::Affine;

use super::{Encoding, Stored};
use crate::encoding::{Flaw, PointCheck};
use crate::key_points::read_points;
use crate::section::{Section, SectionId};
use crate::source::Scratch;
use crate::{CurveId, Error, Result, Source};

/// What an array's points are.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) is_g2: bool,
    pub(super) encoding: Encoding,
    pub(super) size: usize,
}

impl Form {
    pub(super) fn new(curve: CurveId, is_g2: bool, encoding: Encoding) -> Self {
        let size = curve.base_modulus().len() * (1 + usize::from(is_g2)) * encoding.coordinates();
        Self { is_g2, encoding, size }
    }

    pub(super) fn bytes(self, points: usize) -> u64 {
        points as u64 * self.size as u64
    }
}

/// Points in a file. It is shown as the name of their section.
#[derive(Clone)]
pub struct PointArray<'s> {
    pub(super) section: Section<'s>,
    pub(super) form: Form,
    /// The number of its first point in the section.
    first: usize,
}

impl<'s> PointArray<'s> {
    /// All of a section, which must hold this many points.
    pub(super) fn whole(section: Section<'s>, form: Form, len: usize) -> Result<Self> {
        Ok(Self { section: section.into_array(len, form.size)?.section, form, first: 0 })
    }

    /// The next points of a section, which errors call by this name.
    pub(super) fn take(
        section: &mut Section<'s>,
        name: &'static str,
        form: Form,
        len: usize,
    ) -> Result<Self> {
        Ok(Self {
            section: section.split_off(form.bytes(len))?.named(SectionId::unnumbered(name)),
            form,
            first: 0,
        })
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        (self.section.len() / self.form.size as u64) as usize
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether they are points of G2.
    pub fn is_g2(&self) -> bool {
        self.form.is_g2
    }

    /// Some of them.
    ///
    /// # Panics
    /// If the range is beyond the array.
    pub fn part(&self, range: Range<usize>) -> Self {
        let mut rest = self.section.clone();
        let part = rest
            .split_off(self.form.bytes(range.start))
            .and_then(|_| rest.split_off(self.form.bytes(range.len())));
        Self {
            section: part.expect("the range is within the array"),
            form: self.form,
            first: self.first + range.start,
        }
    }

    /// Reads them all. Each is in range and on the curve, but isn't tested for its subgroup.
    ///
    /// # Panics
    /// If they belong to another group.
    pub fn read<G: Stored>(&self) -> Result<Vec<Affine<G>>> {
        let Form { encoding, size, .. } = self.form;
        assert_eq!(size, encoding.size::<G>());
        let array = self.section.clone().into_array(self.len(), size)?.numbered_from(self.first);
        match encoding {
            Encoding::Montgomery => read_points(&array, PointCheck::OnCurve),
            _ => array.decoded("point", |bytes| encoding.read(bytes, PointCheck::OnCurve)),
        }
    }

    /// Reads one.
    pub fn get<G: Stored>(&self, index: usize) -> Result<Affine<G>> {
        Ok(self.part(index..index + 1).read()?[0])
    }

    /// Their bytes, unchecked.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.section.clone().take(self.section.len() as usize)
    }

    /// As many of the bytes that follow them in the file as a point has.
    pub fn bytes_beyond(&self) -> Result<Vec<u8>> {
        Ok(self.section.following().read(0, self.form.size, &mut Scratch::default())?.to_vec())
    }

    /// The error for one that is infinity, and must not be.
    pub fn at_infinity(&self, index: usize) -> Error {
        self.section.invalid(format_args!("point {}", self.first + index), Flaw::Infinity)
    }

    /// The error for one that is outside its subgroup.
    pub fn outside_subgroup(&self, index: usize) -> Error {
        self.section.invalid(format_args!("point {}", self.first + index), Flaw::OutsideSubgroup)
    }
}

impl Display for PointArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.section.id().fmt(f)
    }
}

/// The place of an array in a file that is being written.
#[derive(Clone, Copy)]
pub struct ArrayOut {
    pub(super) id: SectionId,
    pub(super) offset: u64,
    pub(super) form: Form,
    pub(super) len: usize,
}

/// Bytes for a [`Draft`](super::Draft), and where they go.
pub struct Piece {
    pub(super) offset: u64,
    pub(super) bytes: Vec<u8>,
}

impl ArrayOut {
    /// Whether it is for points of G2.
    pub fn is_g2(&self) -> bool {
        self.form.is_g2
    }

    /// Encodes the points that go from `first` on.
    ///
    /// # Panics
    /// If they belong to another group, or go beyond the array.
    pub fn piece<G: Stored>(&self, first: usize, points: &[Affine<G>]) -> Result<Piece> {
        assert!(
            first + points.len() <= self.len && self.form.size == self.form.encoding.size::<G>()
        );
        Ok(Piece {
            offset: self.offset + self.form.bytes(first),
            bytes: self.form.encoding.of_all(points)?,
        })
    }

    /// What was written there, in the [reopened](super::Draft::reopen) file.
    pub fn in_file<'s>(&self, file: &'s Source<'s>) -> PointArray<'s> {
        let section =
            Section::new(file, self.id, self.offset..self.offset + self.form.bytes(self.len));
        PointArray { section, form: self.form, first: 0 }
    }
}
