//! Kernel source text, as handed to a compiler.

/// One CUDA C++ translation unit, with everything that it includes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModuleSource {
    /// Names the module in messages and in the cache, such as `msm-bn254-g1`.
    pub name: String,
    /// The translation unit. No standard header is available to it.
    pub text: String,
    /// The files that `#include "name"` can reach, as (name, text).
    pub headers: Vec<(&'static str, &'static str)>,
    /// The `extern "C" __global__` functions that will be launched.
    pub kernels: Vec<&'static str>,
}
