//! Compiles CUDA C++ to the portable code that OpenCL loads, with clang and two of LLVM's tools.

use std::{
    path::{self, Path, PathBuf},
    process::Command,
};

use super::{BuildFolder, ToolInfo, edits};
use crate::{Error, ModuleSource, Result, Target, Version};

/// The release that the prelude is written for. It names built-ins that change between releases.
const RELEASE: u32 = 22;

const PRELUDE: (&str, &str) = ("prelude.h", include_str!("prelude.h"));

const FRONT_END: &str = "-std=c++17 -O3 -nostdinc -nogpuinc -nogpulib -include prelude.h";

/// Raise this when an [`edit`](Step::edit) changes, since it is part of every cache key.
const EDITS: &str = "1";

/// One step of a build. Each reads the file that the one before it wrote.
struct Step {
    program: &'static str,
    arguments: &'static str,
    /// What is done to each line of its output, if that is text.
    edit: Option<fn(&str) -> String>,
}

/// clang accepts CUDA C++ for SPIR-V only as HIP, in which every pointer is generic. Mesa has no such
/// pointers, so everything but the `__noinline__` functions is inlined, and each pointer's address space is
/// inferred before the optimiser can mix them. That must not vectorise, since `llc` fails on vectors of booleans.
const SPIRV: &[Step] = &[
    Step {
        program: "clang",
        arguments: "-x hip --offload=spirv64 --offload-device-only --no-gpu-bundle-output \
            -Xclang -disable-llvm-passes -emit-llvm -c",
        edit: None,
    },
    Step {
        program: "opt",
        arguments: "-passes=function(sroa),cgscc(inline,function(sroa)) -inline-threshold=1000000 -S",
        edit: Some(edits::keep_parameters_global),
    },
    Step {
        program: "opt",
        arguments: "-passes=function(instcombine<no-verify-fixpoint>,infer-address-spaces,sroa,\
            infer-address-spaces),default<O2>,function(infer-address-spaces,adce) \
            -vectorize-slp=false -vectorize-loops=false -S",
        edit: Some(edits::avoid_optional_features),
    },
    Step { program: "llc", arguments: "-O0 -mtriple=spirv64v1.2 -filetype=obj", edit: None },
];

/// The driver compiles PTX for the oldest supported architecture to any later one. Without the Attributor, a
/// called product takes its operands through local memory, and is 30% slower.
const PTX: &[Step] = &[Step {
    program: "clang",
    arguments: "-x cuda --cuda-device-only --cuda-gpu-arch=sm_75 --cuda-feature=+ptx70 \
        -mllvm -attributor-enable=module -S",
    edit: Some(edits::name_state_spaces),
}];

fn steps(target: Target) -> &'static [Step] {
    if target == Target::Spirv { SPIRV } else { PTX }
}

/// Everything beside the source that decides the output.
pub(super) fn settings(target: Target) -> Vec<&'static str> {
    steps(target).iter().map(|step| step.arguments).chain([FRONT_END, PRELUDE.1, EDITS]).collect()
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
    // A module's name may begin with a dash.
    let mut input = format!("./{}", source.file_name());
    for (number, &Step { program, arguments, edit }) in steps(target).iter().enumerate() {
        let (path, more) = match program {
            "clang" => (clang.into(), FRONT_END),
            _ => (sibling(clang, program), ""),
        };
        let (words, output) =
            (arguments.split(' ').chain(more.split_whitespace()), format!("{number}.out"));
        folder.run(Command::new(path).args(words).args([&input, "-o", &output]), &need())?;
        if let Some(edit) = edit {
            let text = folder.read(&output)?;
            let lines = String::from_utf8_lossy(&text)
                .lines()
                .map(|line| edit(line) + "\n")
                .collect::<String>();
            folder.write(&output, &lines)?;
        }
        input = output;
    }
    folder.read(&input)
}
