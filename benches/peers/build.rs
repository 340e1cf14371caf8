//! Compiles each unit in `cuda/` once for each curve, into one static library.
//!
//! The `sppark` crate's own build supplies its list of GPUs and links the static CUDA runtime.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const UNITS: [&str; 2] = ["msm", "ntt"];
const CURVES: [&str; 2] = ["bn254", "bls12_381"];

fn main() {
    println!("cargo::rerun-if-changed=cuda");
    // Linting links nothing, and must work where there is no CUDA toolkit.
    if setting("CLIPPY_ARGS").is_some() {
        return;
    }
    if let Err(message) = build_library() {
        println!("cargo::error={message}");
    }
}

fn build_library() -> Result<(), String> {
    if env::var("DEP_SPPARK_TARGET").as_deref() != Ok("cuda") {
        return Err("sppark needs the CUDA compiler: set NVCC to the path of nvcc".into());
    }
    let out_dir = PathBuf::from(from_cargo("OUT_DIR")?);
    let mut archive = Command::new("ar");
    archive.arg("crs").arg(out_dir.join("libharness.a"));
    for unit in UNITS {
        for curve in CURVES {
            let export = format!("sppark_{unit}_{curve}");
            let object = out_dir.join(&export).with_extension("o");
            compile(unit, curve, &export, &object)?;
            isolate(&object, &export)?;
            archive.arg(object);
        }
    }
    run(&mut archive)?;
    println!("cargo::rustc-link-search=native={}", out_dir.display());
    println!("cargo::rustc-link-lib=static=harness");
    Ok(())
}

/// Uses the flags of sppark's build helper in a release build, for one architecture.
fn compile(unit: &str, curve: &str, export: &str, object: &Path) -> Result<(), String> {
    let arch = setting("PEERS_CUDA_ARCH").unwrap_or_else(|| "sm_90".into());
    let number = arch
        .strip_prefix("sm_")
        .ok_or_else(|| format!("PEERS_CUDA_ARCH is `{arch}`, but must look like `sm_90`"))?;
    let mut nvcc = Command::new(setting("NVCC").unwrap_or_else(|| "nvcc".into()));
    nvcc.args(["-O3", "-std=c++17", "-DTAKE_RESPONSIBILITY_FOR_ERROR_MESSAGE"])
        .arg(format!("--generate-code=arch=compute_{number},code={arch}"))
        .arg("-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections")
        .arg("-Xcompiler=-Wno-unused-function,-Wno-subobject-linkage")
        // objcopy cannot make a "unique" symbol local, and statics in inline functions are such.
        .arg("-Xcompiler=-fno-gnu-unique")
        .arg(format!("-DFEATURE_{}", curve.to_uppercase()))
        .arg(format!("-DEXPORT={export}"))
        .args(["-I", &from_cargo("DEP_SPPARK_ROOT")?, "-I", &from_cargo("DEP_BLST_C_SRC")?])
        .args(["-c", &format!("cuda/{unit}.cu"), "-o"])
        .arg(object);
    if from_cargo("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        // blst's headers must name the routines that its `force-adx` feature builds.
        nvcc.arg("-D__ADX__");
    }
    run(&mut nvcc)
}

/// Makes every definition in `object` local, except `export`.
///
/// sppark gives its kernels and twiddle tables the same names on every curve, so the linker would
/// keep one curve's copy for both. It merges section groups by name even when their symbols are
/// local, so those are dissolved first.
fn isolate(object: &Path, export: &str) -> Result<(), String> {
    let ungrouped = object.with_extension("ungrouped.o");
    run(Command::new("ld")
        .args(["--relocatable", "--force-group-allocation", "-o"])
        .args([&ungrouped, object]))?;
    run(Command::new("objcopy").args(["--keep-global-symbol", export]).args([&ungrouped, object]))
}

fn run(command: &mut Command) -> Result<(), String> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?} failed with {status}")),
        Err(error) => Err(format!("cannot run {}: {error}", command.get_program().display())),
    }
}

/// Reads an optional variable, and has cargo run this script again when it changes.
fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn from_cargo(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| format!("{name}: {error}"))
}
