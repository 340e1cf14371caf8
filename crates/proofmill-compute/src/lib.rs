//! The heavy arithmetic of proving, behind one trait. It knows no proof system.
//!
//! A protocol is written once against [`Backend`] and its [`Toolkit`], and runs on [`Cpu`] or [`Gpu`]. Fields and
//! groups are named by their arkworks types, from whose constants the kernels are generated.
//!
//! Only what `proofmill::toolkit` exports of this is a stable API.

mod algebra;
mod backend;
mod chain_shape;
mod checksum;
mod cost;
mod cpu;
mod domain;
mod error;
mod formula;
mod gpu;
mod handles;
mod host;
pub mod limbs;
mod matrix;
mod msm;
mod needs;
mod operands;
mod point_product;
mod points;
mod rows;
mod split;
mod toolkit;
pub mod tree;
mod windows;

pub use algebra::{Group, Packed, Scalar};
pub use backend::{Backend, Pending};
pub use chain_shape::Block;
pub use cpu::{Cpu, cpu_with_instructions};
pub use domain::{Direction, Domain, Order};
pub use error::{Error, Result};
pub use formula::{Formula, Term, Terms};
pub use gpu::{Accumulator, Gpu, Program, Tuning, kernel_digest, kernel_sources};
pub use handles::{Bases, Buckets, Digits, Matrix, Sorted, Transform, Vector};
pub use matrix::SparseMatrix;
pub use msm::{Arrival, BaseList, MsmPlan};
pub use needs::{Needs, Outline};
pub use operands::{Pointwise, Scalars, Scan};
pub use points::{Glv, Interpolated, MAX_RUN, Points, SubgroupTest};
pub use proofmill_cpu::Instructions;
pub use proofmill_runtime::Secrecy;
pub use toolkit::Toolkit;
