//! `bench msm`, `ntt`, `groth16`, `plonk`, `fflonk` and `bellperson`.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand, ValueEnum, value_parser};
use proofmill::{CurveId, Error, Protocol, Result};
use proofmill_bench::{self as bench, Circuit, Timing};
use proofmill_formats::{
    Error as FileError, ErrorKind,
    output::{Output, Outputs, Role},
};
use serde_json::{Map, json};

use super::Context;
use crate::{report::Report, size, stages::milliseconds};

#[derive(Subcommand)]
pub enum Command {
    /// A multi-scalar multiplication: bases resident, scalars in host memory
    Msm {
        #[command(flatten)]
        common: Common,
        /// The group of the bases
        #[arg(long, default_value = "g1", ignore_case = true)]
        group: Group,
        /// The scalars
        #[arg(long, default_value = "dense")]
        shape: Shape,
        /// Give the bases a table of multiples, as a resident key's have
        #[arg(long)]
        table: bool,
    },
    /// A forward NTT: data on the device, output in bit-reversed order
    Ntt(Common),
    /// A warm Groth16 proof: from a witness in host memory to the verified proof
    Groth16(Proofs),
    /// A warm PLONK proof, likewise
    Plonk(Proofs),
    /// A warm fflonk proof, likewise
    Fflonk(Proofs),
    /// A warm proof of a bellperson circuit on BLS12-381, after its synthesis
    #[cfg(feature = "bellperson")]
    Bellperson {
        #[command(flatten)]
        sizes: Sizes,
        /// Make every wire full-width, where otherwise nearly all are bits as in Filecoin's circuits
        #[arg(long)]
        dense: bool,
        /// Record the matrices first, so that only the witness is synthesized
        #[arg(long)]
        record: bool,
        /// Save circuit.params there, for one size
        #[arg(long, value_name = "DIR")]
        write: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Proofs {
    #[command(flatten)]
    common: Common,
    /// The witness
    #[arg(long, default_value = "dense")]
    shape: Shape,
    /// Save circuit.zkey, witness.wtns and verification_key.json there, for one size
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

#[derive(Args)]
pub struct Common {
    /// bn254 or bls12-381
    #[arg(long, default_value = "bn254")]
    curve: CurveId,
    #[command(flatten)]
    sizes: Sizes,
}

#[derive(Args)]
pub struct Sizes {
    /// The sizes' logarithms, such as 20,22
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "16", value_parser = value_parser!(u32).range(0..=28))]
    log_n: Vec<u32>,
    /// The timed runs of each size, after two that aren't timed
    #[arg(long, default_value = "5", value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Group {
    G1,
    G2,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shape {
    /// Uniform, so all are full-width
    Dense,
    /// Nine in ten are 0 or 1
    Bits,
    /// Below 2^16
    Small,
    /// All the same full-width value
    Equal,
}

impl From<Shape> for bench::Shape {
    fn from(shape: Shape) -> Self {
        match shape {
            Shape::Dense => Self::Dense,
            Shape::Bits => Self::Bits,
            Shape::Small => Self::Small,
            Shape::Equal => Self::Equal,
        }
    }
}

fn word(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

/// The files of `--write`, for circom's protocols.
const CIRCUIT_FILES: [(&str, Role); 3] = [
    ("circuit.zkey", Role::DevZkey),
    ("witness.wtns", Role::Companion { is_secret: true }),
    ("verification_key.json", Role::Companion { is_secret: false }),
];

/// Makes any folder, and checks that these files can be written in it.
fn outputs(
    context: &Context<'_>,
    folder: Option<&Path>,
    files: &[(&str, Role)],
) -> Result<Outputs> {
    let Some(folder) = folder else { return Ok(Outputs::prepare(&[], &[], false)?) };
    let cannot_create = |error| {
        FileError::new(
            ErrorKind::Io,
            folder.display(),
            format!("the folder can't be made: {error}"),
        )
    };
    fs::create_dir_all(folder).map_err(cannot_create)?;
    let paths = Vec::from_iter(files.iter().map(|(name, _)| folder.join(name)));
    let outputs =
        Vec::from_iter(paths.iter().zip(files).map(|(path, &(_, role))| Output { path, role }));
    Ok(context.interruption.writing(|| Outputs::prepare(&outputs, &[], context.settings.force))?)
}

impl Command {
    fn protocol(&self) -> Protocol {
        match self {
            Self::Plonk(_) => Protocol::Plonk,
            Self::Fflonk(_) => Protocol::Fflonk,
            _ => Protocol::Groth16,
        }
    }

    /// The curve, the sizes, and a name for the work.
    fn describe(&self) -> (CurveId, &Sizes, String) {
        let (Common { curve, sizes }, work) = match self {
            Self::Msm { common, group, shape, .. } => {
                (common, format!("msm {} {}", word(*group), word(*shape)))
            }
            Self::Ntt(common) => (common, "ntt".into()),
            Self::Groth16(Proofs { common, shape, .. })
            | Self::Plonk(Proofs { common, shape, .. })
            | Self::Fflonk(Proofs { common, shape, .. }) => {
                (common, format!("{} {}", self.protocol().snarkjs_name(), word(*shape)))
            }
            #[cfg(feature = "bellperson")]
            Self::Bellperson { sizes, dense, .. } => {
                let shape = if *dense { Shape::Dense } else { Shape::Bits };
                return (CurveId::Bls12_381, sizes, format!("bellperson {}", word(shape)));
            }
        };
        (*curve, sizes, work)
    }

    /// Where the circuit is to be saved.
    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Groth16(proofs) | Self::Plonk(proofs) | Self::Fflonk(proofs) => {
                proofs.write.as_deref()
            }
            #[cfg(feature = "bellperson")]
            Self::Bellperson { write, .. } => write.as_deref(),
            _ => None,
        }
    }

    fn time(
        &self,
        context @ Context { engine, interruption, .. }: &Context<'_>,
        log_n: u32,
    ) -> Result<Timing> {
        let (curve, &Sizes { runs, .. }, _) = self.describe();
        let (runs, folder) = (runs as usize, self.folder());
        // A refusal comes before the long setup, but no folder is made until there is something to save.
        let existing = folder.filter(|folder| folder.exists());
        match self {
            &Self::Msm { group, shape, table, .. } => {
                bench::msm(engine, curve, group == Group::G2, log_n, shape.into(), table, runs)
            }
            Self::Ntt(_) => bench::ntt(engine, curve, log_n, runs),
            Self::Groth16(Proofs { shape, .. })
            | Self::Plonk(Proofs { shape, .. })
            | Self::Fflonk(Proofs { shape, .. }) => {
                outputs(context, existing, &CIRCUIT_FILES)?;
                let mut circuit =
                    Circuit::new(engine, self.protocol(), curve, log_n, (*shape).into())?;
                let outputs = outputs(context, folder, &CIRCUIT_FILES)?;
                interruption.writing(|| {
                    let saved = outputs.write_provisionally(|index, out| {
                        let mut out = interruption.guard(out);
                        match index {
                            0 => circuit.key.write(out),
                            1 => circuit.witness.write(out),
                            _ => out.write_all(circuit.key.verifying_key().to_json().as_bytes()),
                        }
                    })?;
                    // A pipe can't be read back.
                    circuit.witness_file = folder
                        .map(|folder| folder.join(CIRCUIT_FILES[1].0))
                        .filter(|path| path.is_file());
                    // The files are removed again unless the benchmark succeeds.
                    bench::proofs(engine, circuit, runs).inspect(|_| saved.keep())
                })
            }
            #[cfg(feature = "bellperson")]
            &Self::Bellperson { dense, record, .. } => {
                let circuit = bench::Pairs::new(log_n, dense).ok_or_else(|| {
                    Error::Usage("the benchmark's circuit needs at least 2^2 rows".into())
                })?;
                let files = &[("circuit.params", Role::DevParams)];
                outputs(context, existing, files)?;
                let made = proofmill::bellperson::Parameters::dev(engine, circuit)?;
                let parameters = if record { made.record(circuit)? } else { made };
                let outputs = outputs(context, folder, files)?;
                interruption.writing(|| {
                    let saved = outputs
                        .write_provisionally(|_, out| parameters.write(interruption.guard(out)))?;
                    bench::bellperson_proofs(engine, &parameters, circuit, runs)
                        .inspect(|_| saved.keep())
                })
            }
        }
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let Context { settings, console, .. } = context;
        let (curve, Sizes { log_n: sizes, runs }, work) = self.describe();
        if self.folder().is_some() && sizes.len() > 1 {
            return Err(Error::Usage("--write saves one circuit; give --log-n one size".into()));
        }
        let (mut results, mut last_device) = (Vec::new(), None);
        for (done, &log_n) in sizes.iter().enumerate() {
            console.progress(done as f64 / sizes.len() as f64, format!("{work} 2^{log_n}"));
            let Timing { device, median, phases, gpu_memory } = self.time(context, log_n)?;
            // The emulator's times say nothing about any GPU.
            let note = if device.id().starts_with("emulator") { ", emulated" } else { "" };
            if !settings.json {
                let mut text = format!(
                    "{work}, {curve}, 2^{log_n}: {:.3} ms{note} (median of {runs}, checked) on {device}\n",
                    milliseconds(median)
                );
                text.extend(phases.iter().map(|(name, time)| {
                    format!("  {name:<20} {:>10.3} ms\n", milliseconds(*time))
                }));
                text.extend(gpu_memory.map(|bytes| {
                    format!("  {:<20} {:>14}\n", "GPU memory", size::show(bytes as u64))
                }));
                console.print(&text)?;
            }
            let phases: Map<_, _> =
                phases.into_iter().map(|(name, time)| (name, milliseconds(time).into())).collect();
            results.push(json!({ "log_n": log_n, "median_ms": milliseconds(median), "phases_ms": phases, "gpu_memory_bytes": gpu_memory, "device": device.id() }));
            last_device = Some(device);
        }
        let json = json!({ "work": work, "curve": curve.snarkjs_name(), "runs": runs, "results": results });
        Ok(Report::new("", json).on(&last_device.expect("there is a default size")))
    }
}
