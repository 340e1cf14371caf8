//! NVRTC and the cubin cache. `PROOFMILL_NVRTC` names the NVRTC 13 to use.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    thread,
};

use proofmill_driver::{Arch, Compiler, CompilerOptions, Error, ModuleSource, Version};
use tempfile::tempdir;

use crate::common::{
    conformance,
    process::{in_child, is_child, logged},
};

const SM_90: Arch = Arch { major: 9, minor: 0 };

fn compiler(cache_dir: Option<&Path>) -> Compiler {
    let nvrtc = env::var_os("PROOFMILL_NVRTC").map(PathBuf::from);
    let mut options = CompilerOptions::default();
    (options.nvrtc, options.cache_dir) = (nvrtc, cache_dir.map(PathBuf::from));
    Compiler::new(options)
}

fn small() -> ModuleSource {
    let text = "#include \"value.h\"\nextern \"C\" __global__ void set(int* out) { *out = VALUE; }";
    ModuleSource::new("small", text, &["set"]).with_headers(&[("value.h", "#define VALUE 1")])
}

#[test]
fn a_shipped_build_serves_the_later_minor_versions_of_its_architecture() {
    let (shipped, cache) = (tempdir().unwrap(), tempdir().unwrap());
    let built =
        compiler(Some(shipped.path())).cubin(&small(), "sm_86".parse().unwrap(), None).unwrap();
    let mut options = CompilerOptions::default();
    options.nvrtc = env::var_os("PROOFMILL_NVRTC").map(PathBuf::from);
    (options.cache_dir, options.shipped_dir) =
        (Some(cache.path().into()), Some(shipped.path().into()));
    let compiler = Compiler::new(options);
    let is_ready = |arch: &str| {
        compiler.runnable(&small(), arch.parse().unwrap(), None).unwrap().bytes == built.bytes
    };
    assert_eq!(["sm_86", "sm_89", "sm_80", "sm_90"].map(is_ready), [true, true, false, false]);
    assert_eq!((compiler.shipped_modules(), compiler.cache_status().entries), (1, 2));
}

#[test]
fn architectures_parse() {
    for text in ["sm_90", "90", "9.0"] {
        assert_eq!(text.parse(), Ok(SM_90));
    }
    assert_eq!("12.0".parse::<Arch>().unwrap().to_string(), "sm_120");
    assert_eq!("sm_120".parse(), Ok(Arch { major: 12, minor: 0 }));
    assert_eq!("75".parse(), Ok(Arch::MINIMUM));
    for text in ["", "sm_", "sm_70", "7.2", "9", "9.", "9.10", "sm_90a", "hopper", "-90"] {
        assert!(matches!(text.parse::<Arch>(), Err(Error::Invalid(_))), "{text}");
    }
}

#[test]
fn the_conformance_kernels_compile_for_the_oldest_and_newest_gpus() {
    let compiler = compiler(None);
    for arch in ["sm_75", "sm_120"] {
        let cubin = compiler.cubin(&conformance(), arch.parse().unwrap(), None).unwrap();
        assert!(cubin.bytes.starts_with(b"\x7fELF"));
        assert!(!cubin.from_cache && !cubin.stored);
    }
}

#[test]
fn a_second_compiler_reads_what_the_first_stored() {
    let folder = tempdir().unwrap();
    let first = compiler(Some(folder.path()));
    let made = first.cubin(&small(), SM_90, None).unwrap();
    assert!(!made.from_cache && made.stored);
    assert_eq!(made.compiler, first.nvrtc(None).unwrap().version);

    let read = compiler(Some(folder.path())).cubin(&small(), SM_90, Some(made.compiler)).unwrap();
    assert!(read.from_cache && read.stored);
    assert_eq!((&read.bytes, read.compiler), (&made.bytes, made.compiler));

    let status = first.cache_status();
    assert!(status.writable && status.entries == 1 && status.bytes > made.bytes.len() as u64);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "no lock or draft is left");
}

#[test]
fn the_key_covers_text_headers_and_architecture() {
    let folder = tempdir().unwrap();
    let compiler = compiler(Some(folder.path()));
    let mut text = small();
    text.text = text.text.replace("= VALUE", "= -VALUE");
    let header = small().with_headers(&[("value.h", "#define VALUE 2")]);
    for (source, arch) in
        [(small(), SM_90), (text, SM_90), (header, SM_90), (small(), Arch::MINIMUM)]
    {
        assert!(!compiler.cubin(&source, arch, None).unwrap().from_cache);
    }
    assert_eq!(compiler.cache_status().entries, 4);
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let folder = tempdir().unwrap();
    let compiler = compiler(Some(folder.path()));
    let good = compiler.cubin(&small(), SM_90, None).unwrap();
    let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let entry = fs::read(&path).unwrap();
    let flipped = |position: usize| {
        let mut bytes = entry.clone();
        bytes[position] ^= 1;
        bytes
    };
    let last = entry.len() - 1;
    for damaged in [vec![], entry[..last].to_vec(), flipped(100), flipped(last - 35), flipped(last)]
    {
        fs::write(&path, damaged).unwrap();
        assert_eq!(compiler.cubin(&small(), SM_90, None).unwrap(), good);
        assert_eq!(fs::read(&path).unwrap(), entry);
    }
}

#[test]
fn an_entry_too_new_for_the_driver_is_a_miss_that_is_explained() {
    let folder = tempdir().unwrap();
    let compiler = compiler(Some(folder.path()));
    let made = compiler.cubin(&small(), SM_90, None).unwrap().compiler;
    let error = compiler.runnable(&small(), SM_90, Some(Version { major: 11, minor: 8 }));
    let (message, cause) =
        (error.unwrap_err().to_string(), format!("NVRTC {made}, which is too new"));
    assert!(message.contains(&cause) && message.contains("newer than the driver"), "{message}");
}

#[test]
fn threads_that_want_one_module_compile_it_once() {
    let folder = tempdir().unwrap();
    let compiler = compiler(Some(folder.path()));
    let cached = thread::scope(|scope| {
        let compile = || compiler.cubin(&small(), SM_90, None).unwrap().from_cache;
        [(); 4].map(|()| scope.spawn(compile)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(cached.iter().filter(|&&cached| !cached).count(), 1);
}

#[test]
fn an_unwritable_cache_still_compiles_and_warns_once() {
    if !is_child() {
        let file = tempfile::NamedTempFile::new().unwrap();
        return in_child(&[("PROOFMILL_CACHE_DIR", &file.path().join("cache"))]);
    }
    let compiler = Compiler::from_env();
    let log = logged(|| {
        for _ in 0..2 {
            assert!(!compiler.cubin(&small(), SM_90, None).unwrap().stored);
        }
    });
    assert_eq!(log.matches("compiling GPU kernels small for sm_90; this happens once").count(), 2);
    assert_eq!(log.matches("set PROOFMILL_CACHE_DIR").count(), 1, "{log}");
    assert!(!compiler.cache_status().writable);
}

#[test]
fn a_filled_cache_never_loads_nvrtc() {
    if !is_child() {
        let folder = tempdir().unwrap();
        compiler(Some(&folder.path().join("proofmill"))).cubin(&small(), SM_90, None).unwrap();
        return in_child(&[("PROOFMILL_CACHE_DIR", &""), ("XDG_CACHE_HOME", &folder.path())]);
    }
    let log =
        logged(|| assert!(Compiler::from_env().cubin(&small(), SM_90, None).unwrap().from_cache));
    assert_eq!(log, "");
    assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("libnvrtc"));
}

#[test]
fn nvrtc_is_found_where_pip_conda_and_the_loader_keep_it() {
    if is_child() {
        Compiler::from_env().cubin(&small(), SM_90, None).unwrap();
        return;
    }
    let library = compiler(None).nvrtc(None).unwrap().path;
    for (variable, below) in [
        ("LD_LIBRARY_PATH", "."),
        ("CUDA_HOME", "lib64"),
        ("CONDA_PREFIX", "lib"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("HOME", ".local/share/proofmill/nvrtc/nvidia/cu13/lib"),
    ] {
        let root = tempdir().unwrap();
        let folder = root.path().join(below);
        fs::create_dir_all(&folder).unwrap();
        symlink(&library, folder.join("libnvrtc.so.13")).unwrap();
        let root = root.path();
        in_child(&[("PROOFMILL_NVRTC", &""), ("PROOFMILL_CACHE_DIR", &root), (variable, &root)]);
    }
}

#[test]
fn a_rejected_module_shows_the_log_and_is_not_stored() {
    let folder = tempdir().unwrap();
    let compiler = compiler(Some(folder.path()));
    let source = small().with_headers(&[("value.h", "")]);
    let message = compiler.cubin(&source, SM_90, None).unwrap_err().to_string();
    assert!(message.contains("small.module.cu(2)") && message.contains("VALUE"), "{message}");
    assert_eq!(compiler.cache_status().entries, 0);
}

#[test]
fn nvrtc_can_be_named_by_its_file() {
    let found = compiler(None).nvrtc(None).unwrap();
    let mut options = CompilerOptions::default();
    options.nvrtc = Some(found.path.clone());
    assert_eq!(Compiler::new(options).nvrtc(None), Ok(found));
}

#[test]
fn without_a_suitable_nvrtc_the_error_says_where_it_looked() {
    let result = compiler(None).cubin(&small(), Arch { major: 99, minor: 0 }, None);
    let Err(Error::NoCompiler(message)) = result else { panic!("{result:?}") };
    for part in ["sm_990", "PROOFMILL_NVRTC", "toolkit", "conda", "pip's wheel"] {
        assert!(message.contains(part), "no {part} in: {message}");
    }
}

#[test]
fn a_card_that_nvrtc_does_not_know_gets_the_nearest_build() {
    let folder = tempdir().unwrap();
    let compiler = compiler(Some(folder.path()));
    let made = compiler.runnable(&small(), Arch { major: 9, minor: 7 }, None).unwrap();
    let nearest = compiler.cubin(&small(), SM_90, None).unwrap();
    assert!(!made.from_cache && nearest.from_cache && made.bytes == nearest.bytes);
}
