//! A queue of records on disk. It knows nothing of where they go.
//!
//! Each commit appends one checksummed entry to the newest segment, and a segment is deleted once it is delivered.
//! Offsets count on across segments and never repeat, so a range of them names a request for good.

mod segment;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::warn;

use crate::metrics::SinkMetrics;
use crate::state::{Changes, checked, make_private_directory, numbered_files, private_file};
use segment::{Entry, Segment};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub max_bytes: u64,
    pub when_full: WhenFull,
}

/// What happens when a sink's outbox has reached `max_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenFull {
    /// Stop reading until there is room.
    #[default]
    Pause,
    /// Drop the oldest records, and count them.
    DropOldest,
}

/// The start of a record: an entry's offset, and how many bytes of its lines come before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    entry: u64,
    skip: u64,
}

impl Position {
    /// Grows with the position.
    pub fn number(self) -> u64 {
        self.entry + self.skip
    }
}

/// How far delivery has come. It is overwritten in place.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Cursor {
    next: Position,
    /// The end of the request that is under way. Until that is settled, every attempt covers the same records.
    sealed: Option<Position>,
    /// What the receiver's last `Retry-After` asked for, in milliseconds since 1970.
    not_before: i64,
}

/// The most that one request may hold. It holds one record in any case.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub bytes: usize,
    pub records: u64,
}

/// The records of one request.
#[derive(Debug, Default)]
pub struct Span {
    pub start: Position,
    pub end: Position,
    pub bytes: usize,
    pub records: u64,
    /// When the last of them was committed.
    pub committed: i64,
    /// How many lie in the segment that starts at each of these offsets.
    by_segment: Vec<(u64, u64)>,
}

struct Ledger {
    /// Never empty. The last is the one being written.
    segments: VecDeque<Segment>,
    cursor: Cursor,
    cursor_file: File,
    limit: Limit,
    /// Written, but not to be delivered until its commit is in the journal.
    unpublished: Option<(u64, u64)>,
    /// Segments that have been left since the last sync.
    unsynced: Vec<u64>,
    oldest: Option<i64>,
}

pub struct Outbox {
    name: String,
    directory: PathBuf,
    ledger: Mutex<Ledger>,
    /// The entry that was read last, since a request often takes only a part of one.
    cached: Mutex<Option<Entry>>,
    pub arrived: Notify,
    pub metrics: SinkMetrics,
}

impl Outbox {
    /// `committed_end` is where the journal says that the outbox ends, if the journal is exact.
    pub fn open(
        directory: &Path,
        name: &str,
        limit: Limit,
        committed_end: Option<u64>,
        now: i64,
        metrics: SinkMetrics,
    ) -> io::Result<Self> {
        make_private_directory(directory)?;
        let cursor_file = private_file().open(directory.join("cursor"))?;
        let stored =
            checked::Frames::new(cursor_file.try_clone()?).next().and_then(|frame| postcard::from_bytes(&frame).ok());
        let cursor: Cursor = stored.unwrap_or_default();
        let mut segments = VecDeque::new();
        for (start, path) in numbered_files(directory, segment::PREFIX) {
            let uncommitted =
                committed_end.filter(|&end| cursor.sealed.unwrap_or(cursor.next).number() <= end.max(start));
            segments.push_back(Segment::survey(&path, start, cursor.next, uncommitted)?);
        }
        // Starting from the clock keeps offsets unique even if a power loss or a person has taken segments away.
        let used = segments.back().map_or(0, Segment::end).max(cursor.sealed.unwrap_or(cursor.next).number());
        segments.push_back(Segment::new(directory, (used + 1).max(now.max(0).cast_unsigned() << 20)));
        let ledger =
            Ledger { segments, cursor, cursor_file, limit, unpublished: None, unsynced: Vec::new(), oldest: None };
        let outbox = Self {
            name: name.into(),
            directory: directory.into(),
            ledger: ledger.into(),
            cached: None.into(),
            arrived: Notify::new(),
            metrics,
        };
        outbox.tidy(&mut outbox.ledger());
        Ok(outbox)
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_limit(&self, limit: Limit) {
        self.ledger().limit = limit;
    }

    /// Writes `lines` behind the published end, and returns the new end. After an error it may be called again.
    pub fn write(&self, lines: &[u8], now: i64) -> io::Result<u64> {
        let ledger = &mut *self.ledger();
        let records = super::count_lines(lines);
        let segment_size = (ledger.limit.max_bytes / 8).min(4 << 20);
        if let Some(full) = ledger.segments.back_mut().filter(|last| last.length >= segment_size.max(1)) {
            let next = Segment::new(&self.directory, full.end());
            full.close();
            ledger.unsynced.push(full.start);
            ledger.segments.push_back(next);
        }
        let segment = ledger.segments.back_mut().ok_or(io::ErrorKind::NotFound)?;
        let length = segment.write(lines, records, now)?;
        ledger.unpublished = Some((length, records));
        Ok(segment.end() + length)
    }

    pub fn end(&self) -> u64 {
        self.ledger().segments.back().map_or(0, Segment::end)
    }

    /// Lets what was written last be delivered.
    pub fn publish(&self, now: i64) {
        let ledger = &mut *self.ledger();
        let (Some((length, records)), Some(segment)) = (ledger.unpublished.take(), ledger.segments.back_mut()) else {
            return;
        };
        segment.length += length;
        segment.records += records;
        ledger.oldest.get_or_insert(now);
        while ledger.limit.when_full == WhenFull::DropOldest
            && ledger.segments.len() > 1
            && ledger.bytes() > ledger.limit.max_bytes
        {
            warn!(
                "the outbox of sink {} is full, so its oldest records are dropped: mend the receiver or raise max_bytes",
                self.name
            );
            ledger.cursor =
                Cursor { next: Position { entry: ledger.segments[1].start, skip: 0 }, sealed: None, ..ledger.cursor };
            self.tidy(ledger);
        }
        self.tidy(ledger);
        self.arrived.notify_one();
    }

    /// Whether reading has to pause.
    pub fn is_full(&self) -> bool {
        let ledger = self.ledger();
        ledger.limit.when_full == WhenFull::Pause && ledger.records() > 0 && ledger.bytes() >= ledger.limit.max_bytes
    }

    pub fn waiting(&self) -> u64 {
        self.ledger().records()
    }

    /// Deletes the segments that lie behind the cursor, and brings the gauges up to date.
    fn tidy(&self, ledger: &mut Ledger) {
        while ledger.segments.len() > 1
            && let Some(done) =
                ledger.segments.pop_front_if(|first| first.end() <= ledger.cursor.next.entry || first.length == 0)
        {
            self.metrics.dropped.inc_by(done.records);
            done.delete();
        }
        ledger.oldest = ledger.oldest.filter(|_| ledger.records() > 0);
        self.metrics.outbox_records.set(ledger.records().cast_signed());
        self.metrics.outbox_bytes.set(ledger.bytes().cast_signed());
    }

    pub fn update_age(&self, now: i64) {
        self.metrics.outbox_age.set(self.ledger().oldest.map_or(0, |oldest| (now - oldest).max(0) / 1000));
    }

    /// Hands the lines of the next request to `take`, in pieces: those of the sealed request, or else as many as fit.
    pub fn walk(&self, capacity: Capacity, mut take: impl FnMut(&[u8])) -> io::Result<Span> {
        let Cursor { next, sealed, .. } = self.ledger().cursor;
        let (mut span, mut cached) = (
            Span { start: next, end: next, ..Span::default() },
            self.cached.lock().unwrap_or_else(PoisonError::into_inner),
        );
        let limit = sealed.unwrap_or(Position { entry: self.end(), skip: 0 });
        while span.end < limit {
            let holder =
                self.ledger().segments.iter().find(|segment| segment.end() > span.end.entry).map(Segment::view);
            let Some(segment) = holder.filter(|segment| segment.start < limit.number()) else { break };
            let offset = span.end.entry.max(segment.start);
            if cached.as_ref().is_none_or(|entry| entry.offset != offset) {
                *cached = segment.read(offset, cached.take())?;
            }
            let Some(entry) = cached.as_ref() else {
                span.end = Position { entry: segment.skip_damage(offset, &self.name), skip: 0 };
                continue;
            };
            let skip = if offset == span.end.entry { span.end.skip as usize } else { 0 };
            let stop = if offset == limit.entry { limit.skip as usize } else { entry.lines().len() };
            let lines = entry.lines().get(skip..stop).unwrap_or(&[]);
            let (length, records) = fitting(lines, &span, capacity, sealed.is_some());
            take(&lines[..length]);
            if span.records == 0 {
                self.ledger().oldest = Some(entry.committed());
            }
            if records > 0 {
                (span.bytes, span.records, span.committed) =
                    (span.bytes + length, span.records + records, entry.committed());
            }
            match span.by_segment.last_mut() {
                Some((start, count)) if *start == segment.start => *count += records,
                _ => span.by_segment.push((segment.start, records)),
            }
            if skip + length < entry.lines().len() {
                span.end = Position { entry: offset, skip: (skip + length) as u64 };
                break;
            }
            span.end = Position { entry: entry.end(), skip: 0 };
        }
        // Where nothing readable is left of a sealed request, the cursor must still get past it.
        span.end = if span.records == 0 { span.end.max(limit) } else { span.end };
        Ok(span)
    }

    /// Fixes `span` as the request that is under way, or with `None` lets the next walk choose anew.
    pub fn seal(&self, span: Option<&Span>) -> io::Result<()> {
        let ledger = &mut *self.ledger();
        let sealed = span.filter(|span| span.start == ledger.cursor.next).map(|span| span.end);
        if sealed == ledger.cursor.sealed { Ok(()) } else { ledger.save(Cursor { sealed, ..ledger.cursor }) }
    }

    /// Takes `span` out of the queue.
    pub fn settle(&self, span: &Span) -> io::Result<()> {
        let ledger = &mut *self.ledger();
        let saved = ledger.save(Cursor { next: span.end.max(ledger.cursor.next), sealed: None, not_before: 0 });
        if saved.is_ok() {
            for segment in &mut ledger.segments {
                let settled = span
                    .by_segment
                    .iter()
                    .find(|(start, _)| *start == segment.start)
                    .map_or(0, |(_, records)| *records);
                segment.records = segment.records.saturating_sub(settled);
                // What the walk passed without finding was damaged.
                if segment.end() <= span.end.entry {
                    self.metrics.dropped.inc_by(std::mem::take(&mut segment.records));
                }
            }
            self.tidy(ledger);
        }
        saved
    }

    pub fn not_before(&self) -> i64 {
        self.ledger().cursor.not_before
    }

    pub fn wait_until(&self, not_before: i64) -> io::Result<()> {
        let ledger = &mut *self.ledger();
        ledger.save(Cursor { not_before, ..ledger.cursor })
    }

    /// The files to sync before a snapshot counts.
    pub fn take_unsynced(&self) -> Vec<File> {
        let ledger = &mut *self.ledger();
        let starts =
            std::mem::take(&mut ledger.unsynced).into_iter().chain(ledger.segments.back().map(|last| last.start));
        let paths = starts
            .map(|start| Segment::new(&self.directory, start).path)
            .chain([self.directory.join("cursor"), self.directory.clone()]);
        paths.filter_map(|path| File::open(path).ok()).collect()
    }
}

/// How many bytes and records from the start of `lines` can join `span`.
fn fitting(lines: &[u8], span: &Span, capacity: Capacity, is_sealed: bool) -> (usize, u64) {
    let (room, all) = (capacity.bytes.saturating_sub(span.bytes), || super::count_lines(lines));
    if is_sealed || (lines.len() <= room && capacity.records == u64::MAX) {
        return (lines.len(), all());
    }
    let ends = memchr::memchr_iter(b'\n', lines).map(|end| end + 1).zip(1..);
    let fits = |&(length, records): &(usize, u64)| {
        span.records + records == 1 || (length <= room && span.records + records <= capacity.records)
    };
    ends.take_while(fits).last().unwrap_or((0, 0))
}

impl Ledger {
    fn records(&self) -> u64 {
        self.segments.iter().map(|segment| segment.records).sum()
    }

    fn bytes(&self) -> u64 {
        let waiting = |segment: &Segment| segment.end().saturating_sub(self.cursor.next.number().max(segment.start));
        self.segments.iter().map(waiting).sum()
    }

    fn save(&mut self, cursor: Cursor) -> io::Result<()> {
        let mut frame = Changes::default();
        frame.raw(&cursor);
        self.cursor_file.write_all_at(frame.frame(), 0)?;
        self.cursor = cursor;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
