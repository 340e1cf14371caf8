//! One suite for every back end, checked against arkworks.

mod backends;
mod misuse;
mod modules;
mod msm;
mod ntt;
mod random;
mod scattered;
mod sparse;
mod vectors;
