//! Binary trees of SHA-256 hashes.
