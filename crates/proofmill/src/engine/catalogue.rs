//! The settings that a tune file may choose, and which of its rows a job gets.

use std::any::TypeId;

use proofmill_compute::{Accumulator, Block, Needs, Outline, Tuning};
use proofmill_runtime::tune::{Case, Knob, Operation, Tunes};

use crate::CurveId;

const DEFAULT: (&str, fn(&mut Tuning)) = ("default", |_| {});

const WINDOW: Knob<Tuning> = Knob {
    name: "window",
    choices: &[
        DEFAULT,
        ("-1", |tuning| tuning.window_change = -1),
        ("+1", |tuning| tuning.window_change = 1),
        ("-2", |tuning| tuning.window_change = -2),
        ("+2", |tuning| tuning.window_change = 2),
    ],
};
const TABLE: Knob<Tuning> = Knob {
    name: "table-rows",
    choices: &[
        DEFAULT,
        ("8", |tuning| (tuning.table_rows, tuning.min_table_scalars) = (8, 0)),
        ("1", |tuning| tuning.table_rows = 1),
    ],
};
const KERNEL: Knob<Tuning> = Knob {
    name: "kernel",
    choices: &[
        DEFAULT,
        ("roomy", |tuning| tuning.accumulator = Accumulator::Roomy),
        ("swapped", |tuning| tuning.accumulator = Accumulator::Swapped),
    ],
};
const AFFINE: Knob<Tuning> = Knob {
    name: "affine",
    choices: &[
        DEFAULT,
        ("on", |tuning| tuning.batch_affine = Some(true)),
        ("off", |tuning| tuning.batch_affine = Some(false)),
    ],
};
const CHAINS: Knob<Tuning> = Knob {
    name: "chains",
    choices: &[
        DEFAULT,
        ("longer", |tuning| tuning.chain_scale /= 2.0),
        ("shorter", |tuning| tuning.chain_scale *= 2.0),
        ("compact", |tuning| tuning.block = Block::Compact),
    ],
};
const WAVES: Knob<Tuning> = Knob {
    name: "waves",
    choices: &[
        DEFAULT,
        ("1", |tuning| tuning.accumulate_waves = 1),
        ("2", |tuning| tuning.accumulate_waves = 2),
    ],
};
const FIRST_CHUNK: Knob<Tuning> = Knob {
    name: "first-chunk",
    choices: &[
        DEFAULT,
        ("2^20", |tuning| tuning.first_slice_scalars = 1 << 20),
        ("2^19", |tuning| tuning.first_slice_scalars = 1 << 19),
        ("2^17", |tuning| tuning.first_slice_scalars = 1 << 17),
    ],
};
const CHUNK: Knob<Tuning> = Knob {
    name: "chunk",
    choices: &[
        DEFAULT,
        ("2^22", |tuning| tuning.max_slice_scalars = 1 << 22),
        ("2^20", |tuning| tuning.max_slice_scalars = 1 << 20),
    ],
};
const CPU_SHARE: Knob<Tuning> = Knob {
    name: "cpu-share",
    choices: &[
        DEFAULT,
        ("1/64", |tuning| tuning.cpu_share = 1.0 / 64.0),
        ("1/16", |tuning| tuning.cpu_share = 1.0 / 16.0),
    ],
};
const NTT_BLOCK: Knob<Tuning> =
    Knob { name: "block", choices: &[DEFAULT, ("64", |tuning| tuning.ntt_log_tile = 8)] };
const NTT_SPLIT: Knob<Tuning> = Knob {
    name: "split",
    choices: &[
        DEFAULT,
        ("10", |tuning| tuning.ntt_stages = 10),
        ("6", |tuning| tuning.ntt_stages = 6),
        ("4", |tuning| tuning.ntt_stages = 4),
    ],
};

const PLAIN: &[Knob<Tuning>] =
    &[AFFINE, WINDOW, FIRST_CHUNK, WAVES, CHUNK, CHAINS, KERNEL, CPU_SHARE];
const REUSED: &[Knob<Tuning>] =
    &[AFFINE, WINDOW, FIRST_CHUNK, WAVES, CHUNK, CHAINS, KERNEL, TABLE, CPU_SHARE];

const fn operation(
    name: &'static str,
    batches: &'static [u32],
    knobs: &'static [Knob<Tuning>],
) -> Operation<Tuning> {
    let log_sizes = &[6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26];
    Operation { name, curves: &["bn128", "bls12381"], log_sizes, batches, knobs }
}

/// A batch is how many MSMs run together. The proofs' rows are for keys that stay resident: the time of
/// a single proof is that of reading its key.
pub static CATALOGUE: [Operation<Tuning>; 7] = [
    operation("groth16", &[4], REUSED),
    operation("ntt", &[1], &[NTT_SPLIT, NTT_BLOCK]),
    operation("plonk", &[3], REUSED),
    operation("msm-g1-table", &[1], REUSED),
    operation("msm-g1", &[1], PLAIN),
    operation("msm-g2-table", &[1], REUSED),
    operation("msm-g2", &[1], PLAIN),
];

/// An operation's case for a length. A size class 2^k has the lengths from 0.6 to 2.4 times that, so
/// that none lies near a power of two's few extra rows.
pub fn case_of(name: &str, curve: CurveId, len: usize) -> Option<Case<Tuning>> {
    let operation = CATALOGUE.iter().find(|operation| operation.name == name)?;
    let log_size = ((len as f64 / 0.6).log2() as u32 & !1).clamp(6, 26);
    operation.case(curve.snarkjs_name(), log_size, operation.batches[0])
}

/// Changes a job's tuning as the rows for its transforms and for its MSMs say.
pub(super) fn select(tunes: &Tunes<Tuning>, needs: &Needs, tuning: &mut Tuning) {
    let Outline { field, msms, msm_len, transform_len, is_reused, .. } = Outline::of(needs);
    let curve = match field {
        _ if field == TypeId::of::<ark_bn254::Fr>() => CurveId::Bn254,
        _ if field == TypeId::of::<ark_bls12_381::Fr>() => CurveId::Bls12_381,
        _ => return,
    };
    let sums = match (msms, is_reused) {
        ([3 | 4, 1], true) => Some("groth16"),
        ([3, 0], true) => Some("plonk"),
        ([1, 0], true) => Some("msm-g1-table"),
        ([1, 0], false) => Some("msm-g1"),
        ([0, 1], true) => Some("msm-g2-table"),
        ([0, 1], false) => Some("msm-g2"),
        _ => None,
    };
    let work =
        transform_len.map(|len| ("ntt", len)).into_iter().chain(sums.map(|name| (name, msm_len)));
    for row in work.filter_map(|(name, len)| tunes.row(case_of(name, curve, len)?)) {
        tracing::debug!("tuned as {}: {}", row.case(), row.choice());
        row.choice().apply(tuning);
    }
}
