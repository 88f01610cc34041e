//! Records that were refused for good. Each is kept as it was, with the reason added, so the file can be sent again.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::parse::json::read_object;
use crate::record::{Clock, Record, Value};
use crate::state::{make_private_directory, private_file};

#[derive(Clone)]
pub struct DeadLetters {
    pub path: PathBuf,
}

impl DeadLetters {
    pub fn new(state_directory: &Path, name: &str) -> Self {
        Self { path: state_directory.join("dead-letters").join(format!("{name}.ndjson")) }
    }

    /// A line that is no JSON object is kept as a `message`.
    pub fn add(&self, lines: &[u8], reason: &str) -> io::Result<()> {
        let note = serde_json::json!({ "reason": reason, "at": format!("{:.0}", jiff::Timestamp::now()) }).to_string();
        let (text, arena, clock, mut out) =
            (String::from_utf8_lossy(lines), bumpalo::Bump::new(), Clock::default(), Vec::new());
        let mut record = Record::new(&arena, &clock);
        for line in text.lines() {
            record.clear();
            if !read_object(line, &mut record) {
                record.push("message", Value::Text(line));
            }
            record.position("_dead_letter").inspect(|&earlier| record.remove(earlier));
            record.push("_dead_letter", Value::Json(&note));
            record.write_line(&mut out);
        }
        self.path.parent().map_or(Ok(()), make_private_directory)?;
        let mut file = private_file().append(true).open(&self.path)?;
        // They are about to leave the outbox, so this is their only copy.
        file.write_all(&out).and_then(|()| file.sync_data())
    }
}
