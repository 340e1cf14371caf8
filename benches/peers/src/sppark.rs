//! sppark's MSM and NTT on the first GPU, over arkworks types.
//!
//! Constructors do all the preparation, so that `run` is what a benchmark should time.

#![allow(unsafe_code)]

mod ffi;
mod limbs;
mod msm;
mod ntt;

pub use msm::{Msm, SpparkGroup};
pub use ntt::{Ntt, SpparkField};
