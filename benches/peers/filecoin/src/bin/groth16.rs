//! Times Groth16 in proofmill and in bellperson, on one circuit with one file of parameters.
//!
//! The arguments are proofmill's path, and a folder in tmpfs.

#[path = "../../../../../crates/proofmill-bench/src/pairs.rs"]
mod pairs;

use std::{
    fs::{self, File},
    io::BufReader,
    sync::Mutex,
    time::Instant,
};

use bellperson::groth16;
use blstrs::Bls12;
use filecoin_peers::{Proofmill, Result, median};
use pairs::Pairs;
use rand::{SeedableRng, rngs::StdRng};

const RUNS: usize = 3;

/// Notes when bellperson says that its synthesis is over.
struct Watcher(Mutex<Option<Instant>>);

static WATCHER: Watcher = Watcher(Mutex::new(None));

impl log::Log for Watcher {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let line = record.args().to_string();
        if line == "starting proof timer" {
            *self.0.lock().unwrap() = Some(Instant::now());
        } else if record.level() <= log::Level::Warn {
            // That is how it says that it has fallen back to the CPU.
            eprintln!("bellperson: {line}");
        }
    }

    fn flush(&self) {}
}

/// The median times without and with synthesis, after one proof that isn't timed. The parameters are
/// already decoded in memory, which is its fastest way, and verification isn't timed.
fn bellperson(proofmill: &Proofmill, circuit: Pairs) -> Result<[f64; 2]> {
    let path = proofmill.folder.join("circuit.params");
    let file = || File::open(&path).map(BufReader::new);
    let key = groth16::prepare_verifying_key(&groth16::VerifyingKey::<Bls12>::read(file()?)?);
    #[cfg(feature = "supraseal")]
    let parameters = groth16::SuprasealParameters::<Bls12>::new(path.clone())?;
    #[cfg(not(feature = "supraseal"))]
    let parameters = groth16::Parameters::<Bls12>::read(file()?, false)?;

    let (rng, mut times) = (&mut StdRng::seed_from_u64(1), [Vec::new(), Vec::new()]);
    for _ in 0..=RUNS {
        let started = Instant::now();
        let proof = groth16::create_random_proof(circuit, &parameters, rng)?;
        times[0].push(WATCHER.0.lock()?.take().ok_or("its log has changed")?.elapsed());
        times[1].push(started.elapsed());
        if !groth16::verify_proof(&key, &proof, &[Pairs::INPUT.into()])? {
            return Err("bellperson's proof is invalid".into());
        }
    }
    fs::remove_file(path)?;
    Ok(times.map(|mut times| median(times.split_off(1))))
}

fn main() -> Result<()> {
    let proofmill = Proofmill::from_arguments()?;
    let peer = match (cfg!(feature = "cuda"), cfg!(feature = "supraseal"), cfg!(feature = "opencl"))
    {
        (true, false, false) => "cuda",
        (false, true, false) => "cuda-supraseal",
        (false, false, true) => "opencl",
        _ => return Err("build this with one of the features cuda, supraseal and opencl".into()),
    };
    log::set_logger(&WATCHER).map_err(|error| error.to_string())?;
    log::set_max_level(log::LevelFilter::Info);
    println!(
        "milliseconds, without and with synthesis: proofmill | with recorded matrices | bellperson {peer}"
    );
    for (log_n, dense) in [(22, "--dense"), (22, ""), (19, "--dense"), (19, "")] {
        let ours = |options| -> Result<String> {
            let report =
                proofmill.json(&format!("bench bellperson --log-n {log_n} {dense} {options}"))?;
            let result = &report["results"][0];
            let times =
                result["median_ms"].as_f64().zip(result["phases_ms"]["synthesis, before"].as_f64());
            let (proof, synthesis) = times.ok_or("proofmill's report has no times")?;
            Ok(format!("{proof:8.1} {:8.1}", proof + synthesis))
        };
        let (plain, recorded) = (ours("--write .")?, ours("--record")?);
        let circuit = Pairs::new(log_n, !dense.is_empty()).expect("it is large enough");
        let [proof, whole] = bellperson(&proofmill, circuit)?;
        println!("2^{log_n} {dense:7} {plain} | {recorded} | {proof:8.1} {whole:8.1}");
    }
    Ok(())
}
