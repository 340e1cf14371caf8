//! Times Filecoin's proofs on the stand-in, with development keys.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bellpepper_core::Circuit;
use blstrs::{Bls12, Scalar};
use clap::Parser;
use filecoin_bench::{FromBlank, Trial, Work, summary};
use proofmill::{Engine, Job, Options, Priority, bellperson::CompactParameters, host};
use stand_in::{
    groth16::{Parameters, generate_random_parameters},
    stand_in::{Prover, run},
};

/// Times Filecoin's proofs on proofmill. FIL_PROOFS_PARAMETER_CACHE must name a scratch folder, which gets the
/// development keys. Those of PoRep and WindowPoSt at 32 GiB stay in memory. With RUST_LOG=info, Filecoin's
/// code says when each of its steps starts and ends.
#[derive(Parser)]
struct Arguments {
    /// porep, window or winning, and then -512MiB or -32GiB
    work: Work,
    /// How many warm proofs are timed
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// For a key in memory, then time WinningPoSts beside it, with both in this much GPU memory
    #[arg(long, value_parser = host::parse_size)]
    beside_in: Option<usize>,
    /// For a key in memory, then time a first proof that records its matrices here, and one that reads them
    #[arg(long)]
    cold: Option<PathBuf>,
    /// For a key in memory, then save the trace of the GPU's commands in one more proof
    #[arg(long)]
    trace: Option<PathBuf>,
}

struct InMemory(CompactParameters, Vec<u8>);

impl FromBlank for InMemory {
    fn from_blank(circuit: impl Circuit<Scalar>) -> Result<Self> {
        let started = Instant::now();
        let job = Job::default()
            .on_progress(move |progress| println!("{:.1?}: {}", started.elapsed(), progress.stage));
        let (key, vk) = CompactParameters::dev(&Prover::get()?.engine().for_job(job), circuit)?;
        println!("{:.1?}: the key is made", started.elapsed());
        Ok(Self(key, vk))
    }
}

struct ForFile(Parameters<Bls12>);

impl FromBlank for ForFile {
    fn from_blank(circuit: impl Circuit<Scalar>) -> Result<Self> {
        Ok(Self(generate_random_parameters(circuit, &mut rand::thread_rng())?))
    }
}

/// Writes a file whole or not at all, and never over another, which might be a real key.
fn create(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("a key has a folder")?)?;
    write(&mut file)?;
    file.persist_noclobber(path)
        .with_context(|| format!("{} exists; give an empty folder", path.display()))?;
    Ok(())
}

/// Makes the key, and returns the path that it goes by. A key in memory has only its verifying key there.
fn set_up(work: Work) -> Result<PathBuf> {
    let [params, vk] = work.files()?;
    if work.is_large() {
        ensure!(!params.exists(), "{} exists; give an empty folder", params.display());
        let InMemory(key, bytes) = work.blank()?;
        [&params, &vk]
            .into_iter()
            .try_for_each(|path| create(path, |out| out.write_all(&bytes)))?;
        // The stand-in ranks a key by its file's size, which a hole gives it.
        fs::File::options().write(true).open(&params)?.set_len(2 << 30)?;
        Prover::get()?.provide(&params, |_| Ok(key))?;
    } else if !params.exists() {
        let ForFile(key) = work.blank()?;
        create(&vk, |out| key.vk.write(out))?;
        create(&params, |out| key.write(out))?;
    }
    Ok(params)
}

/// Gives the key in a file another engine, or with a cache makes it forget its matrices.
fn reload(path: &Path, engine: &Engine, cache: Option<&Path>) -> Result<()> {
    Ok(Prover::get()?.provide(path, |key| key.expect("it has proved").reloaded(engine, cache))?)
}

fn once(title: &str, trial: &Trial) -> Result<()> {
    let (time, report) = run(Job::default(), trial);
    println!(
        "{title}: {:.3?}, of which {:.3?} synthesis and {:.3?} proving",
        time??, report.synthesis, report.proving
    );
    Ok(())
}

fn warm(title: &str, trial: &Trial, runs: u32) -> Result<()> {
    println!("{title}: {}", summary((0..runs).map(|_| trial()).collect::<Result<_>>()?));
    Ok(())
}

/// Asks for WinningPoSts at uneven intervals while the large proofs run.
fn beside(title: &str, large: &Trial, winning: &Trial, runs: u32) -> Result<()> {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let asker = scope.spawn(|| {
            let pauses = [300, 700, 400, 900].map(Duration::from_millis).into_iter().cycle();
            let moments = pauses.map(thread::sleep).take_while(|()| !is_done.load(Relaxed));
            moments.map(|()| winning()).collect::<Result<Vec<_>>>()
        });
        let outcome = warm(&format!("interrupted, {title}"), large, runs);
        is_done.store(true, Relaxed);
        let times = asker.join().expect("the stand-in catches panics")?;
        outcome?;
        println!("WinningPoSts meanwhile: {times:.0?}\n{}", summary(times.clone()));
        Ok(())
    })
}

/// The same work as a job, as the daemon runs it. Filecoin's own checks then have threads to themselves too.
fn as_job(trial: Trial, priority: Priority) -> Trial {
    let mut job = Job::default();
    job.priority = priority;
    Box::new(move || run(job.clone(), &trial).0?)
}

fn main() -> Result<()> {
    let Arguments { work, runs, beside_in, cold, trace } = Arguments::parse();
    ensure!(
        env::var_os("FIL_PROOFS_PARAMETER_CACHE").is_some(),
        "set FIL_PROOFS_PARAMETER_CACHE to a scratch folder"
    );
    env_logger::builder().format_timestamp_millis().init();
    let (trial, path) = (work.trial()?, set_up(work)?);
    once("the first proof", &trial)?;
    warm("warm", &trial, runs)?;
    if !work.is_large() {
        return once("one more", &trial);
    }
    let engine = |change: &dyn Fn(&mut Options)| {
        let mut options = Options::from_env()?;
        change(&mut options);
        anyhow::Ok(Engine::new(options))
    };
    if let Some(file) = trace {
        let traced = engine(&|options| options.trace = true)?;
        reload(&path, &traced, None)?;
        once("uploading again", &trial)?;
        traced.trace();
        once("traced", &trial)?;
        fs::write(file, traced.trace())?;
    }
    if let Some(budget) = beside_in {
        let (small, limited) = (
            "winning-32GiB".parse::<Work>()?,
            engine(&|options| options.gpu_memory = Some(budget))?,
        );
        reload(&path, &limited, None)?;
        let (winning, its_path) = (small.trial()?, set_up(small)?);
        winning()?;
        reload(&its_path, &limited, None)?;
        winning()?;
        once("the first within the budget", &trial)?;
        beside("as in filecoin-ffi", &trial, &winning, runs)?;
        let rank = if matches!(work, Work::PoRep(_)) { Priority::Normal } else { Priority::Urgent };
        beside(
            "as in the daemon",
            &as_job(work.trial()?, rank),
            &as_job(winning, Priority::Critical),
            runs,
        )?;
    }
    if let Some(cache) = cold {
        for title in ["recording and caching the matrices", "with cached matrices"] {
            let started = Instant::now();
            reload(&path, Prover::get()?.engine(), Some(&cache))?;
            println!("reloading: {:.1?}", started.elapsed());
            once(title, &trial)?;
        }
    }
    let status = fs::read_to_string("/proc/self/status")?;
    status
        .lines()
        .filter(|line| line.starts_with("VmHWM"))
        .for_each(|line| println!("peak host memory: {line}"));
    work.files()?.iter().try_for_each(fs::remove_file).map_err(Into::into)
}
