//! The proof systems, as snarkjs numbers and names them.

/// The proof system that a key is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Groth16.
    Groth16 = 1,
    /// PLONK.
    Plonk = 2,
    /// fflonk.
    Fflonk = 10,
}

impl Protocol {
    /// Its name in snarkjs's commands and JSON.
    pub fn snarkjs_name(self) -> &'static str {
        match self {
            Self::Groth16 => "groth16",
            Self::Plonk => "plonk",
            Self::Fflonk => "fflonk",
        }
    }
}

impl std::fmt::Display for Protocol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Groth16 => "Groth16",
            Self::Plonk => "PLONK",
            Self::Fflonk => "fflonk",
        })
    }
}
