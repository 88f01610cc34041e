//! One file of a stream, under whatever name it has now, and how far it has been read.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::content::{Content, Reading};
use super::discovery::{Found, Stat};
use super::fingerprint::Fingerprint;
use crate::parse::frame::Lines;
use crate::source::Backlog;
use crate::state::{FileId, os_path};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// It has yet to be compared with the stream's other generations.
    New,
    Read,
    /// It repeats a generation that can still be read, and takes over from that one when it goes.
    Copy,
    /// Nothing in it is wanted.
    Passed,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Listed,
    /// Deleted or moved out of sight, but still open.
    Unlisted {
        since: Instant,
    },
    /// Only its fingerprint is left, for a copy to be known by.
    Lost {
        since: Instant,
        how: Loss,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    WhileDown,
    Vanished,
    /// Its inode holds something else now.
    Truncated,
}

/// The part that is saved.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cursor {
    #[serde(with = "os_path")]
    pub path: PathBuf,
    pub id: FileId,
    pub role: Role,
    pub read: Fingerprint,
    /// The unterminated line before `read.offset`.
    pub lines: Lines,
    /// As last listed, and how much of that size has been read.
    pub stat: Stat,
    pub stored_read: u64,
    /// What it held at the very first start, and the stored size then.
    pub backlog: Option<(Backlog, u64)>,
    /// Its loss has been dealt with.
    pub is_settled: bool,
}

pub struct Generation {
    pub key: u64,
    pub cursor: Cursor,
    pub presence: Presence,
    pub content: Option<Content>,
    /// There may be more to read.
    pub is_stirred: bool,
    pub is_unsaved: bool,
    /// When it last grew or was renamed; `None` if that was long before it was found.
    pub last_change: Option<Instant>,
    /// Why it cannot be read has been said.
    pub is_reported: bool,
    /// It was named outright, so it is read even if it looks binary.
    pub is_named: bool,
}

impl Generation {
    pub fn found(key: u64, found: Found, last_change: Option<Instant>) -> Self {
        let Found { path, id, stat, .. } = found;
        let (read, lines) = Default::default();
        let cursor =
            Cursor { path, id, role: Role::New, read, lines, stat, stored_read: 0, backlog: None, is_settled: false };
        Self { is_unsaved: true, is_stirred: true, last_change, ..Self::restored(key, cursor, Presence::Listed) }
    }

    pub fn restored(key: u64, cursor: Cursor, presence: Presence) -> Self {
        Self {
            key,
            cursor,
            presence,
            content: None,
            is_stirred: false,
            is_unsaved: false,
            last_change: None,
            is_reported: false,
            is_named: false,
        }
    }

    pub fn loss(&self) -> Option<Loss> {
        if let Presence::Lost { how, .. } = self.presence { Some(how) } else { None }
    }

    pub fn lose(&mut self, how: Loss, now: Instant) {
        self.presence = Presence::Lost { since: now, how };
        (self.content, self.is_stirred) = (None, false);
    }

    /// Takes in what a scan says of its file.
    pub fn relist(&mut self, path: PathBuf, stat: Stat, now: Instant) {
        let cursor = &mut self.cursor;
        let has_changed = stat != cursor.stat;
        if has_changed && cursor.role == Role::Binary {
            cursor.role = Role::New;
        }
        if path.as_os_str() != cursor.path.as_os_str() {
            (cursor.path, self.is_unsaved, self.is_stirred) = (path, true, true);
            self.last_change = self.last_change.or(Some(now)).max((self.presence == Presence::Listed).then_some(now));
        }
        let has_more = matches!(cursor.role, Role::New | Role::Read)
            && (cursor.stored_read < stat.size || cursor.lines.is_mid_line());
        self.is_stirred |= has_changed || (has_more && (self.is_reported || self.presence != Presence::Listed));
        (cursor.stat, cursor.is_settled, self.presence) = (stat, false, Presence::Listed);
    }

    pub fn open(&mut self, reading: Reading) -> io::Result<&mut Content> {
        match &mut self.content {
            Some(content) => Ok(content),
            closed => Ok(closed.insert(Content::open(&self.cursor.path, self.cursor.id, reading)?)),
        }
    }

    /// Bytes that are known to be there and have not been read.
    pub fn unread(&self) -> u64 {
        let is_wanted = matches!(self.cursor.role, Role::New | Role::Read) && !self.cursor.is_settled;
        if is_wanted { self.cursor.stat.size.saturating_sub(self.cursor.stored_read) } else { 0 }
    }

    /// Goes on from the end of its last whole line, or for an archive not at all.
    pub fn skip_content(&mut self, reading: Reading) {
        let size = self.cursor.stat.size;
        let Ok(content) = self.open(reading) else { return };
        let (role, offset) = if content.is_compressed() {
            (Role::Passed, content.beginning().len() as u64)
        } else if content.is_plain() {
            let window = content.window_at(size).unwrap_or_default();
            (Role::Read, size - memchr::memrchr(b'\n', &window).map_or(0, |end| window.len() - end - 1) as u64)
        } else {
            content.window_at(u64::MAX);
            (Role::Read, content.known_length().unwrap_or(0))
        };
        if let Some(read) = Fingerprint::at(content, offset) {
            (self.cursor.stored_read, self.cursor.read, self.cursor.role) = (content.stored(offset), read, role);
        }
        (self.is_unsaved, self.content) = (true, self.content.take().filter(|_| role == Role::Read));
    }
}
