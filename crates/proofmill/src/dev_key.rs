//! Keys without a ceremony, for development.

use std::{
    io::{self, Write},
    sync::Arc,
};

use ark_bn254::Bn254;
use proofmill_formats::{
    FflonkKey, Groth16Key, PlonkKey,
    dev_mark::write_marked,
    r1cs::Constraints,
    zkey::{self, Order},
};

use crate::{
    Device, Engine, PreparedKey, Result, VerifyingKey,
    curve::Curve,
    protocols::{
        fflonk,
        groth16::{
            self,
            domains::{Domains, complete},
            trapdoor::Trapdoor,
        },
        plonk::{
            self,
            gates::Gates,
            setup::{self, Tau},
        },
    },
    random::secret_scalar,
};

pub(crate) const NAME: &str = "the development key";

/// A proving key whose secrets one machine chose and dropped.
///
/// Nobody else has reason to believe that they were dropped, and whoever kept them could forge
/// proofs. It is for development only.
pub struct DevKey {
    key: Box<dyn Contents>,
    device: Device,
}

/// A key of any protocol and curve, as its file has it.
pub(crate) trait Contents: Send + Sync {
    fn write(&self, out: &mut dyn Write) -> io::Result<()>;
    fn verifying_key(&self) -> VerifyingKey;
    fn prepare(self: Box<Self>, engine: &Engine) -> Result<PreparedKey>;
}

impl DevKey {
    /// Writes the key as a `.zkey`, which snarkjs can prove with. It ends in a mark that other programs
    /// ignore, by which `dev-setup` knows that it may replace the file.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        write_marked(&mut out, |out| self.key.write(out))
    }

    /// The key that verifies its proofs.
    pub fn verifying_key(&self) -> VerifyingKey {
        self.key.verifying_key()
    }

    /// Makes the key resident, without going through a file.
    pub fn prepare(self, engine: &Engine) -> Result<PreparedKey> {
        self.key.prepare(engine)
    }

    /// What computed the key.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

/// A Groth16 key.
pub(crate) fn of_rows<E: Curve>(
    engine: &Engine,
    mut circuit: Constraints<E::ScalarField>,
) -> Result<DevKey> {
    let domains = Domains::snarkjs(complete(&mut circuit, 2))?;
    let (matrices, counts) =
        ([&circuit.a, &circuit.b, &circuit.c], [circuit.public + 1, circuit.wires]);
    let (mut key, device) = Trapdoor::<E>::new(engine, matrices, counts, domains)?.key(engine)?;
    (key.a_matrix, key.b_matrix) = (circuit.a, circuit.b);
    Ok(DevKey { key: Box::new(key), device })
}

/// A PLONK key, with N = 8 commitments, or an fflonk key, with one.
pub(crate) fn of_gates<E: Curve, const N: usize>(
    engine: &Engine,
    gates: &Gates<E::ScalarField>,
) -> Result<DevKey>
where
    PlonkKey<E, N>: Contents,
{
    let (key, device) = setup::key::<E, N>(engine, gates, &Tau::<E>::Known(secret_scalar()?))?;
    Ok(DevKey { key: Box::new(key), device })
}

impl<E: Curve> Contents for Groth16Key<E> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        zkey::write_groth16(self, Order::Numbered, out)
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new::<groth16::Key<E>>(
            NAME,
            Arc::new(groth16::verifier::Verifier::new(self.verifying_key.clone())),
        )
    }

    fn prepare(self: Box<Self>, engine: &Engine) -> Result<PreparedKey> {
        PreparedKey::new(engine, NAME, || groth16::Key::new(*self))
    }
}

impl<E: Curve> Contents for PlonkKey<E> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        setup::write(self, Order::Numbered, out)
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new::<plonk::Key<E>>(
            NAME,
            Arc::new(plonk::verifier::Verifier::new(self.verifying_key.clone())),
        )
    }

    fn prepare(self: Box<Self>, engine: &Engine) -> Result<PreparedKey> {
        PreparedKey::new(engine, NAME, || plonk::Key::new(*self))
    }
}

impl Contents for FflonkKey<Bn254> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        setup::write(self, Order::Numbered, out)
    }

    fn verifying_key(&self) -> VerifyingKey {
        VerifyingKey::new::<fflonk::Key>(
            NAME,
            Arc::new(plonk::verifier::Verifier::new(self.verifying_key.clone())),
        )
    }

    fn prepare(self: Box<Self>, engine: &Engine) -> Result<PreparedKey> {
        PreparedKey::new(engine, NAME, || fflonk::Key::new(*self))
    }
}
