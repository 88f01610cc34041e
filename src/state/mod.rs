//! The state directory: opaque entries that survive a crash.
//!
//! Every commit appends its [`Changes`] to a journal without syncing, which is enough for `kill -9`. Now and then all
//! entries go into a snapshot, which is synced. After a reboot only the snapshot is trusted, since the journal may
//! tell of output that never reached the disk. `docs/state.md` has the formats.

mod changes;
pub mod checked;
mod identity;
mod snapshot;

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::warn;

pub use changes::{Changes, Saved};
pub use identity::{FileId, os_path};
pub use snapshot::Snapshot;

/// Raise this with any change to what is stored, and migrate the older versions in [`Store::open`].
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the state directory {} is in use by another tailfold: stop that one, or give this one its own with --state or state_dir", .0.display())]
    Locked(PathBuf),
    #[error("the state directory {} has format {found}, and this tailfold reads format {VERSION}: upgrade tailfold", path.display())]
    Newer { path: PathBuf, found: u32 },
    #[error("cannot write the state directory {}: {source}; choose another with --state or state_dir", path.display())]
    Unusable { path: PathBuf, source: io::Error },
}

/// The first frame of a snapshot or journal.
#[derive(Debug, Serialize, Deserialize)]
struct Preamble {
    version: u32,
    /// A journal holds what came after the snapshot of the same epoch.
    epoch: u64,
    boot: String,
}

pub struct Store {
    directory: PathBuf,
    _lock: File,
    id: String,
    boot: String,
    epoch: u64,
    journal: Option<File>,
    journal_length: u64,
    scratch: File,
    scratch_length: u64,
}

/// What an earlier run left.
#[derive(Default)]
pub struct Recovered {
    pub saved: Saved,
    /// Something was set aside, now or earlier, so missing entries do not mean that nothing has run here.
    pub was_damaged: bool,
    /// The entries are exactly those of the last commit.
    pub is_exact: bool,
}

impl Store {
    /// Nothing can be journalled until a first snapshot has been begun and made durable.
    pub fn open(directory: &Path) -> Result<(Self, Recovered), OpenError> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self::open_during(directory, boot.trim())
    }

    fn open_during(directory: &Path, boot: &str) -> Result<(Self, Recovered), OpenError> {
        let unusable = |source| OpenError::Unusable { path: directory.to_owned(), source };
        make_private_directory(directory).map_err(unusable)?;
        let lock = private_file().open(directory.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked(directory.to_owned()),
            TryLockError::Error(error) => unusable(error),
        })?;
        // A volume's root may belong to someone else. Its files are private all the same.
        let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
        let scratch = private_file().open(directory.join("scratch")).map_err(unusable)?;
        let mut store = Self {
            directory: directory.canonicalize().map_err(unusable)?,
            _lock: lock,
            id: String::new(),
            boot: boot.to_owned(),
            epoch: 0,
            journal: None,
            journal_length: 0,
            scratch_length: scratch.metadata().map_err(unusable)?.len(),
            scratch,
        };
        let mut recovered = Recovered::default();
        store.recover(&mut recovered)?;
        recovered.was_damaged = directory.join(snapshot::NAME).with_added_extension("damaged").exists();
        store.id = store.read_or_make_id().map_err(unusable)?;
        Ok((store, recovered))
    }

    fn read_or_make_id(&self) -> io::Result<String> {
        let path = self.directory.join("id");
        let known = fs::read_to_string(&path).ok().map(|id| id.trim().to_owned());
        if let Some(id) = known.filter(|id| id.len() == 16 && u64::from_str_radix(id, 16).is_ok()) {
            return Ok(id);
        }
        let id = new_id();
        private_file().truncate(true).open(path)?.write_all_at(format!("{id}\n").as_bytes(), 0)?;
        Ok(id)
    }

    fn recover(&mut self, recovered: &mut Recovered) -> Result<(), OpenError> {
        let journals = self.journals();
        self.epoch = journals.last().map_or(0, |(epoch, _)| *epoch);
        let (mut epoch, mut is_whole) = (None, true);
        for name in [snapshot::NAME, snapshot::PREVIOUS] {
            let path = self.directory.join(name);
            let Some((preamble, frames)) = self.read(&path)? else {
                is_whole &= !path.exists();
                self.set_aside(&path);
                continue;
            };
            let mut saved = Saved::default();
            // An empty frame ends a snapshot, so one that was cut between frames is noticed too.
            if frames.map(|frame| saved.apply(&frame) && frame.is_empty()).last() == Some(true) {
                (recovered.saved, epoch) = (saved, Some(preamble.epoch));
                self.epoch = self.epoch.max(preamble.epoch);
                break;
            }
            is_whole = false;
            self.set_aside(&path);
        }
        let Some(first) = epoch else { return Ok(()) };
        for (expected, (epoch, path)) in (first..).zip(journals.into_iter().filter(|(epoch, _)| *epoch >= first)) {
            let Some((preamble, mut frames)) = self.read(&path)? else {
                // A crash can leave a new journal empty.
                if fs::metadata(&path).is_ok_and(|journal| journal.len() > 0) {
                    recovered.is_exact = false;
                    self.set_aside(&path);
                }
                break;
            };
            recovered.is_exact = is_whole && epoch == expected && preamble.boot == self.boot && !self.boot.is_empty();
            if !recovered.is_exact {
                break;
            }
            // A last frame that is cut short is a commit that never happened.
            if !frames.all(|frame| recovered.saved.apply(&frame)) || frames.is_damaged() {
                recovered.is_exact = false;
                self.set_aside(&path);
                break;
            }
        }
        Ok(())
    }

    fn journals(&self) -> Vec<(u64, PathBuf)> {
        numbered_files(&self.directory, "journal-")
    }

    /// `None` if the file is absent or does not begin as it should.
    fn read(&self, path: &Path) -> Result<Option<(Preamble, checked::Frames)>, OpenError> {
        let mut frames = match File::open(path) {
            Ok(file) => checked::Frames::new(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(source) => return Err(OpenError::Unusable { path: self.directory.clone(), source }),
        };
        let Some(first) = frames.next() else { return Ok(None) };
        match postcard::from_bytes::<u32>(&first) {
            Ok(found) if found > VERSION => Err(OpenError::Newer { path: self.directory.clone(), found }),
            _ => Ok(postcard::from_bytes(&first).ok().map(|preamble| (preamble, frames))),
        }
    }

    fn set_aside(&self, path: &Path) {
        let aside = path.with_added_extension("damaged");
        if fs::rename(path, &aside).is_ok() {
            warn!(
                "damaged state was set aside as {}: going on from the last good state, so some records may repeat",
                aside.display()
            );
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Sixteen hex digits that tell this directory from every other.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn journal_length(&self) -> u64 {
        self.journal_length
    }

    /// After an error, the same changes may be tried again.
    pub fn journal(&mut self, changes: &mut Changes) -> io::Result<()> {
        let frame = changes.frame();
        self.journal.as_ref().ok_or(io::ErrorKind::NotFound)?.write_all_at(frame, self.journal_length)?;
        self.journal_length += frame.len() as u64;
        Ok(())
    }

    /// Keeps a commit's output until it has been appended. The file is overwritten, so its pages stay in the cache.
    pub fn write_scratch(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.scratch_length = self.scratch_length.max(offset + bytes.len() as u64);
        self.scratch.write_all_at(bytes, offset)
    }

    pub fn read_scratch(&self, range: std::ops::Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = vec![
            0;
            usize::try_from(range.end.checked_sub(range.start)?)
                .ok()
                .filter(|_| range.end <= self.scratch_length)?
        ];
        self.scratch.read_exact_at(&mut bytes, range.start).ok()?;
        Some(bytes).filter(|bytes| bytes.ends_with(b"\n") && !bytes.contains(&0))
    }

    /// Gives back the space of the scratch file, which must hold nothing that is still needed.
    pub fn clear_scratch(&mut self) {
        if self.scratch.set_len(0).is_ok() {
            self.scratch_length = 0;
        }
    }

    /// Starts the next epoch. `fill` writes every entry; the snapshot counts once the caller has made it durable.
    pub fn begin_snapshot(&mut self, fill: impl FnOnce(&mut Snapshot)) -> io::Result<Snapshot> {
        let mut preamble = Changes::default();
        preamble.raw(&Preamble { version: VERSION, epoch: self.epoch + 1, boot: self.boot.clone() });
        let preamble = preamble.frame();
        let mut snapshot = Snapshot::create(&self.directory, preamble, self.journals())?;
        fill(&mut snapshot);
        snapshot.finish()?;
        let journal = private_file().truncate(true).open(self.directory.join(format!("journal-{}", self.epoch + 1)))?;
        journal.write_all_at(preamble, 0)?;
        (self.journal, self.journal_length, self.epoch) = (Some(journal), preamble.len() as u64, self.epoch + 1);
        Ok(snapshot)
    }
}

/// Sixteen hex digits from the system's randomness, which is what seeds the standard hasher.
pub fn new_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

pub fn make_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens for reading and writing, and creates for the owner alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// The files called `prefix` and a number, in order.
pub fn numbered_files(directory: &Path, prefix: &str) -> Vec<(u64, PathBuf)> {
    let numbered =
        |entry: fs::DirEntry| Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path()));
    let mut files: Vec<_> = fs::read_dir(directory).into_iter().flatten().flatten().filter_map(numbered).collect();
    files.sort();
    files
}

/// Ends the process as `kill -9` would, at the `N`th point passed, if `TAILFOLD_CRASH_AT` is `N`. Debug builds only.
#[inline]
pub fn crash_point() {
    crash_point_after(|| {});
}

/// A crash point in the middle of a write. `last_act` does the part that gets done.
#[inline]
pub fn crash_point_after(last_act: impl FnOnce()) {
    if cfg!(debug_assertions) {
        use std::sync::atomic::{AtomicU64, Ordering};
        static LIMIT: std::sync::LazyLock<Option<u64>> =
            std::sync::LazyLock::new(|| std::env::var("TAILFOLD_CRASH_AT").ok()?.parse().ok());
        static PASSED: AtomicU64 = AtomicU64::new(0);
        if *LIMIT == Some(PASSED.fetch_add(1, Ordering::Relaxed)) {
            last_act();
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests;
