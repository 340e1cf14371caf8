//! The memory manager, on the emulator.

mod named;
mod pressure;
mod reclaim;
mod rig;
mod shards;
