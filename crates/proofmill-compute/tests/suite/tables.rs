//! MSMs over bases with tables of multiples.

use ark_ec::{
    CurveGroup, VariableBaseMSM,
    short_weierstrass::{Affine, Projective},
};
use proofmill_compute::{Backend, BaseList, Error, Gpu, Group, Needs, Scalars, Secrecy};
use proofmill_runtime::{Placement, Reservation, lease::Priority};

use crate::{
    backends::Tested,
    random::{edges, points, seeded, uniform},
};

fn reused<G: Group>(list: &BaseList<G>) -> Needs {
    let len = list.scalars().end;
    Needs::new::<G::ScalarField>().vectors(1, len).msm(list, len).reused()
}

fn in_use(gpu: &Gpu) -> usize {
    gpu.memory().synchronize().unwrap();
    gpu.memory().usage()[0].device.in_use
}

fn emulated() -> Gpu {
    crate::backends::open(&proofmill_driver::Emulator::new(Default::default()))
}

fn with_tables<G: Group>(gpu: &Gpu, list: &BaseList<G>, rows: usize) -> Gpu {
    let gpu = gpu.with(|tuning| (tuning.min_table_scalars, tuning.table_rows) = (0, rows));
    gpu.planned(&reused(list)).unwrap()
}

/// A list that starts late, has gaps, and has infinity and points that repeat or cancel.
pub fn sums<G: Group>(gpu: &Gpu) {
    let rng = &mut seeded(11);
    let scalars = [edges(), uniform::<G::ScalarField>(1 << (gpu.log_reach() - 5), rng)].concat();
    let mut bases = points::<G>(scalars.len() / 2, rng);
    (bases[1], bases[2], bases[3]) = (Affine::identity(), bases[0], -bases[0]);
    bases[4] = (bases[0] * G::ScalarField::from(1u64 << 60)).into_affine();
    let map = Vec::from_iter(
        (0..scalars.len() as u32 - 3).map(|i| if i % 3 == 2 { u32::MAX } else { i / 2 }),
    );
    let spread = map.iter().map(|&i| bases.get(i as usize).copied().unwrap_or_default());
    let expected = Projective::msm(&Vec::from_iter(spread), &scalars[3..]).unwrap();
    let list = BaseList::mapped(bases.clone(), map).unwrap().from_scalar(3);

    let mut sizes = Vec::new();
    for rows in [1, 3, 128] {
        let (planned, before) = (with_tables(&gpu.finely_sliced(), &list, rows), in_use(gpu));
        let resident = planned.bases("test", &list).unwrap();
        sizes.push(in_use(gpu) - before);
        let sum = |gpu: &Gpu| {
            gpu.msm_from_host(&resident, Scalars::Elements(&scalars), Secrecy::Secret)?.wait()
        };
        // A table's first row serves a plan that has none.
        assert_eq!((sum(&planned), sum(gpu)), (Ok(expected), Ok(expected)), "{rows} rows");
    }
    assert!(2 * sizes[0] < sizes[1] && 4 * sizes[1] < sizes[2], "{sizes:?}");

    let plain = gpu.bases("plain", &list).unwrap();
    let refused = with_tables(gpu, &list, 3).msm_from_host(
        &plain,
        Scalars::Elements(&scalars),
        Secrecy::Secret,
    );
    assert!(matches!(refused, Err(Error::Mismatch(words)) if words.contains("no table")));
}

fn every_group(gpu: &Gpu) {
    sums::<ark_bn254::g1::Config>(gpu);
    sums::<ark_bn254::g2::Config>(gpu);
    sums::<ark_bls12_381::g1::Config>(gpu);
    sums::<ark_bls12_381::g2::Config>(gpu);
}

#[test]
fn any_number_of_rows_gives_the_sum_on_the_emulator() {
    every_group(&emulated());
}

/// BN254's scalars fill 127 windows of two bits, and BLS12-381's need one more.
#[test]
fn scalars_wider_than_the_planned_ones_keep_their_top_bits() {
    let (rng, len) = (&mut seeded(14), 32);
    let (bases, scalars) = (points::<ark_bls12_381::g1::Config>(len, rng), uniform(len, rng));
    let (expected, list) = (Projective::msm(&bases, &scalars).unwrap(), BaseList::new(bases));
    let needs = Needs::new::<ark_bn254::Fr>().vectors(1, len).msm(&list, len).reused();
    let gpu =
        emulated().with(|tuning| (tuning.min_table_scalars, tuning.window_bits) = (0, Some(2)));
    let gpu = gpu.planned(&needs).unwrap();
    let bases = gpu.bases("test", &list).unwrap();
    assert!(in_use(&gpu) > 2 * len * 96, "there is no table");
    let sum = gpu.msm_from_host(&bases, Scalars::Elements(&scalars), Secrecy::Public).unwrap();
    assert_eq!(sum.wait(), Ok(expected));
}

/// Whether the bases have tables in each of four rounds, and how many jobs that round's plan served, up to 100.
fn rounds_at(priority: Priority) -> [(bool, usize); 4] {
    let list = BaseList::new(points::<ark_bn254::g1::Config>(64, &mut seeded(12)));
    let mut gpu = with_tables(&emulated(), &list, 8);
    [true, true, false, true].map(|is_disturbed| {
        let before = in_use(&gpu);
        let bases = gpu.bases("test", &list).unwrap();
        let (size, mut jobs) = (in_use(&gpu) - before, 0);
        if is_disturbed {
            gpu.memory().vacate().unwrap();
        }
        while jobs < 100 && !gpu.is_outdated(priority).unwrap() {
            jobs += gpu.run(|| Ok::<_, Error>(1)).unwrap();
        }
        drop(bases);
        gpu = gpu.planned_after(&gpu, &reused(&list), priority).unwrap();
        (size > 64 * 64, jobs)
    })
}

#[test]
fn lost_tables_come_back_only_after_a_quiet_run() {
    assert_eq!(rounds_at(Priority::Urgent), [(true, 0), (false, 32), (false, 32), (true, 0)]);
}

#[test]
fn a_critical_job_never_waits_for_lost_tables() {
    assert_eq!(
        rounds_at(Priority::Critical),
        [(true, 0), (false, 100), (false, 100), (false, 100)]
    );
}

#[test]
fn no_tables_are_built_in_the_arena_of_a_paused_job() {
    let (gpu, list) =
        (emulated(), BaseList::new(points::<ark_bn254::g1::Config>(64, &mut seeded(12))));
    let has_table = || {
        let (planned, before) = (with_tables(&gpu, &list, 8), in_use(&gpu));
        let _bases = planned.bases("test", &list).unwrap();
        in_use(&gpu) - before > 64 * 64
    };
    let (placement, arena) =
        (Placement::sharded(usize::MAX, &[1.0]), Reservation::Exclusive(vec![64 << 20]));
    let paused = gpu.memory().admit(&placement, &arena, Priority::Background, &Default::default());
    assert!(paused.is_ok() && !has_table());
    drop(paused);
    gpu.memory().trim().unwrap();
    assert!(has_table());
}

#[test]
#[ignore = "needs a GPU"]
fn any_number_of_rows_gives_the_sum_on_a_gpu() {
    every_group(&crate::backends::open(&*proofmill_driver::gpu_driver().unwrap()));
}

#[test]
fn a_table_is_no_larger_than_one_allocation_may_be() {
    let list = BaseList::new(points::<ark_bn254::g1::Config>(2048, &mut seeded(13)));
    let size = |max_allocation| {
        let options = proofmill_driver::EmulatorOptions { max_allocation, ..Default::default() };
        let gpu = crate::backends::open(&proofmill_driver::Emulator::new(options));
        let _bases = with_tables(&gpu, &list, 32).bases("test", &list).unwrap();
        in_use(&gpu)
    };
    let (unlimited, limited) = (size(None), size(Some(1 << 20)));
    assert!(
        2048 * 64 < limited && limited <= 1 << 20 && unlimited > 1 << 20,
        "{limited}, {unlimited}"
    );
}
