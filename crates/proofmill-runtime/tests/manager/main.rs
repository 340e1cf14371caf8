//! The memory manager, on the emulator.

mod named;
mod pressure;
mod rig;
mod shards;
mod yielding;
