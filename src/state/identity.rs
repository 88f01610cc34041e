//! How stored entries refer to files.

use std::fs::{self, Metadata};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
    /// Tells a file from a later one that got its inode, where the file system keeps it.
    pub born: Option<Duration>,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        Self { device: metadata.dev(), inode: metadata.ino(), born }
    }

    /// Looks for the file under any name in the directory of `path`.
    pub fn find_beside(self, path: &Path) -> Option<PathBuf> {
        let mut entries = fs::read_dir(path.parent()?).ok()?.flatten();
        let is_it = |entry: &fs::DirEntry| {
            entry.ino() == self.inode && entry.metadata().is_ok_and(|found| Self::of(&found) == self)
        };
        entries.find(is_it).map(|entry| entry.path())
    }
}

/// Stores a path as its bytes, since it need not be UTF-8.
pub mod os_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        serde_bytes::deserialize(deserializer).map(|bytes| OsString::from_vec(bytes).into())
    }
}
