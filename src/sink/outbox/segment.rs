//! One file of an outbox: a run of entries, each a checksummed frame of a time, a count and that many lines.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::Position;
use crate::sink::count_lines;
use crate::state::checked::{self, HEADER};
use crate::state::{crash_point_after, private_file};

pub const PREFIX: &str = "segment-";
/// The frame's header, the time of the commit and the number of records.
const LINES_START: usize = HEADER + 8 + 8;

pub struct Segment {
    pub path: PathBuf,
    /// The offset of its first byte.
    pub start: u64,
    pub length: u64,
    /// Those that still wait.
    pub records: u64,
    writer: Option<(File, Vec<u8>)>,
}

pub struct Entry {
    pub offset: u64,
    frame: Vec<u8>,
}

impl Entry {
    pub fn lines(&self) -> &[u8] {
        &self.frame[LINES_START..]
    }

    pub fn committed(&self) -> i64 {
        self.frame[HEADER..].first_chunk().map_or(0, |time| i64::from_le_bytes(*time))
    }

    pub fn end(&self) -> u64 {
        self.offset + self.frame.len() as u64
    }
}

/// The length of the intact entry at the start of `bytes`, and its number of records.
fn intact(bytes: &[u8]) -> Option<(usize, u64)> {
    let (header, rest) = bytes.split_first_chunk()?;
    let payload = rest.get(..checked::payload_length(header))?;
    let records = u64::from_le_bytes(*payload.get(8..)?.first_chunk()?);
    checked::is_intact(header, payload).then_some((HEADER + payload.len(), records))
}

/// Where the first intact entry after the start of `bytes` begins.
fn next_intact(bytes: &[u8]) -> usize {
    (1..bytes.len())
        .find(|&at| bytes.get(at + LINES_START) == Some(&b'{') && intact(&bytes[at..]).is_some())
        .unwrap_or(bytes.len())
}

impl Segment {
    /// The file is made by the first write.
    pub fn new(directory: &Path, start: u64) -> Self {
        Self { path: directory.join(format!("{PREFIX}{start:020}")), start, length: 0, records: 0, writer: None }
    }

    /// Counts the records from `cursor` on. A last entry at `uncommitted` belongs to a commit that never happened, and
    /// its records will be read again, so it is cut off.
    pub fn survey(path: &Path, start: u64, cursor: Position, uncommitted: Option<u64>) -> io::Result<Self> {
        let bytes = fs::read(path)?;
        let mut segment = Self { path: path.to_owned(), start, length: bytes.len() as u64, records: 0, writer: None };
        let mut at = 0;
        while at < bytes.len() {
            let (offset, rest) = (start + at as u64, &bytes[at..]);
            let (length, records) =
                intact(rest).unwrap_or_else(|| (next_intact(rest), count_lines(&rest[..next_intact(rest)]).max(1)));
            if length == rest.len() && uncommitted.is_some_and(|end| offset >= end && (offset == end || at == 0)) {
                private_file().open(path)?.set_len(at as u64)?;
                segment.length = at as u64;
            } else if offset > cursor.entry {
                segment.records += records;
            } else if offset == cursor.entry {
                segment.records +=
                    count_lines(rest[..length].get(LINES_START + cursor.skip as usize..).unwrap_or(b"\n"));
            }
            at += length;
        }
        Ok(segment)
    }

    pub fn end(&self) -> u64 {
        self.start + self.length
    }

    /// A copy to read through, without holding up the writer.
    pub fn view(&self) -> Self {
        Self { path: self.path.clone(), writer: None, ..*self }
    }

    /// Writes an entry at the end without moving the end, and returns its length.
    pub fn write(&mut self, lines: &[u8], records: u64, now: i64) -> io::Result<u64> {
        let (file, frame) = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert((private_file().open(&self.path)?, Vec::new())),
        };
        frame.clear();
        [&[0; HEADER][..], &now.to_le_bytes(), &records.to_le_bytes(), lines]
            .iter()
            .for_each(|part| frame.extend_from_slice(part));
        checked::seal(frame);
        crash_point_after(|| drop(file.write_at(&frame[..frame.len() / 2], self.length)));
        file.write_all_at(frame, self.length)?;
        Ok(frame.len() as u64)
    }

    pub fn close(&mut self) {
        self.writer = None;
    }

    pub fn delete(self) {
        // A segment that was never written has no file, and one that stays is deleted at the next start.
        let _ = fs::remove_file(self.path);
    }

    /// `None` if the entry is damaged or gone. The buffer of `spent` is used again.
    pub fn read(&self, offset: u64, spent: Option<Entry>) -> io::Result<Option<Entry>> {
        let read = || {
            let (file, mut header, mut frame) =
                (File::open(&self.path)?, [0; HEADER], spent.map(|spent| spent.frame).unwrap_or_default());
            file.read_exact_at(&mut header, offset - self.start)?;
            frame.resize((HEADER + checked::payload_length(&header)).min((self.end() - offset) as usize), 0);
            frame.shrink_to(1 << 20);
            file.read_exact_at(&mut frame, offset - self.start)?;
            Ok(intact(&frame).map(|_| Entry { offset, frame }))
        };
        read().or_else(|error: io::Error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof => Ok(None),
            _ => Err(error),
        })
    }

    /// Sets the damaged bytes at `offset` aside, and returns the offset after them.
    pub fn skip_damage(&self, offset: u64, sink: &str) -> u64 {
        let bytes = fs::read(&self.path).unwrap_or_default();
        let rest = bytes.get((offset - self.start) as usize..bytes.len().min(self.length as usize)).unwrap_or(&[]);
        let (length, aside) = (next_intact(rest), self.path.with_file_name(format!("damaged-{offset:020}")));
        if length > 0
            && !aside.exists()
            && private_file().open(&aside).and_then(|file| file.write_all_at(&rest[..length], 0)).is_ok()
        {
            warn!("{length} damaged bytes in the outbox of sink {sink} were set aside as {}", aside.display());
        }
        if length == rest.len() { self.end() } else { offset + length as u64 }
    }
}
