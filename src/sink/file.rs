//! A file of JSON lines. It is only ever appended to, and an append that was interrupted can be taken up again.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::state::{FileId, crash_point, crash_point_after};

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub path: PathBuf,
    pub max_size: Option<u64>,
    /// How many rotated files stay, as `PATH.1` and up. At least one.
    pub keep: u32,
}

/// Where an append begins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    file: FileId,
    offset: u64,
}

pub struct FileSink {
    target: Target,
    open: Option<(File, FileId)>,
    /// Files that have been left since the last sync.
    unsynced: Vec<File>,
    /// Bytes appended since the last [`Cached`] was taken.
    appended: u64,
}

/// How much of a file's end stays in memory. Whoever tails it falls this far behind in a burst, and would not catch up
/// from disk.
const KEPT_CACHED: u64 = 24 << 20;
/// The rest is let go each time that this much has been appended.
const RELEASE_STEP: u64 = 4 << 20;

/// Output that has no more reason to be in the page cache.
pub struct Cached(File);

impl Cached {
    /// Starts writing it to disk and frees what is already there, so a burst goes through the same few pages. Fresh
    /// ones count against a container's memory, and in a virtual machine may cost more than all the parsing.
    pub fn release(self) {
        let length = self.0.metadata().map_or(0, |metadata| metadata.len().saturating_sub(KEPT_CACHED));
        #[cfg(target_os = "linux")]
        if let Some(length) = std::num::NonZeroU64::new(length) {
            // It is only advice.
            let _ = rustix::fs::fadvise(&self.0, 0, Some(length), rustix::fs::Advice::DontNeed);
        }
    }
}

impl FileSink {
    pub fn new(target: Target) -> Self {
        Self { target, open: None, unsynced: Vec::new(), appended: 0 }
    }

    pub fn name(&self) -> String {
        self.target.path.display().to_string()
    }

    /// Where the next append will go. The file is opened anew if its path has come to name another.
    pub fn place(&mut self) -> io::Result<Place> {
        let path = &self.target.path;
        if let Ok(metadata) = fs::metadata(path)
            && let Some((_, file)) = self.open.as_ref().filter(|(_, id)| *id == FileId::of(&metadata))
        {
            return Ok(Place { file: *file, offset: metadata.len() });
        }
        self.close();
        let path = &self.target.path;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = OpenOptions::new().append(true).create(true).open(path)?;
        // A power loss or another writer may have left half a line, which must not swallow ours.
        let length = file.metadata()?.len();
        if length > 0 && read_at(path, length - 1, 1).is_ok_and(|last| last != b"\n") {
            file.write_all(b"\n")?;
        }
        let metadata = file.metadata()?;
        self.open = Some((file, FileId::of(&metadata)));
        Ok(Place { file: FileId::of(&metadata), offset: metadata.len() })
    }

    pub fn close(&mut self) {
        // Syncing is best effort where files turn over faster than snapshots are taken.
        if let Some((file, _)) = self.open.take().filter(|_| self.unsynced.len() < 32) {
            self.unsynced.push(file);
        }
    }

    /// Appends as many lines at `place` as the file has room for, and says how many bytes that was.
    /// With no room it rotates the file instead.
    pub fn append(&mut self, place: Place, lines: &[u8]) -> io::Result<usize> {
        let room = self.target.max_size.map_or(u64::MAX, |most| most.saturating_sub(place.offset));
        let fitting = memchr::memrchr(b'\n', &lines[..lines.len().min(room.try_into().unwrap_or(usize::MAX))]);
        let oversize_line = || memchr::memchr(b'\n', lines).filter(|_| place.offset == 0);
        let (Some(end), Some((file, _))) = (fitting.or_else(oversize_line), &mut self.open) else {
            return self.rotate().map(|()| 0);
        };
        crash_point_after(|| drop(file.write(&lines[..end / 2])));
        file.write_all(&lines[..=end])?;
        self.appended += end as u64 + 1;
        crash_point();
        Ok(end + 1)
    }

    fn rotate(&mut self) -> io::Result<()> {
        let name = |number: u32| {
            if number == 0 {
                self.target.path.clone()
            } else {
                self.target.path.with_added_extension(number.to_string())
            }
        };
        // Stopping at the first gap makes it safe to do again after a crash.
        let free = (1..self.target.keep).find(|&number| !name(number).exists()).unwrap_or(self.target.keep);
        for number in (0..free).rev() {
            fs::rename(name(number), name(number + 1))?;
            crash_point();
        }
        Ok(())
    }

    /// Finds how much of `lines` an interrupted append at `place` wrote, finishes the line that it was in, and says
    /// how many bytes are then done. The file may have been rotated since.
    pub fn resume(&self, place: Place, lines: &[u8]) -> io::Result<usize> {
        let real = self.target.path.canonicalize().unwrap_or_else(|_| self.target.path.clone());
        let is_unmoved =
            fs::metadata(&real).is_ok_and(|metadata| metadata.is_file() && FileId::of(&metadata) == place.file);
        let Some(path) =
            is_unmoved.then(|| real.clone()).or_else(|| place.file.find_beside(&real)).filter(|path| path.is_file())
        else {
            return Ok(0);
        };
        let found = read_at(&path, place.offset, lines.len())?;
        let same = found.iter().zip(lines).take_while(|(found, meant)| found == meant).count();
        let whole = memchr::memrchr(b'\n', &lines[..same]).map_or(0, |end| end + 1);
        match memchr::memchr(b'\n', &lines[same..]).filter(|_| same > whole && same == found.len()) {
            Some(rest) => OpenOptions::new()
                .append(true)
                .open(path)?
                .write_all(&lines[same..=same + rest])
                .map(|()| same + rest + 1),
            None => Ok(whole),
        }
    }

    pub fn take_cached(&mut self) -> Option<Cached> {
        let (file, _) = self.open.as_ref().filter(|_| self.appended >= RELEASE_STEP)?;
        self.appended = 0;
        file.try_clone().ok().map(Cached)
    }

    /// The files to sync before a snapshot counts.
    pub fn take_unsynced(&mut self) -> Vec<File> {
        let open = self.open.as_ref().and_then(|(file, _)| file.try_clone().ok());
        self.unsynced
            .drain(..)
            .chain(open)
            .filter(|file| file.metadata().is_ok_and(|metadata| metadata.is_file()))
            .collect()
    }
}

/// Up to `most` bytes.
fn read_at(path: &Path, offset: u64, most: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = vec![0; most.min(file.metadata()?.len().saturating_sub(offset).try_into().unwrap_or(usize::MAX))];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_released_from_the_cache_in_steps_and_stays_whole() {
        let directory = tempfile::tempdir().unwrap();
        let (path, lines) = (directory.path().join("out"), b"{\"a\":1}\n".repeat(RELEASE_STEP as usize / 16));
        let mut sink = FileSink::new(Target { path: path.clone(), max_size: None, keep: 1 });
        let releases = [(); 16].map(|()| {
            let place = sink.place().unwrap();
            sink.append(place, &lines).unwrap();
            sink.take_cached().map(Cached::release).is_some()
        });
        assert_eq!(releases, [[false, true]; 8].as_flattened());
        assert!(fs::read(path).unwrap() == lines.repeat(16));
    }
}
