//! Notes that a GPU has failed, so that other processes avoid it too.

use std::{
    fs,
    io::{Read, Write},
    time::Duration,
};

use proofmill_host::os::open_regular;
use serde_json::{Value, json};

use super::LockFolder;
use crate::Result;

const VERSION: u64 = 1;
const MAX_CAUSE_CHARS: usize = 500;
const MAX_BYTES: u64 = 1 << 13;

impl LockFolder {
    /// Records that a GPU has just failed, replacing any earlier note.
    pub fn note_fault(&self, gpu: &str, cause: &str) -> Result<()> {
        let cause: String = cause.chars().take(MAX_CAUSE_CHARS).collect();
        let text = json!({ "version": VERSION, "cause": cause }).to_string();
        let noted = self.draft().and_then(|mut draft| {
            draft.file.write_all(text.as_bytes())?;
            fs::rename(&draft.path, self.path_of(gpu, "fault"))
        });
        noted.map_err(|error| self.unusable(error))
    }

    /// The cause of a GPU's last recorded fault, if that is less than `within` old. Another process
    /// wrote the text, so its control characters are replaced.
    pub fn recent_fault(&self, gpu: &str, within: Duration) -> Option<String> {
        let file = open_regular(&self.path_of(gpu, "fault")).ok()??;
        // A note dated in the future is ignored, or it might never expire.
        (file.metadata().ok()?.modified().ok()?.elapsed().ok()? < within).then_some(())?;
        let mut text = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut text).ok()?;
        let fields: Value = serde_json::from_slice(&text).ok()?;
        (fields["version"] == VERSION).then_some(())?;
        Some(fields["cause"].as_str()?.replace(char::is_control, " "))
    }
}
