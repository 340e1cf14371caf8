//! The dynamic loader's errors.

use std::error::Error;

/// What the loader said, which `libloading` keeps out of its own message.
pub(crate) fn loader_message(error: libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}
