//! Adds the Grumpkin curve by its constants alone, and checks an MSM on halo2curves' points.

use ark_ec::{
    CurveConfig,
    short_weierstrass::{Affine, SWCurveConfig},
};
use ark_ff::{AdditiveGroup, Field, MontFp};
use halo2curves::{
    ff::{Field as _, PrimeField},
    group::Curve,
    grumpkin::{Fr, G1, G1Affine},
};
use proofmill::{
    Engine, Options,
    toolkit::{self, Backend, BaseList, Needs, Scalars, Secrecy, Task, limbs},
};

/// y² = x³ − 17. Its fields are BN254's, the other way round; any other comes from `MontConfig`.
#[derive(Clone, PartialEq, Eq)]
struct Grumpkin;

impl CurveConfig for Grumpkin {
    type BaseField = ark_bn254::Fr;
    type ScalarField = ark_bn254::Fq;

    const COFACTOR: &[u64] = &[1];
    const COFACTOR_INV: ark_bn254::Fq = ark_bn254::Fq::ONE;
}

impl SWCurveConfig for Grumpkin {
    type ZeroFlag = ();

    const COEFF_A: ark_bn254::Fr = ark_bn254::Fr::ZERO;
    const COEFF_B: ark_bn254::Fr = MontFp!("-17");
    const GENERATOR: Affine<Self> = Affine::new_unchecked(
        ark_bn254::Fr::ONE,
        MontFp!("17631683881184975370165255887551781615748388533673675138860"),
    );
}

/// An MSM whose scalars and result are plain limbs.
struct Msm {
    bases: BaseList<Grumpkin>,
    scalars: Vec<u64>,
}

impl Task for Msm {
    type Output = Vec<u64>;

    fn needs(&self) -> Needs {
        let len = self.bases.scalars().end;
        Needs::new::<ark_bn254::Fq>().vectors(1, len).msm(&self.bases, len)
    }

    fn run(&self, backend: &impl Backend) -> toolkit::Result<Vec<u64>> {
        let bases = backend.bases("points", &self.bases)?;
        let sum = backend.msm_from_host(&bases, Scalars::Limbs(&self.scalars), Secrecy::Public)?;
        Ok(limbs::of_point(sum.wait()?))
    }
}

fn plain(element: impl PrimeField) -> Vec<u64> {
    element.to_repr().as_ref().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

fn coordinates(point: &G1Affine) -> Vec<u64> {
    [plain(point.x), plain(point.y)].concat()
}

fn run(engine: &Engine) -> proofmill::Result<()> {
    let mut wide = std::iter::successors(Some(-Fr::from(3)), |x| Some(x.cube() + Fr::ONE)).skip(6);
    let scalars = Vec::from_iter(wide.by_ref().take(300));
    let points =
        Vec::from_iter(wide.take(scalars.len()).map(|k| (G1::generator() * k).to_affine()));

    let bases =
        BaseList::new(limbs::to_points(&Vec::from_iter(points.iter().flat_map(coordinates)))?);
    let sum = engine
        .compute(&Msm { bases, scalars: scalars.iter().copied().flat_map(plain).collect() })?;

    let expected: G1 = points.iter().zip(&scalars).map(|(point, scalar)| point * scalar).sum();
    assert_eq!(sum, coordinates(&expected.to_affine()));
    println!("an MSM of {} Grumpkin points agrees with halo2curves", points.len());
    Ok(())
}

fn main() -> proofmill::Result<()> {
    run(&Engine::new(Options::default()))
}

#[test]
fn on_the_cpu() {
    run(&Engine::new(proofmill::DeviceChoice::Cpu)).unwrap();
}

#[cfg(feature = "emulator")]
#[test]
fn on_the_emulator() {
    let emulator = proofmill_driver::Emulator::new(Default::default());
    run(&Engine::emulated(proofmill::DeviceChoice::Gpu(vec![0]), emulator)).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    run(&Engine::new(proofmill::DeviceChoice::Gpu(vec![0]))).unwrap();
}
