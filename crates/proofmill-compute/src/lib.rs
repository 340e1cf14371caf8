//! The heavy arithmetic of proving, behind one trait. It knows no proof system.
//!
//! A protocol is written once against [`Backend`], and runs on [`Cpu`] or [`Gpu`]. Fields and
//! groups are named by their arkworks types, from whose constants the kernels are generated.

mod algebra;
mod backend;
mod cpu;
mod domain;
mod error;
mod gpu;
mod handles;
mod host;
mod matrix;
mod msm;
mod needs;

pub use algebra::{Group, Packed, Scalar};
pub use backend::{Backend, Pending, Pointwise, Scalars};
pub use cpu::Cpu;
pub use domain::{Direction, Domain, Order};
pub use error::{Error, Result};
pub use gpu::{Gpu, Program, Tuning};
pub use handles::{Bases, Buckets, Digits, Matrix, Sorted, Transform, Vector};
pub use matrix::SparseMatrix;
pub use msm::{Arrival, BaseList, MsmPlan};
pub use needs::Needs;
pub use proofmill_runtime::Secrecy;
