//! Compiles CUDA C++ to the portable code that OpenCL loads, with clang and two of LLVM's tools.

use std::{
    path::{self, Path, PathBuf},
    process::Command,
};

use super::{BuildFolder, ToolInfo};
use crate::{Error, ModuleSource, Result, Target, Version};

/// The release that the prelude is written for. It names built-ins that change between releases.
const RELEASE: u32 = 22;

const PRELUDE: (&str, &str) = ("prelude.h", include_str!("prelude.h"));
const OUTPUT: &str = "module.out";

const FRONT_END: &str = "-std=c++17 -O3 -nostdinc -nogpuinc -nogpulib -include prelude.h";

/// One step of a build: a program of LLVM's, and its arguments.
type Step = (&'static str, &'static str);

/// clang accepts CUDA C++ for SPIR-V only as HIP, and then leaves optimisation to `opt`. That must not
/// vectorise, since `llc` fails on vectors of booleans. Runtimes optimise the result again.
const SPIRV: &[Step] = &[
    (
        "clang",
        "-x hip --offload=spirv64 --offload-device-only --no-gpu-bundle-output -emit-llvm -c -o 1.bc",
    ),
    (
        "opt",
        "-passes=default<O2>,function(infer-address-spaces) -vectorize-slp=false -vectorize-loops=false 1.bc -o 2.bc",
    ),
    ("llc", "-O0 -mtriple=spirv64v1.2 -filetype=obj 2.bc -o module.out"),
];

/// The driver compiles PTX for the oldest supported architecture to any later one.
const PTX: &[Step] = &[(
    "clang",
    "-x cuda --cuda-device-only --cuda-gpu-arch=sm_75 --cuda-feature=+ptx70 -S -o module.out",
)];

fn steps(target: Target) -> &'static [Step] {
    if target == Target::Spirv { SPIRV } else { PTX }
}

/// Everything beside the source that decides the output.
pub(super) fn settings(target: Target) -> Vec<&'static str> {
    steps(target).iter().map(|step| step.1).chain([FRONT_END, PRELUDE.1]).collect()
}

fn need() -> String {
    format!(
        "OpenCL's kernels need clang and LLVM {RELEASE}: install Debian's clang-{RELEASE} and llvm-{RELEASE}, \
         or conda-forge's clang-{RELEASE} and llvm-tools-{RELEASE}, and name that clang in PROOFMILL_CLANG if it \
         isn't on the path; or use a package, whose kernels are ready-made"
    )
}

/// The program that the user named, or else the first on the path that has the right release.
pub(super) fn find(named: Option<&Path>) -> Result<ToolInfo> {
    let candidates = match named {
        // Builds run in another folder.
        Some(path) => vec![path::absolute(path).unwrap_or_else(|_| path.into())],
        None => vec![format!("clang-{RELEASE}").into(), "clang".into()],
    };
    let mut report = Vec::new();
    for path in candidates {
        match version_of(&path) {
            Ok(version) if version.major == RELEASE => return Ok(ToolInfo { path, version }),
            Ok(version) => report.push(format!("`{}` is release {version}", path.display())),
            Err(why) => report.push(format!("`{}` can't be run ({why})", path.display())),
        }
    }
    Err(Error::NoCompiler(format!("{}. {}", report.join(", and "), need())))
}

fn version_of(clang: &Path) -> std::result::Result<Version, String> {
    let output =
        Command::new(clang).arg("-dumpversion").output().map_err(|error| error.to_string())?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers = text.trim().split('.').map(|number| number.parse().ok());
    let (major, minor) =
        numbers.next().flatten().zip(numbers.next().flatten()).ok_or("it gives no version")?;
    Ok(Version { major, minor })
}

/// LLVM's programs lie side by side, and have the same suffix, as in `clang-22` and `opt-22`.
fn sibling(clang: &Path, program: &str) -> PathBuf {
    let name = clang.file_name().unwrap_or_default().to_string_lossy();
    let suffix = name.rfind('-').map_or("", |dash| &name[dash..]);
    clang.with_file_name(format!("{program}{suffix}"))
}

pub(super) fn compile(clang: &Path, source: &ModuleSource, target: Target) -> Result<Vec<u8>> {
    let folder = BuildFolder::new(source, &[PRELUDE])?;
    for &(program, arguments) in steps(target) {
        let mut command =
            Command::new(if program == "clang" { clang.into() } else { sibling(clang, program) });
        command.args(arguments.split(' '));
        if program == "clang" {
            command.args(FRONT_END.split(' ')).arg(Path::new(".").join(source.file_name()));
        }
        folder.run(&mut command, &need())?;
    }
    let output = folder.read(OUTPUT)?;
    if target == Target::Spirv {
        return Ok(output);
    }
    // NVIDIA's OpenCL takes a parameter for a pointer only if it names its state space.
    Ok(String::from_utf8_lossy(&output).replace(" .ptr .align ", " .ptr .global .align ").into())
}
