//! Finds a copy of NVRTC that suits the driver and the GPU.

use std::{
    fmt::Write,
    fs,
    path::{self, Path, PathBuf},
};

use proofmill_host::folders::{env_folder, env_path};

use super::{driver_accepts, nvrtc::Nvrtc};
use crate::{Arch, Error, Result, Version};

/// A release of each supported major version, best first, and pip's name for it.
const RELEASES: [(Version, &str); 2] = [
    (Version { major: 13, minor: 0 }, "nvidia-cuda-nvrtc==13.0.88"),
    (Version { major: 12, minor: 9 }, "nvidia-cuda-nvrtc-cu12"),
];

/// Where, under the home folder, the suggested command installs NVRTC.
const OWN_FOLDER: &str = ".local/share/proofmill/nvrtc";

/// Where the library lies beneath a toolkit, a conda prefix, or a folder of Python packages.
const LIBRARY_FOLDERS: [&str; 5] = ["", "lib64", "lib", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// What a copy of NVRTC must support.
#[derive(Clone, Copy)]
pub(super) struct Requirements {
    pub driver: Option<Version>,
    pub arch: Option<Arch>,
}

impl Requirements {
    /// Fails with the reason if `nvrtc` is unsuitable.
    pub fn check(&self, nvrtc: &Nvrtc) -> std::result::Result<(), String> {
        let version = nvrtc.info.version;
        if !RELEASES.iter().any(|(release, _)| release.major == version.major) {
            return Err(format!("version {version} is not supported"));
        }
        if !driver_accepts(self.driver, version.major) {
            return Err(format!("version {version} is newer than the driver"));
        }
        match self.arch {
            Some(arch) if nvrtc.nearest(arch).is_none() => {
                let known: Vec<_> = nvrtc.archs.iter().map(Arch::to_string).collect();
                Err(format!("version {version} has no {arch}, only {}", known.join(", ")))
            }
            _ => Ok(()),
        }
    }
}

/// Loads the first suitable NVRTC, trying `preferred` before the usual places.
pub(super) fn find(preferred: Option<&Path>, requirements: Requirements) -> Result<Nvrtc> {
    // Loading a bare file name would search the loader's path instead.
    let preferred = preferred.map(|path| path::absolute(path).unwrap_or_else(|_| path.into()));
    let places = [
        (
            match &preferred {
                Some(path) => format!("PROOFMILL_NVRTC ({})", path.display()),
                None => "PROOFMILL_NVRTC (not set)".into(),
            },
            match &preferred {
                Some(file) if file.is_file() => vec![file.clone()],
                folder => libraries_under(folder.clone()),
            },
        ),
        ("the loader's path".into(), library_names().map(PathBuf::from).collect()),
        (
            "a CUDA toolkit (CUDA_HOME, CUDA_PATH, /usr/local/cuda*, /opt/cuda)".into(),
            libraries_under(toolkits()),
        ),
        ("conda (CONDA_PREFIX)".into(), libraries_under(env_folder("CONDA_PREFIX"))),
        (
            format!("pip's wheel (~/{OWN_FOLDER}, VIRTUAL_ENV, PYTHONPATH, site-packages)"),
            libraries_under(python_packages()),
        ),
    ];

    let (mut report, mut installed) = (String::new(), Vec::new());
    for (position, (place, candidates)) in places.into_iter().enumerate() {
        let _ = write!(report, "\n  {place}");
        for candidate in candidates {
            match Nvrtc::load(&candidate)
                .inspect(|nvrtc| installed.push(nvrtc.info.version))
                .and_then(|nvrtc| requirements.check(&nvrtc).map(|()| nvrtc))
            {
                Ok(nvrtc) => {
                    if position > 0 && preferred.is_some() {
                        let path = nvrtc.info.path.display();
                        tracing::warn!("PROOFMILL_NVRTC has no suitable NVRTC; using {path}");
                    }
                    return Ok(nvrtc);
                }
                // Don't report that a bare name isn't on the loader's path.
                Err(why) if why.starts_with("libnvrtc.so") => {}
                Err(why) => drop(write!(report, "\n    {}: {why}", candidate.display())),
            }
        }
    }

    let remedy = remedy(requirements.driver, &installed);
    let arch = requirements.arch.map(|arch| format!(" for {arch}")).unwrap_or_default();
    let driver = requirements.driver.map(|version| format!(" with a CUDA {version} driver"));
    Err(Error::NoCompiler(format!(
        "no NVRTC was found that can compile the GPU kernels{arch}{}. Looked in:{report}\n{remedy}",
        driver.unwrap_or_default()
    )))
}

/// What to do when none of the `installed` versions suits.
fn remedy(driver: Option<Version>, installed: &[Version]) -> String {
    let Some(&(best, package)) =
        RELEASES.iter().find(|(release, _)| driver_accepts(driver, release.major))
    else {
        return "Update the NVIDIA driver to release 525 or later".into();
    };
    match installed.iter().filter(|version| version.major == best.major).max() {
        Some(found) if *found >= best => format!(
            "This GPU is newer than NVRTC {found}. Set PROOFMILL_NVRTC to a later release, which may \
             need a newer driver, or use the CPU"
        ),
        _ => format!(
            "Install NVRTC {best} with: pip install --upgrade --target ~/{OWN_FOLDER} {package}"
        ),
    }
}

fn library_names() -> impl Iterator<Item = String> {
    RELEASES.iter().map(|(release, _)| format!("libnvrtc.so.{}", release.major))
}

/// The copies of NVRTC beneath some folders, in order, each once.
fn libraries_under(roots: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for root in roots {
        for name in library_names() {
            for folder in LIBRARY_FOLDERS {
                match root.join(folder).join(&name).canonicalize() {
                    Ok(file) if !found.contains(&file) => found.push(file),
                    _ => {}
                }
            }
        }
    }
    found
}

fn toolkits() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env_folder);
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    named.chain(usual).chain(children(Path::new("/usr/local"), "cuda-")).collect()
}

/// The folders that pip installs into.
fn python_packages() -> Vec<PathBuf> {
    let home = env_folder("HOME");
    let prefixes = (["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env_folder))
        .chain(home.iter().map(|home| home.join(".local")))
        .chain(["/usr/local", "/usr", "/opt/conda"].map(PathBuf::from));
    let sites = prefixes
        .flat_map(|prefix| ["lib", "lib64"].map(|lib| children(&prefix.join(lib), "python3")))
        .flatten()
        .flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    let python_path = env_path("PYTHONPATH").unwrap_or_default();
    let listed = std::env::split_paths(&python_path).filter(|path| path.is_absolute());
    home.iter().map(|home| home.join(OWN_FOLDER)).chain(listed).chain(sites).collect()
}

/// The entries of `folder` whose names start with `prefix`, last name first.
fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = (fs::read_dir(folder).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_is_never_to_install_what_is_installed() {
        let advice = |driver, installed: &[(u32, u32)]| {
            let versions = installed.iter().map(|&(major, minor)| Version { major, minor });
            remedy(Some(Version { major: driver, minor: 4 }), &Vec::from_iter(versions))
        };
        assert!(advice(13, &[]).ends_with("nvidia-cuda-nvrtc==13.0.88"));
        assert!(advice(13, &[(12, 9)]).ends_with("nvidia-cuda-nvrtc==13.0.88"));
        assert!(advice(12, &[(13, 0), (12, 4)]).ends_with("nvidia-cuda-nvrtc-cu12"));
        assert!(advice(12, &[(13, 0), (12, 9)]).starts_with("This GPU is newer than NVRTC 12.9"));
        assert!(advice(13, &[(13, 1)]).starts_with("This GPU is newer than NVRTC 13.1"));
        assert!(advice(11, &[(12, 9)]).starts_with("Update the NVIDIA driver"));
    }
}
