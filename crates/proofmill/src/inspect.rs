//! What any supported file is, as `proofmill inspect` shows it.

use ark_ec::pairing::Pairing;
use proofmill_formats::{
    ErrorKind, Kind,
    ceremony::ptau::Ptau,
    json::{Contents, Document},
    params::{self, Params},
    r1cs::R1cs,
    sym,
    zkey::Zkey,
};
use proofmill_witness::{Generator, Shape};
use serde_json::{Map, Value};

use crate::{
    CurveId, Error, Protocol, Result, Source, Witness,
    ceremony::{self, Contribution},
    curve::{Curve, with_curve},
    protocols::with_scheme,
    scheme::{ProvingKey, Scheme, SchemeId, Verify},
};

/// What a `.zkey` says of its circuit.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KeyHeader {
    /// The key's protocol.
    pub protocol: Protocol,
    /// The key's curve.
    pub curve: CurveId,
    /// The length of its witnesses.
    pub wires: usize,
    /// How many of those are public.
    pub public_signals: usize,
    /// The number of rows, which is a power of two.
    pub domain_size: usize,
}

/// Checks a key's header against the sizes of its sections, without reading those.
pub fn key_header(source: Source<'_>) -> Result<KeyHeader> {
    let file = Zkey::open(source)?;
    let (protocol, curve) = (file.protocol(), file.curve());
    let shape = with_scheme!(SchemeId::of(file.protocol()), curve, S => S::shape(&file))?;
    Ok(KeyHeader {
        protocol,
        curve,
        wires: shape.wires,
        public_signals: shape.public,
        domain_size: shape.domain_size,
    })
}

#[derive(Default)]
struct Facts(Map<String, Value>);

/// What is known of a file, by name, and the first damage that reading all of it found.
pub fn inspect(source: Source<'_>) -> (Map<String, Value>, Option<Error>) {
    let mut facts = Facts::default();
    let damage = facts.of(source).err();
    (facts.0, damage)
}

impl Facts {
    fn add(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        self.0.insert(name.into(), value.into());
        self
    }

    fn curve(&mut self, curve: CurveId) -> &mut Self {
        self.add("curve", curve.snarkjs_name())
    }

    fn of(&mut self, source: Source<'_>) -> Result<()> {
        let refuse = |message: String| {
            Err(proofmill_formats::Error::new(ErrorKind::Mismatch, source.name(), message).into())
        };
        match Kind::of_source(&source)? {
            Kind::Zkey => return self.add("kind", "proving key").of_key(&Zkey::open(source)?),
            Kind::Json => return self.add("kind", "JSON").of_json(&Document::open(source)?),
            Kind::Ptau => return self.add("kind", "powers of tau").of_ptau(&Ptau::open(source)?),
            Kind::Wtns => {
                self.add("kind", "witness");
                let witness = Witness::read(source)?;
                self.curve(witness.curve()).add("wires", witness.wires());
            }
            Kind::R1cs => {
                self.add("kind", "constraint system");
                let file = R1cs::open(source)?;
                let [wires, public, rows] = file.counts();
                self.curve(file.curve())
                    .add("wires", wires)
                    .add("public_signals", public)
                    .add("constraints", rows);
                with_curve!(file.curve(), E => drop(file.constraints::<<E as Pairing>::ScalarField>()?));
            }
            Kind::Params if params::is_verifying_key(&source) == Ok(true) => {
                self.add("kind", "bellperson verifying key").curve(CurveId::Bls12_381);
                self.add("public_signals", params::verifying_key(&source)?.0.ic.len() - 1);
            }
            Kind::Params => {
                self.add("kind", "bellperson parameters");
                let file = Params::open(source)?;
                let shape = file.shape();
                self.curve(CurveId::Bls12_381)
                    .add("wires", shape.inputs + shape.private)
                    .add("public_signals", shape.inputs - 1)
                    .add("domain_size", shape.domain_size);
                file.key()?;
            }
            Kind::Wasm => {
                self.add("kind", "witness calculator");
                if let Some(Shape { curve, wires, inputs }) =
                    Generator::from_wasm(source, None)?.shape()?
                {
                    self.curve(curve).add("wires", wires).add("input_values", inputs);
                }
            }
            Kind::Program => _ = self.add("kind", "program"),
            Kind::Foreign(what, way_out) => {
                return refuse(format!("this file seems to be {what}; {way_out}"));
            }
            _ => {
                let mut signals = 0;
                if sym::read(&source, |_, _| signals += 1).is_err() || signals == 0 {
                    return refuse("this is no file that proofmill reads; check the path".into());
                }
                self.add("kind", "signal names").add("signals", signals);
            }
        }
        Ok(())
    }

    fn of_key(&mut self, file: &Zkey<'_>) -> Result<()> {
        self.add("protocol", file.protocol().snarkjs_name()).curve(file.curve());
        let memory = with_scheme!(SchemeId::of(file.protocol()), file.curve(), S => {
            let shape = S::shape(file)?;
            self.add("wires", shape.wires).add("public_signals", shape.public).add("domain_size", shape.domain_size);
            S::read(file)?.needs().gpu_memory()
        });
        if file.protocol() == Protocol::Groth16 {
            with_curve!(file.curve(), E => self.of_ceremony::<E>(file))?;
        }
        self.add("least_gpu_bytes", *memory.start()).add("resident_gpu_bytes", *memory.end());
        Ok(())
    }

    /// A key needs no transcript for proving, so a bad one is reported, but isn't damage.
    fn of_ceremony<E: Curve>(&mut self, file: &Zkey<'_>) -> Result<()> {
        match file.transcript::<E>() {
            Ok(transcript) if transcript.is_recorded() => self
                .add("circuit_hash", transcript.circuit_hash.to_string())
                .contributions(&ceremony::zkey::contributions(&transcript)),
            Ok(_) => {}
            Err(error) => _ = self.add("unreadable_transcript", error.to_string()),
        }
        // Our prover leaves one section unread, which others need.
        file.groth16_key::<E>().map(drop).map_err(Into::into)
    }

    fn contributions(&mut self, all: &[Contribution]) {
        self.add("contributions", Vec::from_iter(all.iter().map(Contribution::to_json)));
    }

    fn of_ptau(&mut self, file: &Ptau<'_>) -> Result<()> {
        let size = file.size();
        self.curve(size.curve).add("power", size.power).add("ceremony_power", size.ceremony_power);
        self.add("has_points", file.has_points()).add("is_prepared", file.is_prepared());
        with_curve!(size.curve, E => {
            self.contributions(&ceremony::ptau::contributions(size, &file.records::<E>()?));
            ceremony::ptau::read_all::<E>(file)
        })
    }

    fn of_json(&mut self, file: &Document) -> Result<()> {
        let contents = file.contents();
        if contents == Contents::PublicSignals {
            // Signals name no curve, and BLS12-381's field is the larger.
            let signals = file.count_public_signals::<ark_bls12_381::Fr>();
            self.add("kind", "public signals").add("public_signals", signals?);
        } else if contents == Contents::Other {
            self.add("kind", "circuit input").add("signals", file.circuit_input()?.iter().count());
        } else {
            let (is_proof, curve) =
                (contents == Contents::Proof, file.curve()?.unwrap_or(CurveId::Bn254));
            self.add("kind", if is_proof { "proof" } else { "verification key" });
            self.add("protocol", file.protocol().snarkjs_name()).curve(curve);
            with_scheme!(SchemeId::of(file.protocol()), curve, S => match is_proof {
                true => _ = <S as Scheme>::Verifier::read_proof(file)?,
                false => _ = self.add("public_signals", <S as Scheme>::Verifier::from_json(file)?.public_signals()),
            });
        }
        Ok(())
    }
}
