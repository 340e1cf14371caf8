//! Keys without a ceremony, for development.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use ark_ec::{AffineRepr, CurveGroup};
use ark_ff::Field;
use proofmill_compute::{
    Backend, Direction, Needs, Order, Pointwise, Program, Secrecy::Secret, Vector,
};
use proofmill_formats::{
    Groth16Key, Groth16VerifyingKey, Matrix,
    r1cs::{Constraints, R1cs},
    zkey,
};

use super::{
    key::{Domains, Key, sparse},
    verifier::Verifier,
};
use crate::{
    DevKey, Engine, PreparedKey, Result, Source, VerifyingKey,
    curve::{Curve, with_curve},
    dev_key::{Contents, NAME},
    engine::{Work, with_backend},
    random::secret_scalar,
};

/// About what one core spends on each wire and each row of a small key.
const CORE_TIME_EACH: Duration = Duration::from_micros(40);

/// Makes a development key for the circuit in an `.r1cs` file.
pub fn dev_setup(engine: &Engine, circuit: Source<'_>) -> Result<DevKey> {
    engine.job().report("reading the circuit", 0.0);
    let file = R1cs::open(circuit)?;
    with_curve!(file.curve(), E => dev_key::<E>(engine, file.constraints()?))
}

pub(crate) fn dev_key<E: Curve>(
    engine: &Engine,
    mut circuit: Constraints<E::ScalarField>,
) -> Result<DevKey> {
    // A row w_i·0 = 0 for the constant and each public signal makes their polynomials
    // independent, which soundness needs.
    for wire in 0..=circuit.public {
        circuit.a.push_row([(wire as u32, E::ScalarField::ONE)]);
    }
    let size = circuit.a.rows().next_power_of_two().max(2);
    let domains = Domains::snarkjs(size)?;
    for matrix in [&mut circuit.a, &mut circuit.b, &mut circuit.c] {
        (matrix.rows()..size).for_each(|_| matrix.push_row([]));
    }

    let (core_time, programs) =
        (CORE_TIME_EACH.mul_f64((circuit.wires + size) as f64), programs::<E>());
    let (mut key, device) = engine.run(&Work::new(core_time, &programs), |place| {
        engine.job().report("computing the key's points", 0.0);
        let key = place.job(
            &needs::<E>(&circuit, domains),
            |place| with_backend!(place, backend => points::<E>(backend, &circuit, domains)),
        );
        Ok((key?, place.device()))
    })?;
    (key.a_matrix, key.b_matrix) = (circuit.a, circuit.b);
    Ok(DevKey { key: Box::new(key), device })
}

impl<E: Curve> Contents for Groth16Key<E> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        zkey::write_groth16(self, out)
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new::<Key<E>>(NAME, Arc::new(Verifier::new(self.verifying_key.clone())))
    }

    fn prepare(self: Box<Self>, engine: &Engine) -> Result<PreparedKey> {
        PreparedKey::new(engine, NAME, || Key::new(*self))
    }
}

pub(crate) fn programs<E: Curve>() -> Vec<Program> {
    vec![
        Program::scalars::<E::ScalarField>(),
        Program::multiples::<E::G1Config>(),
        Program::multiples::<E::G2Config>(),
    ]
}

/// What [`points`] has at once. Its matrices come one after another.
fn needs<E: Curve>(
    circuit: &Constraints<E::ScalarField>,
    domains: Domains<E::ScalarField>,
) -> Needs {
    let (size, wires) = (domains.rows.size(), circuit.wires);
    let terms = [&circuit.a, &circuit.b, &circuit.c]
        .iter()
        .fold(0, |most, matrix| matrix.columns.len().max(most));
    Needs::new::<E::ScalarField>()
        .vectors(2, size)
        .vectors(3, wires)
        .transform(domains.rows)
        .matrix(wires, size, terms)
        .multiples::<E::G1Config>()
        .multiples::<E::G2Config>()
}

/// A key's points for fresh secrets, without its matrices.
fn points<E: Curve>(
    backend: &impl Backend,
    circuit: &Constraints<E::ScalarField>,
    domains: Domains<E::ScalarField>,
) -> Result<Groth16Key<E>> {
    let secret = secret_scalar::<E::ScalarField>;
    let (tau, alpha, beta, gamma, delta) = (secret()?, secret()?, secret()?, secret()?, secret()?);
    let (size, one) = (domains.rows.size(), E::ScalarField::ONE);

    // L_i(x) = Σ_j x^j·ω^(−ij)/n, so the inverse transform of k·x^j is every k·L_i(x).
    let interpolate = backend.transform(domains.rows, Direction::Inverse)?;
    let lagrange = |name, x, k| -> Result<Vector<_>> {
        let values = backend.vector(name, size, Secret)?;
        backend.powers(&values, k, x)?;
        backend.bit_reverse(&values)?;
        backend.ntt(&interpolate, &values)?;
        Ok(values)
    };

    // A wire's polynomial interpolates its column.
    let at_tau = lagrange("Lagrange", *tau, one)?;
    let columns = |name, matrix: &Matrix<_>| -> Result<Vector<_>> {
        let transposed = backend.matrix(name, &sparse(matrix.transpose(circuit.wires), size)?)?;
        let values = backend.vector(name, circuit.wires, Secret)?;
        backend.matrix_product(&values, Order::Natural, &transposed, &at_tau)?;
        Ok(values)
    };
    let (a, b, c) =
        (columns("A", &circuit.a)?, columns("B", &circuit.b)?, columns("C", &circuit.c)?);

    // (β·a + α·b + c)/γ for the public wires, and over δ for the others.
    backend.pointwise(&c, Pointwise::ScaledPlus(&a, *beta, &c))?;
    backend.pointwise(&c, Pointwise::ScaledPlus(&b, *alpha, &c))?;
    let (public, private) =
        (c.part(0..circuit.public + 1)?, c.part(circuit.public + 1..circuit.wires)?);
    backend.pointwise(&public, Pointwise::Scaled(&public, one / *gamma))?;
    backend.pointwise(&private, Pointwise::Scaled(&private, one / *delta))?;

    // The prover needs t(τ)·Z(τ)/δ, and has the values of t·Z on the coset of g, where Z is the
    // constant Z(g). The coset's Lagrange polynomials are the L_i(X/g).
    let (g, vanishing) = (domains.coset.shift(), |x: E::ScalarField| x.pow([size as u64]) - one);
    let h = lagrange("H", *tau / g, vanishing(*tau) / (vanishing(g) * *delta))?;

    let (g1, g2) = (E::G1Affine::generator(), E::G2Affine::generator());
    let (in_g1, in_g2) =
        (|k| (g1.into_group() * k).into_affine(), |k| (g2.into_group() * k).into_affine());
    Ok(Groth16Key {
        verifying_key: Groth16VerifyingKey {
            alpha_g1: in_g1(*alpha),
            beta_g2: in_g2(*beta),
            gamma_g2: in_g2(*gamma),
            delta_g2: in_g2(*delta),
            ic: backend.multiples(g1, &public)?,
        },
        beta_g1: in_g1(*beta),
        delta_g1: in_g1(*delta),
        a_matrix: Matrix::default(),
        b_matrix: Matrix::default(),
        a: backend.multiples(g1, &a)?,
        b_g1: backend.multiples(g1, &b)?,
        b_g2: backend.multiples(g2, &b)?,
        c: backend.multiples(g1, &private)?,
        h: backend.multiples(g1, &h)?,
    })
}
