//! `doctor`.

use std::{fmt::Display, sync::Arc, time::Instant};

use proofmill::{CurveId, DeviceChoice, Engine, GpuCount, Options, Result};
use proofmill_bench::{Circuit, Shape, prove_cleanly};
use proofmill_driver::{Compiler, Cuda, Driver, Error as DriverError, OpenCl, ToolInfo};
use serde_json::json;

use super::{
    Context,
    devices::{describe, left_out, other_opencl_devices},
};
use crate::{report::Report, size};

/// Large enough for transforms of two passes, and small enough for a blink of the CPU's time.
const LOG_ROWS: u32 = 11;

const INSTALL_DRIVER: &str = "to prove on an NVIDIA GPU, install its driver, 525 or later \
    (on Ubuntu: `sudo ubuntu-drivers install`), or start the container with `--gpus all`";

struct Finding {
    subject: String,
    ok: bool,
    /// What was found, or what is missing and how to mend it.
    detail: String,
}

fn finding(
    subject: impl Into<String>,
    outcome: std::result::Result<String, impl Display>,
) -> Finding {
    Finding {
        subject: subject.into(),
        ok: outcome.is_ok(),
        detail: outcome.unwrap_or_else(|error| error.to_string()),
    }
}

/// A compiler isn't needed beside ready-made kernels.
fn tool(name: &str, compiler: &Compiler, found: proofmill_driver::Result<ToolInfo>) -> Finding {
    let outcome = match found {
        Ok(tool) => Ok(format!("{} at {}", tool.version, tool.path.display())),
        Err(_) if compiler.shipped_modules() > 0 => {
            Ok("there is none, and the ready-made kernels need none".into())
        }
        Err(error) => Err(error),
    };
    finding(name, outcome)
}

fn cuda_software(compiler: &Arc<Compiler>) -> [Finding; 2] {
    let driver = Cuda::new(compiler.clone()).map(|cuda| cuda.version());
    let nvrtc = tool("NVRTC", compiler, compiler.nvrtc(driver.as_ref().ok().copied()));
    let driver = driver.map_err(|error| match error {
        DriverError::NoGpu(_) if !Cuda::is_installed() => format!("{error}; {INSTALL_DRIVER}"),
        _ => error.to_string(),
    });
    [finding("driver", driver.map(|version| format!("CUDA {version}"))), nvrtc]
}

fn opencl_software(compiler: &Arc<Compiler>) -> [Finding; 2] {
    let driver = OpenCl::new(compiler.clone()).map(|opencl| opencl.versions()[0].clone());
    [finding("driver", driver), tool("clang", compiler, compiler.clang())]
}

fn software(is_opencl: bool) -> Vec<Finding> {
    let compiler = Arc::new(Compiler::from_env());
    let shipped = compiler.shipped_modules();
    let status = compiler.cache_status();
    let mend = "so kernels are compiled in every run; mend it with `export PROOFMILL_CACHE_DIR=/a/writable/folder`";
    let cache = match status.folder {
        Some(folder) if status.writable || status.entries > 0 => {
            let access = if status.writable { "" } else { ", read-only" };
            Ok(format!(
                "{}: {} modules, {}{access}",
                folder.display(),
                status.entries,
                size::show(status.bytes)
            ))
        }
        Some(folder) => Err(format!("{} can't be written, {mend}", folder.display())),
        None => Err(format!("there is no home folder, {mend}")),
    };
    let mut findings =
        Vec::from(if is_opencl { opencl_software(&compiler) } else { cuda_software(&compiler) });
    findings.push(finding("cache", cache));
    if shipped > 0 {
        findings.push(finding("kernels", Ok::<_, String>(format!("{shipped} ready-made modules"))));
    }
    findings
}

/// Proves a small circuit on exactly this device.
fn small_proof(options: Options) -> Result<String> {
    let circuit = Circuit::new(
        &Engine::new(DeviceChoice::Cpu),
        proofmill::Protocol::Groth16,
        CurveId::Bn254,
        LOG_ROWS,
        Shape::Dense,
    )?;
    let key = circuit.key.prepare(&Engine::new(options))?;
    let started = Instant::now();
    prove_cleanly(&key, &circuit.witness)?;
    Ok(format!("a proof of 2^{LOG_ROWS} rows verified in {:.0?}", started.elapsed()))
}

/// Fails if a device that would be used can't prove. A machine with no GPU is healthy, unless
/// `--device` asks for one.
pub fn run(context @ Context { engine, options, .. }: &Context<'_>) -> Result<Report> {
    let (gpus, mut failure) = match engine.gpus() {
        _ if options.device == DeviceChoice::Cpu => (Vec::new(), None),
        Ok(gpus) => (gpus, None),
        Err(error) if error.is_no_gpu() && options.device == DeviceChoice::Auto => {
            (Vec::new(), None)
        }
        Err(error) => (Vec::new(), Some(error)),
    };
    let is_opencl = matches!(options.device, DeviceChoice::OpenCl(_))
        || gpus.iter().any(|(_, gpu)| gpu.target.cuda().is_none());
    let mut findings = software(is_opencl);
    for (id, reason) in left_out(context, &other_opencl_devices(context, &gpus)) {
        findings.push(finding(id, Err(format!("left out: {reason}"))));
    }
    let cpu = Engine::cpu();
    let described = gpus
        .iter()
        .map(|(device, gpu)| (device, describe(gpu)))
        .chain([(&cpu, cpu.name().to_owned())]);
    let mut first_working = None;
    for (device, description) in described {
        let mut options = options.clone();
        (options.device, options.gpus) = (device.id().parse()?, GpuCount::All);
        let outcome = small_proof(options);
        first_working = first_working.or(outcome.is_ok().then_some(device));
        failure = failure.or(outcome.clone().err());
        let detail = |text: &dyn Display| format!("{description}: {text}");
        findings.push(finding(
            device.id(),
            outcome.map(|text| detail(&text)).map_err(|error| detail(&error)),
        ));
    }

    let line = |f: &Finding| {
        format!("{:<11} {:<3} {}\n", f.subject, if f.ok { "ok" } else { "no" }, f.detail)
    };
    let checks: Vec<_> = findings
        .iter()
        .map(|f| json!({ "subject": f.subject, "ok": f.ok, "detail": f.detail }))
        .collect();
    let report = Report::new(
        findings.iter().map(line).collect::<String>(),
        json!({ "ok": failure.is_none(), "checks": checks }),
    );
    Ok(report.on(first_working.unwrap_or(&cpu)).failing(failure))
}
