//! Kernel modules: their text, and the constants that specialise it to a field or group.

use std::fmt::Write;

use ark_ff::{BigInteger, Field, PrimeField, Zero};
use proofmill_driver::{ModuleSource, Target};

use crate::{
    Accumulator, Block, Error, Formula, Group, Packed, Result, Scalar,
    algebra::{can_be_lazy, montgomery_radix, room},
    chain_shape::ChainShape,
    formula::Step,
};

/// Declares constants that the host and the kernels share.
macro_rules! shared_constants {
    ($($(#[$doc:meta])* $name:ident = $value:expr;)+) => {
        $($(#[$doc])* pub(crate) const $name: usize = $value;)+
        const SHARED_CONSTANTS: &[(&str, usize)] = &[$((stringify!($name), $name)),+];
    };
}

shared_constants! {
    VECTOR_THREADS = 256;
    SPARSE_THREADS = 128;
    /// A row with more terms than this gets a block instead of a thread.
    LONG_ROW = 32;
    NTT_LOG_TILE = 10;
    SORT_THREADS = 512;
    /// The entries that each thread of the sort holds.
    SORT_SHARE = 8;
    /// The counters that a block of the sort keeps in shared memory.
    SORT_BINS = 2048;
    SCAN_THREADS = 256;
    /// With more threads, the running sums of BLS12-381's G2 would outgrow static shared memory.
    ACCUMULATE_THREADS = 64;
    /// The fewest entries for a thread. Each thread's partial sum costs a full addition, so with
    /// few entries it is better to leave threads idle.
    MIN_SHARE = 8;
    FILTER_THREADS = 256;
    /// The entries that each thread of the filter holds.
    FILTER_SHARE = 16;
    ARRANGE_THREADS = 128;
    MAX_CHAIN_LENGTH = 48;
    REDUCE_THREADS = 128;
    MULTIPLES_THREADS = 128;
    /// The verdict on a point that passes. No flipped bit turns a failure into it.
    IN_SUBGROUP = 0x5a3c_96e1;
    /// The elements that one thread of a scan takes.
    SCAN_RUN = 16;
    SCAN_RUN_THREADS = 128;
    FORMULA_THREADS = 128;
    SUBTREE_HEIGHT = crate::rows::SUBTREE_HEIGHT as usize;
}

/// The static shared memory that every architecture allows a block.
const STATIC_SHARED_BYTES: usize = 48 << 10;

/// Inlining more products than this would outgrow the instruction cache, and compile slowly.
const MAX_INLINED_PRODUCTS: usize = 24;

/// A function in SPIR-V has at most 255 parameters. A formula's kernel takes five, and two for each load.
const MAX_SPIRV_LOADS: usize = 125;

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("../../../kernels/", $name)))),+] };
}

const FILES: &[(&str, &str)] = files![
    "common.cuh",
    "ptx.cuh",
    "limbs.cuh",
    "integer.cuh",
    "columns.cuh",
    "columns_flag.cuh",
    "columns_portable.cuh",
    "fp.cuh",
    "fp2.cuh",
    "factor.cuh",
    "planes.cuh",
    "point.cuh",
    "jacobian.cuh",
    "multiple.cuh",
    "entry.cuh",
    "ballast.cuh",
    "block_sum.cuh",
    "block_inverse.cuh",
    "async_copy.cuh",
    "slope.cuh",
    "chain_layout.cuh",
    "vector.cu",
    "sparse.cu",
    "ntt.cu",
    "sort.cu",
    "filter.cu",
    "chains.cu",
    "accumulate.cu",
    "reduce.cu",
    "multiples.cu",
    "table.cu",
    "scale.cu",
    "points.cu",
    "scan.cu",
    "lookup.cu",
    "formula.cu",
    "tree.cu"
];

/// A `.cu` file. They are kept small so that they compile in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    Vector,
    Sparse,
    Ntt,
    Sort,
    Filter,
    Chains(Block),
    Accumulate(Accumulator),
    Reduce,
    Multiples,
    Table,
    Scale,
    Points,
    Scan,
    Lookup,
    Formula,
    Tree,
}

impl Unit {
    fn name(self) -> String {
        match self {
            Self::Chains(_) => "chains".into(),
            Self::Accumulate(_) => "accumulate".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }

    /// Chains need CUDA's warps, and more shared memory than OpenCL gives a block.
    pub(super) fn runs_on(self, target: Target) -> bool {
        target.cuda().is_some() || !matches!(self, Self::Chains(_))
    }

    pub(super) fn kernels(self) -> &'static [&'static str] {
        match self {
            Self::Vector => &[
                "multiply_add",
                "add_spread",
                "bit_products",
                "bit_reverse",
                "deinterleave",
                "digits",
                "expand_bits",
                "expand_packed",
            ],
            Self::Sparse => &["short_rows", "long_rows"],
            Self::Ntt => {
                &["ntt_forward", "ntt_inverse", "ntt_forward_in_pairs", "ntt_inverse_in_pairs"]
            }
            Self::Sort => &["count_coarse", "place_coarse", "count_fine", "place_fine", "scan"],
            Self::Filter => &["mark_present", "count_present", "keep_present"],
            Self::Chains(_) => &["arrange", "add_chains"],
            Self::Accumulate(_) => &["accumulate"],
            Self::Reduce => &["merge_in_turn", "merge_as_tree", "fold", "gather"],
            Self::Multiples => &["multiples"],
            Self::Table => &["table_row"],
            Self::Scale => &["scale_points", "butterflies"],
            Self::Points => &["make_all_affine", "sum_runs", "reverse_points", "test_subgroup"],
            Self::Scan => &["run_totals", "run_scan", "run_invert"],
            Self::Lookup => &["index_rows", "count_values", "repeat_rows"],
            Self::Formula => &["formula"],
            Self::Tree => &["subtrees", "checksums"],
        }
    }
}

/// The table of constants from which a field's or a group's kernels are generated.
#[derive(Clone, Debug, Default)]
pub(super) struct Constants {
    name: String,
    defines: Vec<(&'static str, String)>,
    /// Past 256 bits, an inlined point addition outgrows the instruction cache: on an H100, calls
    /// make BLS12-381's G1 7% faster, and BN254's 7% slower.
    inline_products: bool,
    accumulate_blocks: usize,
    formula_loads: usize,
    coordinate_bytes: usize,
    chain_shape: Option<ChainShape>,
}

/// An integer as a C++ list of 32-bit limbs.
fn limbs(integer: impl BigInteger) -> String {
    let halves = integer.as_ref().iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32]);
    format!("{{{}}}", halves.map(|half| format!("{half:#x}U")).collect::<Vec<_>>().join(", "))
}

/// A formula as C++: the kernel's extra parameters, and its statements. Each load is written where
/// it is used, so that it takes no register before then.
fn formula_source(formula: &Formula) -> (String, String) {
    let operand = |number: usize| match formula.steps[number] {
        Step::Load { rotation: 0, .. } => format!("in{number}[i]"),
        Step::Load { .. } => format!("in{number}[rotated(i, rotation{number}, log_n)]"),
        Step::Constant(index) => format!("constants[{index}]"),
        _ => format!("t{number}"),
    };
    let (mut loads, mut steps) = (String::new(), String::new());
    for (number, &step) in formula.steps.iter().enumerate() {
        let value = match step {
            Step::Load { .. } => {
                loads += &format!(", const Fp* in{number}, [[maybe_unused]] u32 rotation{number}");
                continue;
            }
            Step::Constant(_) => continue,
            Step::Add(a, b) => format!("{} + {}", operand(a), operand(b)),
            Step::Subtract(a, b) => format!("{} - {}", operand(a), operand(b)),
            Step::Multiply(a, b) => format!("{} * {}", operand(a), operand(b)),
            Step::Negate(a) => format!("-{}", operand(a)),
        };
        steps += &format!("const Fp t{number} = {value}; ");
    }
    (loads, format!("{steps}out[i] = {};", operand(formula.steps.len() - 1)))
}

fn unsupported(need: &str) -> Error {
    Error::Unsupported(format!("the GPU's kernels need {need}; use the CPU for this curve"))
}

fn supported(condition: bool, need: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(unsupported(need)) }
}

impl Constants {
    pub(super) fn of_scalars<F: Scalar>() -> Result<Self> {
        Self::of_field::<F>(false, F::BYTES)
    }

    pub(super) fn of_transforms<F: Scalar>() -> Result<Self> {
        supported(F::BYTES << NTT_LOG_TILE <= STATIC_SHARED_BYTES, "scalars of at most 384 bits")?;
        Self::of_field::<F>(can_be_lazy::<F>(), F::BYTES)
    }

    pub(super) fn of_group<G: Group>() -> Result<Self> {
        type Base<G> = <<G as ark_ec::CurveConfig>::BaseField as Field>::BasePrimeField;
        supported(G::COEFF_A.is_zero(), "a curve y² = x³ + b")?;
        let lazy = can_be_lazy::<Base<G>>();
        supported(G::BaseField::BYTES <= 176, "coordinates of at most 176 bytes")?;
        let degree = G::BaseField::extension_degree();
        if degree != 1 {
            let u = G::BaseField::from_base_prime_field_elems([0u64, 1].map(Base::<G>::from));
            supported(
                lazy && u.is_some_and(|u| u.square() == -G::BaseField::ONE),
                "an extension with u² = −1, over a modulus below a fifth of its limbs' range",
            )?;
        }
        let mut constants = Self::of_field::<Base<G>>(lazy, G::BaseField::BYTES / degree as usize)?;
        constants.name += &format!("-g{degree}");
        // The most blocks per multiprocessor that leave enough registers for a point addition, with
        // hardly any register spills.
        let (accumulate, reduce) = match G::BaseField::BYTES {
            ..=32 => (8, 4),
            33..=48 => (8, 3),
            49..=64 => (8, 2),
            _ => (6, 2),
        };
        let defines = [("GROUP_DEGREE", degree), ("REDUCE_BLOCKS", reduce)];
        constants.defines.extend(defines.map(|(name, value)| (name, value.to_string())));
        Ok(Self {
            accumulate_blocks: accumulate,
            coordinate_bytes: G::BaseField::BYTES,
            chain_shape: ChainShape::of::<G>(),
            ..constants
        })
    }

    /// The host sizes buffers by `packed_bytes`, while kernels index them by limbs. Every launch
    /// relies on the check here that the two agree.
    fn of_field<F: PrimeField>(lazy: bool, packed_bytes: usize) -> Result<Self> {
        supported(packed_bytes == 8 * F::BigInt::NUM_LIMBS, "a field that is packed as its limbs")?;
        supported(
            F::BigInt::NUM_LIMBS % 2 == 0 && room::<F>() >= 2,
            "a modulus in a multiple of 128 bits, with the top one clear",
        )?;
        // Newton's iteration doubles the correct bits of 1/p, and p is its own inverse modulo 8.
        let low = F::MODULUS.as_ref()[0] as u32;
        let inverse =
            (0..4).fold(low, |x, _| x.wrapping_mul(2u32.wrapping_sub(low.wrapping_mul(x))));
        let defines = vec![
            ("FIELD_LIMBS", (2 * F::BigInt::NUM_LIMBS).to_string()),
            ("FIELD_MODULUS", limbs(F::MODULUS)),
            ("FIELD_TWICE_MODULUS", limbs(F::MODULUS << 1)),
            ("FIELD_ONE", limbs(montgomery_radix::<F>().into_bigint())),
            ("FIELD_RADIX_SQUARED", limbs(montgomery_radix::<F>().square().into_bigint())),
            ("FIELD_ROOM", room::<F>().to_string()),
            ("FIELD_MINUS_INVERSE", format!("{:#x}U", inverse.wrapping_neg())),
            ("FIELD_LAZY", lazy.to_string()),
        ];
        let inline_products = F::BigInt::NUM_LIMBS <= 4;
        Ok(Self {
            name: format!("-{}bit", F::MODULUS_BIT_SIZE),
            defines,
            inline_products,
            ..Self::default()
        })
    }

    pub(super) fn with_formula(mut self, formula: &Formula) -> Self {
        let (loads, steps) = formula_source(formula);
        self.defines.extend([("FORMULA_LOADS", loads), ("FORMULA_STEPS", steps)]);
        self.formula_loads = formula.loads().count();
        self.inline_products &= formula.products() <= MAX_INLINED_PRODUCTS;
        self
    }

    /// The name and value of a unit's launch bound: how many blocks a multiprocessor is to hold, which caps
    /// their registers. A bound above what shared memory allows would cause spills and gain no occupancy.
    fn launch_bound(&self, unit: Unit, target: Target) -> Option<(&'static str, usize)> {
        let (name, wanted, threads, shared_bytes) = match unit {
            Unit::Ntt => ("NTT_BLOCKS", 3, (1 << NTT_LOG_TILE) / 4, STATIC_SHARED_BYTES),
            Unit::Sort => {
                // The staged entries, the counters, and a few words.
                let bytes = 8 * SORT_THREADS * SORT_SHARE + 4 * SORT_BINS + 128;
                ("SORT_BLOCKS", 2, SORT_THREADS, bytes)
            }
            Unit::Accumulate(accumulator) => {
                let spare = if accumulator == Accumulator::Roomy { 2 } else { 0 };
                // This is `PaddedSum` in `accumulate.cu`.
                let sum =
                    if self.coordinate_bytes > 32 { 4 * self.coordinate_bytes + 16 } else { 0 };
                let threads = ACCUMULATE_THREADS;
                ("ACCUMULATE_BLOCKS", self.accumulate_blocks - spare, threads, threads * sum)
            }
            _ => return None,
        };
        let fitting =
            target.cuda().map_or(wanted, |arch| arch.resident_blocks(threads, shared_bytes));
        Some((name, wanted.min(fitting)))
    }

    pub(super) fn module(&self, unit: Unit, target: Target) -> Result<ModuleSource> {
        if target == Target::Spirv && self.formula_loads > MAX_SPIRV_LOADS {
            return Err(Error::Unsupported(format!(
                "on this OpenCL device a formula reads at most {MAX_SPIRV_LOADS} inputs and rotations; split it"
            )));
        }
        let shared = SHARED_CONSTANTS.iter().map(|&(name, value)| (name, format!("{value}U")));
        // Portable products have twice the instructions. Inlined, they make BN254's G1 20% slower on an H100,
        // though the NTT's few are still 30% faster so.
        let usual = self.inline_products && (target.cuda().is_some() || unit == Unit::Ntt);
        let inline = match unit {
            // Setup is rare, so its kernels are compiled quickly rather than well.
            Unit::Multiples => false,
            Unit::Accumulate(Accumulator::Swapped) => !usual,
            _ => usual,
        };
        let mut own = vec![("FIELD_INLINE_PRODUCTS", inline.to_string())];
        own.extend(
            self.launch_bound(unit, target).map(|(name, blocks)| (name, blocks.to_string())),
        );
        let mut shared_bytes = Vec::new();
        if let (Unit::Chains(block), Target::Cuda(arch)) = (unit, target) {
            let need = "coordinates of 256 or 384 bits, with room to spare, for affine additions";
            let shape = self.chain_shape.ok_or_else(|| unsupported(need))?;
            let (threads, stage) = (shape.threads(arch, block), shape.stage_bytes());
            let sizes = [
                ("CHAIN_THREADS", threads),
                ("STAGE_BYTES", stage),
                ("RECORD_BYTES", shape.record_bytes()),
            ];
            own.extend(sizes.map(|(name, value)| (name, format!("{value}U"))));
            shared_bytes.push(("add_chains", (threads * stage) as u32));
        }
        let mut text = String::new();
        for (name, value) in shared.chain(self.defines.iter().cloned()).chain(own) {
            writeln!(text, "#define {name} {value}").expect("a string takes any text");
        }
        text += &format!("#include \"{}.cu\"\n", unit.name());
        let (name, kernels) = (unit.name() + &self.name, unit.kernels().to_vec());
        let mut source = ModuleSource::new(name, text, &kernels).with_headers(FILES);
        source.shared_bytes = shared_bytes;
        Ok(source)
    }
}
