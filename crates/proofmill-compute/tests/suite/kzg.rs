//! Parts of a list of bases, batches of MSMs, and commitments.

use ark_ec::{
    VariableBaseMSM,
    short_weierstrass::{Affine, Projective},
};
use ark_ff::Field;
use ark_std::UniformRand;
use proofmill_compute::{BaseList, Group, Scalars, Secrecy, Toolkit, limbs};

use crate::{
    backends::{Tested, on_every_backend},
    random::{inset, mixed, points, seeded, uniform, value_at},
};

on_every_backend!(bn254: ark_bn254::g1::Config, bls12_381: ark_bls12_381::g1::Config => [parts_of_the_bases, commitments_and_openings]);

pub fn parts_of_the_bases<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(1);
    let mut all = points::<G>(100, rng);
    let bases = backend.bases("bases", &BaseList::new(all.clone()).from_scalar(9)).unwrap();
    all.splice(..0, [Affine::identity(); 9]);
    for range in [0..0, 2..7, 5..50, 31..32, 40..109] {
        let scalars = mixed::<G::ScalarField>(range.len(), rng);
        let part = bases.part(range.start..109).unwrap().part(0..range.len()).unwrap();
        let sum = backend.msm_from_host(
            &part,
            Scalars::Limbs(&limbs::of_elements(&scalars)),
            Secrecy::Public,
        );
        assert_eq!(sum.unwrap().wait().unwrap(), Projective::msm(&all[range], &scalars).unwrap());
    }
    assert!(bases.part(100..110).is_err());
}

pub fn commitments_and_openings<G: Group>(backend: &impl Tested) {
    let rng = &mut seeded(2);
    let [tau, z] = [(); 2].map(|()| G::ScalarField::rand(rng));
    let powers = Vec::from_iter((0..70).map(|i| Affine::from(G::GENERATOR * tau.pow([i]))));
    let bases = backend.bases("powers", &BaseList::new(powers)).unwrap();
    let batch = [70, 0, 33].map(|len| uniform::<G::ScalarField>(len, rng));
    let vectors = batch.each_ref().map(|coefficients| inset(backend, coefficients));
    let commitments = backend.commit(&bases, vectors.each_ref()).unwrap();
    for ((coefficients, vector), commitment) in batch.iter().zip(&vectors).zip(commitments) {
        let (at_tau, at_z) = (value_at(coefficients, tau), value_at(coefficients, z));
        assert_eq!(commitment, G::GENERATOR * at_tau);
        let proof = G::GENERATOR * ((at_tau - at_z) / (tau - z));
        assert_eq!(backend.open(&bases, vector, z).unwrap(), (at_z, proof.into()));
    }
    assert!(backend.commit(&bases, [&inset(backend, &[tau; 71])]).is_err());
}

#[test]
fn points_pass_through_limbs() {
    use ark_bn254::{g1, g2};
    assert_eq!(
        limbs::to_points::<g1::Config>(&[1, 0, 0, 0, 2, 0, 0, 0]).unwrap(),
        [ark_bn254::G1Affine::new(1.into(), 2.into())]
    );
    let all = [points::<g2::Config>(2, &mut seeded(3)), vec![Affine::identity()]].concat();
    let mut plain = Vec::from_iter(all.iter().flat_map(|&point| limbs::of_point(point)));
    assert_eq!(limbs::to_points(&plain).unwrap(), all);
    assert!(limbs::to_points::<g2::Config>(&plain[1..]).is_err());
    plain[20] ^= 1;
    assert!(
        limbs::to_points::<g2::Config>(&plain)
            .unwrap_err()
            .to_string()
            .contains("point 1 isn't on the curve")
    );
}
