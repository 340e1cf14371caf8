//! Unmodified filecoin-proofs on the stand-in, and the daemon, with a sector of 2 KiB.

mod client;
mod daemon;
mod mutations;
mod requests;
mod sector;
mod stand_in;
