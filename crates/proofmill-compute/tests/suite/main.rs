//! One suite for every back end, checked against arkworks.

mod arguments;
mod backends;
mod batches;
mod chains;
mod cpu;
mod formulas;
mod kzg;
mod misuse;
mod modules;
mod msm;
mod ntt;
mod opencl;
mod points;
mod polynomials;
mod random;
mod resources;
mod scans;
mod scattered;
mod sparse;
mod tables;
mod vectors;
