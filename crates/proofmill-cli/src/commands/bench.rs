//! `bench msm`, `ntt`, `groth16` and `plonk`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand, ValueEnum, value_parser};
use proofmill::{
    CurveId, Error, Protocol, Result,
    bench::{self, Circuit, Timing},
};
use proofmill_formats::{
    Error as FileError, ErrorKind,
    output::{Outputs, Written},
};
use serde_json::{Map, json};

use super::Context;
use crate::{report::Report, signals::Interruption, size, stages::milliseconds};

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
    },
    /// A forward NTT: data on the device, output in bit-reversed order
    Ntt(Common),
    /// A warm Groth16 proof: from a witness in host memory to the verified proof
    Groth16(Proofs),
    /// A warm PLONK proof, likewise
    Plonk(Proofs),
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

fn save(circuit: &Circuit, folder: &Path, interruption: &Interruption) -> Result<Written> {
    let cannot_create = |error| {
        FileError::new(
            ErrorKind::Io,
            folder.display(),
            format!("the folder can't be made: {error}"),
        )
    };
    fs::create_dir_all(folder).map_err(cannot_create)?;
    let paths =
        ["circuit.zkey", "witness.wtns", "verification_key.json"].map(|name| folder.join(name));
    Ok(Outputs::prepare(&paths, &[])?.write_provisionally(|index, out| match index {
        0 => circuit.key.write(interruption.guard(out)),
        1 => circuit.witness.write(interruption.guard(out)),
        _ => std::io::Write::write_all(out, circuit.key.verifying_key().to_json().as_bytes()),
    })?)
}

impl Command {
    fn protocol(&self) -> Protocol {
        if matches!(self, Self::Plonk(_)) { Protocol::Plonk } else { Protocol::Groth16 }
    }

    /// The common options, and a name for the work.
    fn describe(&self) -> (&Common, String) {
        match self {
            Self::Msm { common, group, shape } => {
                (common, format!("msm {} {}", word(*group), word(*shape)))
            }
            Self::Ntt(common) => (common, "ntt".into()),
            Self::Groth16(Proofs { common, shape, .. })
            | Self::Plonk(Proofs { common, shape, .. }) => {
                (common, format!("{} {}", self.protocol().snarkjs_name(), word(*shape)))
            }
        }
    }

    fn time(
        &self,
        Context { engine, interruption, .. }: &Context<'_>,
        &Common { curve, runs, .. }: &Common,
        log_n: u32,
    ) -> Result<Timing> {
        let runs = runs as usize;
        match self {
            &Self::Msm { group, shape, .. } => {
                bench::msm(engine, curve, group == Group::G2, log_n, shape.into(), runs)
            }
            Self::Ntt(_) => bench::ntt(engine, curve, log_n, runs),
            Self::Groth16(Proofs { shape, write, .. })
            | Self::Plonk(Proofs { shape, write, .. }) => {
                let circuit = Circuit::new(engine, self.protocol(), curve, log_n, (*shape).into())?;
                let Some(folder) = write else { return bench::proofs(engine, circuit, runs) };
                interruption.writing(|| {
                    let saved = save(&circuit, folder, interruption)?;
                    bench::proofs(engine, circuit, runs).inspect(|_| saved.keep())
                })
            }
        }
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        let Context { settings, console, .. } = context;
        let (common, work) = self.describe();
        let Common { curve, log_n: sizes, runs } = common;
        if matches!(self, Self::Groth16(proofs) | Self::Plonk(proofs) if proofs.write.is_some())
            && sizes.len() > 1
        {
            return Err(Error::Usage("--write saves one circuit; give --log-n one size".into()));
        }
        let (mut results, mut last_device) = (Vec::new(), None);
        for (done, &log_n) in sizes.iter().enumerate() {
            console.progress(done as f64 / sizes.len() as f64, format!("{work} 2^{log_n}"));
            let Timing { device, median, phases, gpu_memory } =
                self.time(context, common, log_n)?;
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
