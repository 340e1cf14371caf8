//! Sharing GPUs between processes.
