//! A snapshot on its way to the disk. It is written in order with the commits, and synced beside them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Changes, crash_point, private_file};

pub const NAME: &str = "snapshot";
pub const PREVIOUS: &str = "snapshot.previous";
const UNFINISHED: &str = "snapshot.new";
const FRAME_SIZE: usize = 128 << 10;

pub struct Snapshot {
    directory: PathBuf,
    file: File,
    length: u64,
    /// The first failure to write, kept until the end so that those who fill it need not care.
    failure: Option<io::Error>,
    /// The journals that it makes needless.
    superseded: Vec<(u64, PathBuf)>,
}

impl Snapshot {
    pub(super) fn create(directory: &Path, preamble: &[u8], superseded: Vec<(u64, PathBuf)>) -> io::Result<Self> {
        let mut file = private_file().truncate(true).open(directory.join(UNFINISHED))?;
        file.write_all(preamble)?;
        Ok(Self { directory: directory.to_owned(), file, length: 0, failure: None, superseded })
    }

    /// Writes `changes` and empties it, if it has grown to a frame's worth.
    pub fn spill(&mut self, changes: &mut Changes) {
        if changes.len() >= FRAME_SIZE {
            self.write(changes);
        }
    }

    pub fn write(&mut self, changes: &mut Changes) {
        if self.failure.is_none() && !changes.is_empty() {
            self.length += changes.len() as u64;
            self.failure = self.file.write_all(changes.frame()).err();
        }
        changes.clear();
    }

    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.failure.take().map_or_else(|| self.file.write_all(Changes::default().frame()), Err)
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Syncs `outputs` first, so that a snapshot never tells of more than the disk holds.
    pub fn make_durable(self, outputs: &[File]) -> io::Result<()> {
        outputs.iter().chain([&self.file]).try_for_each(File::sync_data)?;
        let [name, previous, unfinished] = [NAME, PREVIOUS, UNFINISHED].map(|name| self.directory.join(name));
        crash_point();
        if name.exists() {
            fs::rename(&name, previous)?;
        }
        crash_point();
        fs::rename(unfinished, name)?;
        File::open(&self.directory)?.sync_all()?;
        crash_point();
        self.superseded.iter().try_for_each(|(_, journal)| fs::remove_file(journal))
    }
}
