//! What a job will ask of a back end, so that its memory can be planned before it starts.

use std::any::TypeId;

use ark_ec::short_weierstrass::Affine;
use ark_ff::Field;

use crate::{
    BaseList, Domain, Formula, Group, Packed, Scalar, SparseMatrix, chain_shape::ChainShape,
    cost::coordinate_cost, point_product::TERMS_AT_ONCE,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct TransformNeeds {
    pub(crate) len: usize,
    pub(crate) twiddles: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixNeeds {
    pub(crate) rows: usize,
    pub(crate) terms: usize,
    pub(crate) width: usize,
    /// The size of the value or the code that is stored with each term.
    pub(crate) value_bytes: usize,
    pub(crate) dictionary_bytes: usize,
}

impl MatrixNeeds {
    pub(crate) fn of<F: Scalar>(matrix: &SparseMatrix<F>) -> Self {
        let (value_bytes, dictionary_bytes) = match (&*matrix.codes, &*matrix.values) {
            ([], []) => (0, 0),
            ([], _) => (F::BYTES, 0),
            (_, dictionary) => (u32::BYTES, dictionary.len() * F::BYTES),
        };
        let (rows, terms, width) = (matrix.rows(), matrix.terms(), matrix.width);
        Self { rows, terms, width, value_bytes, dictionary_bytes }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MsmNeeds {
    pub(crate) scalars: usize,
    /// The size of the whole list, with its map.
    pub(crate) list_bytes: usize,
    pub(crate) point_bytes: usize,
    pub(crate) coordinate_cost: f64,
    pub(crate) chain_shape: Option<ChainShape>,
    is_over_extension: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PointNeeds {
    pub(crate) len: usize,
    /// The size of each.
    pub(crate) bytes: usize,
}

/// What kind of job some [`Needs`] are, for choosing its [`Tuning`](crate::Tuning).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outline {
    /// Its scalar field.
    pub field: TypeId,
    /// How many MSMs it has at once, on curves over a prime field and over an extension.
    pub msms: [usize; 2],
    /// The number of scalars in its longest MSM.
    pub msm_len: usize,
    /// The size of its first transform.
    pub transform_len: Option<usize>,
    /// Whether its bases are [reused](Needs::reused).
    pub is_reused: bool,
}

impl Outline {
    /// The outline of a job with these needs.
    pub fn of(needs: &Needs) -> Self {
        let count =
            |wanted| needs.msms.iter().filter(|msm| msm.is_over_extension == wanted).count();
        Self {
            field: needs.field,
            msms: [false, true].map(count),
            msm_len: needs.msms.iter().map(|msm| msm.scalars).max().unwrap_or(0),
            transform_len: needs.transforms.first().map(|transform| transform.len),
            is_reused: needs.is_reused,
        }
    }
}

/// Everything that a job over one scalar field has on a back end at once.
#[derive(Clone, Debug)]
pub struct Needs {
    field: TypeId,
    pub(crate) is_reused: bool,
    pub(crate) scalar_bytes: usize,
    pub(crate) scalar_bits: u32,
    /// Each vector's length.
    pub(crate) vectors: Vec<usize>,
    pub(crate) transforms: Vec<TransformNeeds>,
    pub(crate) matrices: Vec<MatrixNeeds>,
    pub(crate) msms: Vec<MsmNeeds>,
    pub(crate) points: Vec<PointNeeds>,
    /// The size of the largest point that multiples are taken of, or zero.
    pub(crate) multiple_bytes: usize,
    /// The most vectors that one operation reads.
    pub(crate) max_inputs: usize,
}

impl Needs {
    /// A job that needs nothing yet.
    pub fn new<F: Scalar>() -> Self {
        Self {
            field: TypeId::of::<F>(),
            is_reused: false,
            scalar_bytes: F::BYTES,
            scalar_bits: F::MODULUS_BIT_SIZE,
            vectors: Vec::new(),
            transforms: Vec::new(),
            matrices: Vec::new(),
            msms: Vec::new(),
            points: Vec::new(),
            multiple_bytes: 0,
            max_inputs: 3,
        }
    }

    /// Adds `count` vectors of this length.
    pub fn vectors(mut self, count: usize, len: usize) -> Self {
        self.vectors.extend(std::iter::repeat_n(len, count));
        self
    }

    /// Adds a transform, in either direction.
    pub fn transform<F: Scalar>(mut self, domain: Domain<F>) -> Self {
        self.transforms
            .push(TransformNeeds { len: domain.size(), twiddles: domain.twiddle_count() });
        self
    }

    /// Adds a sparse matrix.
    pub fn matrix(mut self, rows: usize, width: usize, terms: usize) -> Self {
        let value_bytes = self.scalar_bytes;
        self.matrices.push(MatrixNeeds { rows, terms, width, value_bytes, dictionary_bytes: 0 });
        self
    }

    /// Adds this very matrix, which takes less if it is [coded](SparseMatrix::coded).
    pub fn matrix_of<F: Scalar>(mut self, matrix: &SparseMatrix<F>) -> Self {
        self.matrices.push(MatrixNeeds::of(matrix));
        self
    }

    /// Adds a [selection](crate::SparseMatrix::selection).
    pub fn selection(mut self, rows: usize, width: usize) -> Self {
        self.matrices.push(MatrixNeeds {
            rows,
            terms: rows,
            width,
            value_bytes: 0,
            dictionary_bytes: 0,
        });
        self
    }

    /// Adds the use of a formula.
    pub fn formula(mut self, formula: &Formula) -> Self {
        self.max_inputs = self.max_inputs.max(formula.loads().count());
        self
    }

    /// Adds a list of bases, and one MSM's buckets for it, over a vector of this many scalars.
    pub fn msm<G: Group>(self, list: &BaseList<G>, scalars: usize) -> Self {
        let map_bytes = list.map.as_ref().map_or(0, |map| map.len() * u32::BYTES);
        self.msm_of_size::<G>(list.points.len() * Affine::<G>::BYTES + map_bytes, scalars)
    }

    /// Like [`msm`](Self::msm), for any list of up to this many bases with no map.
    pub fn any_msm<G: Group>(self, len: usize) -> Self {
        self.msm_of_size::<G>(len.saturating_mul(Affine::<G>::BYTES), len)
    }

    fn msm_of_size<G: Group>(mut self, list_bytes: usize, scalars: usize) -> Self {
        let point_bytes = Affine::<G>::BYTES;
        let coordinate_cost = coordinate_cost::<G>();
        let is_over_extension = G::BaseField::extension_degree() > 1;
        self.msms.push(MsmNeeds {
            scalars,
            list_bytes,
            point_bytes,
            coordinate_cost,
            chain_shape: ChainShape::of::<G>(),
            is_over_extension,
        });
        self
    }

    /// Makes the last list of bases serve a batch of this many MSMs at once.
    pub fn in_batches_of(mut self, count: usize) -> Self {
        let more = self.msms.last().map(|&msm| MsmNeeds { list_bytes: 0, ..msm });
        self.msms.extend((1..count).filter_map(|_| more));
        self
    }

    /// Says that the bases will serve many MSMs. If memory is ample they then get precomputed
    /// tables of multiples, which take as long to build as twenty MSMs.
    pub fn reused(self) -> Self {
        Self { is_reused: true, ..self }
    }

    /// Adds the operations on points, and a [vector](crate::Backend::point_vector) of this many, which may be none.
    pub fn points<G: Group>(mut self, len: usize) -> Self {
        self.points.push(PointNeeds { len, bytes: Affine::<G>::BYTES });
        self
    }

    /// Adds a [product of a matrix and points](crate::Toolkit::point_product) with this many terms.
    pub fn point_product<G: Group>(self, terms: usize) -> Self {
        self.vectors(1, terms.min(TERMS_AT_ONCE)).points::<G>(0)
    }

    /// Adds a call of [`Backend::multiples`](crate::Backend::multiples).
    pub fn multiples<G: Group>(mut self) -> Self {
        self.multiple_bytes = self.multiple_bytes.max(Affine::<G>::BYTES);
        self
    }

    /// Every length in it.
    pub(crate) fn counts(&self) -> impl Iterator<Item = usize> {
        let matrices =
            self.matrices.iter().flat_map(|matrix| [matrix.rows, matrix.terms, matrix.width]);
        let msms = self.msms.iter().map(|msm| msm.scalars);
        let points = self.points.iter().map(|points| points.len);
        self.vectors.iter().copied().chain(matrices).chain(msms).chain(points)
    }
}
