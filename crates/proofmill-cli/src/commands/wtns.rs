//! `wtns`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Subcommand, value_parser};
use proofmill::{
    Error, ErrorKind, Job, Result, Source, Witness,
    export::Json,
    witness::{Calculator, Check, Input, Violation},
};
use proofmill_formats::{
    output::{Output, Role},
    sym,
};
use serde_json::{Map, Value, json};

use super::{Context, Files, export::as_json};
use crate::{guards, report::Report, size};

#[derive(Args)]
pub struct Limits {
    /// The time limit for computing the witness [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    witness_timeout: Option<u32>,
    /// The memory limit for a .wasm [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    witness_memory: Option<usize>,
}

impl Limits {
    pub fn open(&self, circuit: &Path) -> Result<Calculator> {
        guards::refuse_misplaced_module(circuit)?;
        let mut calculator = Calculator::open(circuit)?;
        let limits = &mut calculator.limits;
        limits.time =
            self.witness_timeout.map_or(limits.time, |seconds| Duration::from_secs(seconds.into()));
        limits.memory = self.witness_memory.unwrap_or(limits.memory);
        Ok(calculator)
    }

    pub fn calculate(&self, circuit: &Path, input: &Input, job: &Job) -> Result<Witness> {
        self.open(circuit)?.calculate(input, job)
    }
}

#[derive(Args)]
pub struct Calculation {
    /// The NAME_js/NAME.wasm from `circom --wasm`, or circom's compiled C++ generator
    #[arg(value_name = "CIRCUIT.wasm", default_value = "circuit.wasm")]
    circuit: PathBuf,
    /// The input signals
    #[arg(value_name = "INPUT.json", default_value = "input.json")]
    input: PathBuf,
    /// Where to write the witness
    #[arg(value_name = "WITNESS.wtns", default_value = "witness.wtns")]
    witness: PathBuf,
    #[command(flatten)]
    limits: Limits,
}

impl Calculation {
    fn files<'a>(&'a self, sym: Option<&'a Path>) -> Files<'a> {
        (
            [&*self.circuit, &self.input].into_iter().chain(sym).collect(),
            vec![Output { path: &self.witness, role: Role::Secret }],
        )
    }

    fn run(&self, context: &Context<'_>) -> Result<Report> {
        context.console.progress(0.0, "computing the witness");
        let witness = self.limits.calculate(
            &self.circuit,
            &Input::read(Source::open(&self.input)?)?,
            &context.options.job,
        )?;
        let json = json!({ "curve": witness.curve().snarkjs_name(), "wires": witness.wires(), "tape": witness.is_from_tape() });
        Ok(Report::new("", json).file(move |out| witness.write(out)))
    }
}

#[derive(Subcommand)]
pub enum Export {
    /// Write the values as snarkjs does (wej)
    Json {
        /// The witness
        #[arg(value_name = "WITNESS.wtns", default_value = "witness.wtns")]
        witness: PathBuf,
        /// Where to write its values
        #[arg(value_name = "OUT.json", default_value = "witness.json")]
        out: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Command {
    /// Compute a witness from a circuit's input (wc)
    Calculate(Calculation),
    /// The same as `calculate`, which also shows logs and failed assertions, with snarkjs's further arguments (wd)
    Debug {
        #[command(flatten)]
        calculation: Calculation,
        /// The signals' names; the file is checked, but not used
        #[arg(value_name = "CIRCUIT.sym")]
        sym: Option<PathBuf>,
        /// Has no effect, as in snarkjs: circom 2's modules don't report their reads
        #[arg(long, short, alias = "g")]
        get: bool,
        /// Likewise for their writes
        #[arg(long, short, alias = "s")]
        set: bool,
        /// Likewise for the components that they start
        #[arg(long, short)]
        trigger: bool,
    },
    /// Write a witness as JSON
    #[command(subcommand)]
    Export(Export),
    /// Show the first constraints that a witness fails, with its values; the exit code is then 1 (wchk)
    Check {
        /// The constraints, from `circom --r1cs`
        #[arg(value_name = "CIRCUIT.r1cs", default_value = "circuit.r1cs")]
        circuit: PathBuf,
        /// The witness
        #[arg(value_name = "WITNESS.wtns", default_value = "witness.wtns")]
        witness: PathBuf,
        /// The signals' names, from `circom --sym`
        #[arg(long, value_name = "CIRCUIT.sym")]
        sym: Option<PathBuf>,
    },
}

fn describe(Violation { constraint, sides: [a, b, c], wires, .. }: &Violation) -> (String, Value) {
    let mut text =
        format!("constraint {constraint} fails: A * B is not C\n  A = {a}\n  B = {b}\n  C = {c}\n");
    text.extend(wires.iter().map(|(name, value)| format!("  {name} = {value}\n")));
    let wires = Map::from_iter(wires.iter().map(|(name, value)| (name.clone(), json!(value))));
    (text, json!({ "constraint": constraint, "a": a, "b": b, "c": c, "wires": wires }))
}

impl Command {
    pub fn files(&self) -> Files<'_> {
        match self {
            Self::Calculate(calculation) => calculation.files(None),
            Self::Debug { calculation, sym, .. } => calculation.files(sym.as_deref()),
            Self::Export(Export::Json { witness, out }) => {
                (vec![witness], vec![Output { path: out, role: Role::Secret }])
            }
            Self::Check { circuit, witness, sym } => {
                ([&**circuit, witness].into_iter().chain(sym.as_deref()).collect(), vec![])
            }
        }
    }

    pub fn run(&self, context: &Context<'_>) -> Result<Report> {
        match self {
            Self::Calculate(calculation) | Self::Debug { calculation, sym: None, .. } => {
                calculation.run(context)
            }
            Self::Debug { calculation, sym: Some(path), .. } => {
                sym::read(&Source::open(path)?, |_, _| ())?;
                calculation.run(context)
            }
            Self::Export(Export::Json { witness, out }) => as_json(Json::of_witness, witness, out),
            Self::Check { circuit, witness: path, sym } => {
                let (source, symbols) =
                    (Source::open(circuit)?, sym.as_ref().map(Source::open).transpose()?);
                let Check { constraints, failing, first, .. } =
                    Witness::read(Source::open(path)?)?.check(source, symbols)?;
                let (mut text, first): (String, Vec<_>) = first.iter().map(describe).unzip();
                if failing == 0 {
                    text = format!("OK: the witness satisfies all {constraints} constraints\n");
                }
                let failure = (failing > 0).then(|| {
                    let message = format!(
                        "{}: {failing} of the {constraints} constraints fail; compute the witness again from this circuit",
                        path.display()
                    );
                    Error::other(ErrorKind::Invalid, message)
                });
                let json = json!({ "valid": failing == 0, "constraints": constraints, "failing": failing, "first": first });
                Ok(Report::new(text, json).failing(failure))
            }
        }
    }
}
