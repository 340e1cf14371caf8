//! Kernel source text, as handed to a compiler.

use sha2::{Digest, Sha256};

/// One CUDA C++ translation unit, with everything that it includes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModuleSource {
    /// Names the module in messages and in the cache, such as `msm-bn254-g1`.
    pub name: String,
    /// The translation unit. No standard header is available to it.
    pub text: String,
    /// The files that `#include "name"` can reach, as (name, text).
    pub headers: Vec<(&'static str, &'static str)>,
    /// The `extern "C" __global__` functions that will be launched.
    pub kernels: Vec<&'static str>,
    /// The kernels whose blocks get dynamic shared memory, and how many bytes of it.
    pub shared_bytes: Vec<(&'static str, u32)>,
}

impl ModuleSource {
    /// A module that includes nothing.
    pub fn new(name: impl Into<String>, text: impl Into<String>, kernels: &[&'static str]) -> Self {
        let (headers, shared_bytes) = Default::default();
        Self {
            name: name.into(),
            text: text.into(),
            headers,
            kernels: kernels.into(),
            shared_bytes,
        }
    }

    /// The same with these files to include.
    pub fn with_headers(self, headers: &[(&'static str, &'static str)]) -> Self {
        Self { headers: headers.into(), ..self }
    }

    /// A file name that changes with the text, the headers and `settings`, which stands for
    /// everything else that decides a compiler's output.
    pub(crate) fn cache_key(&self, settings: &[&str]) -> String {
        let headers = self.headers.iter().flat_map(|&(name, text)| [name, text]);
        let mut hash = Sha256::new().chain_update((settings.len() as u64).to_le_bytes());
        for part in settings.iter().copied().chain([self.text.as_str()]).chain(headers) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        format!("{}-{:.32x}", self.file_stem(), hash.finalize())
    }

    /// A short hash of the text and the headers.
    pub fn digest(&self) -> String {
        self.cache_key(&[]).split_off(self.file_stem().len() + 1)
    }

    /// The name, made safe for a file system.
    pub(crate) fn file_stem(&self) -> String {
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        self.name.chars().take(64).map(safe).collect()
    }

    /// What a compiler's messages call the translation unit.
    pub(crate) fn file_name(&self) -> String {
        format!("{}.module.cu", self.file_stem())
    }

    pub(crate) fn rejected(&self, log: impl Into<String>) -> crate::Error {
        crate::Error::Compile { module: self.name.clone(), log: log.into() }
    }
}
