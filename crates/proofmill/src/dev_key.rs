//! Keys without a ceremony, for development.

use std::io::{self, Write};

use proofmill_formats::dev_mark::write_marked;

use crate::{Device, Engine, PreparedKey, Result, VerifyingKey};

pub(crate) const NAME: &str = "the development key";

/// A proving key whose secrets one machine chose and dropped.
///
/// Nobody else has reason to believe that they were dropped, and whoever kept them could forge
/// proofs. It is for development only.
pub struct DevKey {
    pub(crate) key: Box<dyn Contents>,
    pub(crate) device: Device,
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
