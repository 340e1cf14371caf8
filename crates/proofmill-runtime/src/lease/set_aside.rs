//! Notes that a GPU has failed, so that other processes avoid it too.

use std::{
    fs,
    io::{Read, Write},
    time::Duration,
};

use serde_json::{Value, json};

use super::{LockFolder, folder::open_regular};
use crate::Result;

const VERSION: u64 = 1;
const MOST_CAUSE_CHARS: usize = 500;
const MOST_BYTES: u64 = 1 << 13;

impl LockFolder {
    /// Notes that a GPU has just failed, in place of any earlier note.
    pub fn note_fault(&self, gpu: &str, cause: &str) -> Result<()> {
        let cause: String = cause.chars().take(MOST_CAUSE_CHARS).collect();
        let text = json!({ "version": VERSION, "cause": cause }).to_string();
        let noted = self.draft().and_then(|mut draft| {
            draft.file.write_all(text.as_bytes())?;
            fs::rename(&draft.path, self.path_of(gpu, "fault"))
        });
        noted.map_err(|error| self.unusable(error))
    }

    /// The cause of a GPU's last noted fault, if that was `within` this long. The text is another
    /// process's, so its control characters are replaced.
    pub fn recent_fault(&self, gpu: &str, within: Duration) -> Option<String> {
        let file = open_regular(&self.path_of(gpu, "fault")).ok()??;
        // A note from the future would otherwise never grow old.
        (file.metadata().ok()?.modified().ok()?.elapsed().ok()? < within).then_some(())?;
        let mut text = Vec::new();
        file.take(MOST_BYTES).read_to_end(&mut text).ok()?;
        let fields: Value = serde_json::from_slice(&text).ok()?;
        (fields["version"] == VERSION).then_some(())?;
        Some(fields["cause"].as_str()?.replace(char::is_control, " "))
    }
}
