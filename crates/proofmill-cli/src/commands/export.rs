//! The `export json` commands, and `r1cs` and `file`, which show a file.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use proofmill::{
    CurveId, Result, Source,
    export::{self, CircuitHeader, Json, Outline},
};
use proofmill_formats::output::Output;
use serde_json::json;

use super::{Context, Files};
use crate::report::Report;

/// Constraints are printed when they fill this many bytes.
const PRINTED_AT_ONCE: usize = 1 << 16;

/// The report of a command whose one output is a file's JSON.
pub fn as_json(
    open: fn(Source<'static>) -> Result<Json<'static>>,
    file: &Path,
    out: &Path,
) -> Result<Report> {
    let json = open(Source::open(file)?)?;
    Ok(Report::new("", json!({ "file": out.display().to_string() }))
        .file(move |out| json.write(out)))
}

#[derive(Subcommand)]
pub enum R1cs {
    /// Print a circuit's curve and sizes (ri)
    Info {
        /// The constraints, from `circom --r1cs`
        #[arg(value_name = "CIRCUIT.r1cs", default_value = "circuit.r1cs")]
        circuit: PathBuf,
        /// Accepted for snarkjs's sake
        #[arg(short, hide = true)]
        r: bool,
    },
    /// Print each constraint, with its signals' names (rp)
    Print {
        /// The constraints, from `circom --r1cs`
        #[arg(value_name = "CIRCUIT.r1cs", default_value = "circuit.r1cs")]
        circuit: PathBuf,
        /// The signals' names, from `circom --sym` [default: CIRCUIT.sym]
        #[arg(value_name = "CIRCUIT.sym")]
        sym: Option<PathBuf>,
    },
    /// Write a circuit as JSON
    #[command(subcommand)]
    Export(Export),
}

#[derive(Subcommand)]
pub enum Export {
    /// Write the constraints as snarkjs does (rej)
    Json {
        /// The constraints, from `circom --r1cs`
        #[arg(value_name = "CIRCUIT.r1cs", default_value = "circuit.r1cs")]
        circuit: PathBuf,
        /// Where to write them [default: CIRCUIT.json]
        #[arg(value_name = "OUT.json")]
        out: Option<PathBuf>,
        #[arg(skip)]
        default: std::sync::OnceLock<PathBuf>,
    },
}

impl Export {
    fn paths(&self) -> [&Path; 2] {
        let Self::Json { circuit, out, default } = self;
        [
            circuit,
            out.as_ref().unwrap_or_else(|| default.get_or_init(|| circuit.with_extension("json"))),
        ]
    }
}

fn info(header: CircuitHeader) -> Report {
    let CircuitHeader {
        curve,
        wires,
        constraints,
        private_inputs,
        public_inputs,
        labels,
        outputs,
        ..
    } = header;
    let mut text =
        format!("Curve: {}\n", if curve == CurveId::Bn254 { "bn-128" } else { "bls12-381" });
    let mut json = json!({ "curve": curve.snarkjs_name() });
    for (name, count) in [
        ("Wires", wires as u64),
        ("Constraints", constraints as u64),
        ("Private Inputs", private_inputs as u64),
        ("Public Inputs", public_inputs as u64),
        ("Labels", labels),
        ("Outputs", outputs as u64),
    ] {
        text += &format!("# of {name}: {count}\n");
        json[name.to_lowercase().replace(' ', "_")] = count.into();
    }
    Report::new(text, json)
}

fn print(context: &Context<'_>, circuit: &Path, sym: &Path) -> Result<Report> {
    let mut text = String::new();
    export::constraints(Source::open(circuit)?, Source::open(sym)?, |line| {
        text.extend([line, "\n"]);
        if text.len() >= PRINTED_AT_ONCE && !context.settings.json {
            context.console.print(&std::mem::take(&mut text))?;
        }
        Ok(context.options.job.cancellation.check()?)
    })?;
    let json = json!({ "constraints": Vec::from_iter(text.lines()) });
    Ok(Report::new(text, json))
}

impl R1cs {
    pub fn files(&self) -> Files<'_> {
        match self {
            Self::Info { circuit, .. } => (vec![circuit], vec![]),
            Self::Print { circuit, sym } => {
                ([&**circuit].into_iter().chain(sym.as_deref()).collect(), vec![])
            }
            Self::Export(export) => {
                (vec![export.paths()[0]], vec![Output::plain(export.paths()[1])])
            }
        }
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        match self {
            Self::Info { circuit, .. } => export::circuit_header(Source::open(circuit)?).map(info),
            Self::Print { circuit, sym } => print(
                context,
                circuit,
                &sym.clone().unwrap_or_else(|| circuit.with_extension("sym")),
            ),
            Self::Export(export) => as_json(Json::of_r1cs, export.paths()[0], export.paths()[1]),
        }
    }
}

#[derive(Subcommand)]
pub enum File {
    /// List a file's sections; the exit code is 2 if that list is damaged (fi)
    Info {
        /// A .zkey, .ptau, .wtns or .r1cs
        file: PathBuf,
    },
}

impl File {
    pub fn path(&self) -> &Path {
        let Self::Info { file } = self;
        file
    }

    pub fn run(&self) -> Result<Report> {
        let Outline { extension, len, version, sections, damage } =
            Outline::of(&Source::open(self.path())?)?;
        let mut text = format!(
            "File info for    {}\n\nFile size:       {len} bytes\nFile type:       {extension}\nVersion:         {version}\n\n",
            self.path().display()
        );
        let mut all = Vec::new();
        for (id, offset, size) in sections {
            text +=
                &format!("section {:>5}    size: {size}\toffset: {offset:#x}\n", format!("#{id}"));
            all.push(json!({ "id": id, "size": size, "offset": offset }));
        }
        let json = json!({ "size": len, "type": extension, "version": version, "sections": all });
        Ok(Report::new(text, json).failing(damage.map(Into::into)))
    }
}
