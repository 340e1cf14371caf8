//! Lock files: their names, and unlocking them when they are dropped.

use std::{fs::File, ops::Deref};

/// Unlocks explicitly. Closing the file isn't enough, since a forked child's copy of the descriptor
/// would keep the lock.
pub(super) struct LockFile(pub(super) File);

impl Deref for LockFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Makes text safe to use in a file name.
pub(super) fn file_name_part(text: &str) -> String {
    text.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_descriptor_does_not_keep_the_lock() {
        let other = tempfile::NamedTempFile::new().unwrap();
        let held = LockFile(other.reopen().unwrap());
        let _inherited = held.lock().and_then(|()| held.try_clone()).unwrap();
        assert!(other.as_file().try_lock().is_err());
        drop(held);
        assert!(other.as_file().try_lock().is_ok());
    }
}
