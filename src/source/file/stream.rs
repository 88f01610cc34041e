//! One log through all its rotations: its generations, oldest first, and the framer that they share.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracing::{error, warn};

use super::content::{Piece, Reading};
use super::fingerprint::Likeness;
use super::generation::{Generation, Loss, Presence, Role};
use crate::metrics::Metrics;
use crate::parse::frame::{Framer, Patience};
use crate::record::grouped;
use crate::source::decode::{self, Stop};
use crate::source::{Backlog, Block, Origin};
use crate::state::{Changes, os_path};

pub const STREAMS: &str = "streams";
pub const FILES: &str = "files";

/// How long a file that was rotated or deleted is read for late writes.
pub const LATE_WRITES: Duration = Duration::from_secs(5);
/// No notification comes for a file that has left the watched directories.
const UNLISTED_POLL: Duration = Duration::from_millis(100);
/// How long a deleted file may keep its disk space while the sinks take nothing.
const LONGEST_HOLD: Duration = Duration::from_secs(600);
/// How long, and how many, lost generations are remembered in case a copy turns up.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
const MOST_REMEMBERED: usize = 8;
/// A record that grows past this is not saved again with every read, since reading it again gives the same.
const WORTH_SAVING: usize = 64 << 10;

/// The part that is saved.
#[derive(Serialize, Deserialize)]
pub struct Head {
    /// The live file: without links, and as the user would name it.
    #[serde(with = "os_path")]
    pub path: PathBuf,
    #[serde(with = "os_path")]
    pub label: PathBuf,
    pub framer: Framer,
    /// That of the text which the framer holds.
    pub backlog: Option<Backlog>,
    /// The key of the generation that the framer was last fed from.
    pub fed_from: u64,
}

pub struct Stream {
    pub key: u64,
    pub head: Head,
    pub generations: Vec<Generation>,
    /// `None` while no selection wants it.
    pub selection: Option<usize>,
    pub origin: Arc<Origin>,
    pub is_unsaved: bool,
    /// Generations whose entries are to be deleted.
    pub dropped: Vec<u64>,
    /// Since when every look has found nothing.
    idle_since: Option<Instant>,
}

pub struct Turn<'t> {
    pub block: &'t mut Block,
    pub now: Instant,
    pub follow: bool,
    pub metrics: &'t Metrics,
}

/// What a stream wants after a turn.
#[derive(Debug, PartialEq)]
pub enum Next {
    Turn,
    /// What was listed is no longer true.
    Scan,
    Rest {
        until: Option<Instant>,
    },
}

impl Stream {
    pub fn new(key: u64, head: Head) -> Self {
        let (generations, dropped, origin) = Default::default();
        Self { key, head, generations, selection: None, origin, is_unsaved: false, dropped, idle_since: None }
    }

    pub fn reading(&self, follow: bool) -> Reading {
        Reading { encoding: self.origin.dialect.encoding, may_grow: follow }
    }

    pub fn take_turn(&mut self, turn: &mut Turn<'_>) -> Next {
        let found_before = turn.block.frames.all().len();
        let next = self.advance(turn).unwrap_or(Next::Scan);
        let held = || self.head.framer.held() + self.generations.iter().map(|it| it.cursor.lines.held()).sum::<usize>();
        if turn.block.frames.all().len() > found_before || !self.dropped.is_empty() || held() <= WORTH_SAVING {
            self.save(&mut turn.block.changes);
        }
        next
    }

    /// `None` asks for a scan.
    fn advance(&mut self, turn: &mut Turn<'_>) -> Option<Next> {
        self.verify_before_comparing(turn)?;
        self.identify(turn)?;
        for index in 0..self.generations.len() {
            let generation = &self.generations[index];
            let is_due = generation.is_stirred
                || matches!(generation.presence, Presence::Unlisted { .. })
                || self.idle_since.is_some()
                    && generation.content.is_some()
                    && generation.cursor.path == self.head.path;
            if generation.loss().is_some() {
                self.settle(index, turn);
            } else if generation.cursor.role == Role::Read && is_due && self.read(index, turn)? {
                return Some(Next::Turn);
            }
            if self.retire(index, turn) {
                return Some(Next::Turn);
            }
        }
        self.forget(turn.now);
        Some(Next::Rest { until: self.flush_if_due(turn).into_iter().chain(self.next_look(turn.now)).min() })
    }

    /// Reads once, and says whether the file may hold more. `None` asks for a scan.
    fn read(&mut self, index: usize, turn: &mut Turn<'_>) -> Option<bool> {
        let reading = self.reading(turn.follow);
        let Self { generations, head, origin, .. } = self;
        let generation = &mut generations[index];
        let was_closed = generation.content.is_none();
        if let Err(error) = generation.open(reading) {
            return report(generation, head, &error, turn).map(|()| false);
        }
        let (cursor, content) = (&mut generation.cursor, generation.content.as_mut()?);
        let backlog = cursor.backlog.filter(|&(_, size)| !content.is_plain() || cursor.read.offset < size);
        let room = turn.block.room();
        let wanted = backlog
            .filter(|_| content.is_plain())
            .map_or(room.len(), |(_, size)| (size - cursor.read.offset).min(room.len() as u64) as usize);
        let is_same = !was_closed || cursor.read.offset == 0 || cursor.read.compare(content) == Likeness::Continues;
        let Piece { window, length, stop } = content.read(cursor.read.offset, &mut room[..wanted]);
        if let (None, Stop::Failed(error)) = (&window, &stop) {
            return report(generation, head, error, turn).map(|()| false);
        }
        let Some(window) = window.filter(|window| is_same && cursor.read.is_after(Some(window))) else {
            generation.lose(Loss::Truncated, turn.now);
            return None;
        };
        let (stored_read, backlog) =
            (content.stored(cursor.read.offset + length as u64), backlog.map(|(backlog, _)| backlog));
        let progress = stored_read.saturating_sub(std::mem::replace(&mut cursor.stored_read, stored_read));
        turn.metrics.bytes_read.inc_by(progress);
        turn.metrics.lag_bytes.set((turn.metrics.lag_bytes.get() - progress.cast_signed()).max(0));
        if length > 0 {
            // Text from long before the start must not pass for new by leaving together with new lines.
            let is_long_past = |held: Backlog| held.started - held.modified > LATE_WRITES.as_secs().cast_signed();
            if head.backlog.is_some_and(is_long_past) && backlog.is_none() && !cursor.lines.is_mid_line() {
                turn.block
                    .frame(0, origin, head.backlog, |_, out| head.framer.flush(Patience::Short, &origin.dialect, out));
            }
            turn.block.frame(length, origin, backlog, |bytes, out| {
                if std::mem::replace(&mut head.fed_from, generation.key) != generation.key && cursor.read.offset == 0 {
                    head.framer.next_file(out);
                }
                cursor.read.advance(window, bytes);
                cursor.lines.feed(bytes, &mut head.framer, &origin.dialect, out);
            });
            (head.backlog, generation.is_unsaved, self.idle_since) = (backlog, true, None);
            // What was written long before it was found is no sign of life.
            generation.last_change =
                if stored_read > cursor.stat.size { Some(turn.now) } else { generation.last_change.map(|_| turn.now) };
        }
        generation.is_stirred = matches!(stop, Stop::Full);
        if !generation.is_stirred && !content.is_plain() {
            cursor.backlog = None;
            generation.content.take_if(|content| content.is_compressed() && generation.presence == Presence::Listed);
        }
        match stop {
            Stop::Failed(error) => report(generation, head, &error, turn)?,
            _ => generation.is_reported = false,
        }
        Some(generation.is_stirred)
    }

    /// Ends the last line of a file that nobody writes to any more, and lets go of it if it has no name.
    /// Returns whether it did let go.
    fn retire(&mut self, index: usize, turn: &mut Turn<'_>) -> bool {
        let generation = &mut self.generations[index];
        let is_quiet = generation.last_change.is_none_or(|at| turn.now >= at + LATE_WRITES);
        match generation.presence {
            Presence::Unlisted { .. } if is_quiet => {
                generation.cursor.stat.size = generation.cursor.stored_read;
                generation.lose(Loss::Vanished, turn.now);
                return true;
            }
            Presence::Listed if !turn.follow || (is_quiet && generation.cursor.path != self.head.path) => {
                generation.content.take_if(|_| !turn.follow);
                self.end_line(index, turn.block);
            }
            _ => {}
        }
        false
    }

    fn end_line(&mut self, index: usize, block: &mut Block) {
        let (generation, dialect) = (&mut self.generations[index], &self.origin.dialect);
        if generation.cursor.lines.is_mid_line() {
            block.frame(0, &self.origin, self.head.backlog, |_, out| {
                generation.cursor.lines.finish(&mut self.head.framer, dialect, out)
            });
            (generation.is_unsaved, self.idle_since) = (true, None);
        }
    }

    /// Deals with a generation that is lost and has no heir.
    fn settle(&mut self, index: usize, turn: &mut Turn<'_>) {
        let is_alone = self.generations.iter().all(|it| it.loss().is_some());
        let generation = &mut self.generations[index];
        // A whole stream that is missing after a start may be on a volume that has yet to be mounted.
        if generation.cursor.is_settled
            || (is_alone
                && generation.loss() == Some(Loss::WhileDown)
                && generation.unread() == 0
                && !generation.cursor.lines.is_mid_line())
        {
            return;
        }
        let (unread, label) = (generation.unread(), self.head.label.display());
        if unread > 0 {
            turn.metrics.abandoned_bytes.inc_by(unread);
            warn!(
                "{} bytes of {label} were deleted or truncated before they could be read: keep rotated files for longer",
                grouped(unread)
            );
        } else if generation.loss() == Some(Loss::WhileDown) && generation.cursor.path == self.head.path {
            warn!(
                "the file that was {label} has gone while tailfold was down: any lines written to it in between are lost"
            );
        }
        (generation.cursor.is_settled, generation.is_unsaved) = (true, true);
        self.end_line(index, turn.block);
    }

    /// Flushes the framer if it has waited long enough, and otherwise says when it will have.
    fn flush_if_due(&mut self, turn: &mut Turn<'_>) -> Option<Instant> {
        loop {
            let Some(patience) = self.head.framer.patience() else { return self.idle_since.take().and(None) };
            // The rest of a line is on its way, and it may continue the record.
            let is_mid_line = self.generations.iter().any(|it| it.cursor.lines.is_mid_line());
            let due = *self.idle_since.get_or_insert(turn.now)
                + if is_mid_line { 10 * Patience::Short.duration() } else { Duration::ZERO }.max(patience.duration());
            if turn.follow && turn.now < due {
                return Some(due);
            }
            self.flush(patience, turn.block);
        }
    }

    fn flush(&mut self, waited: Patience, block: &mut Block) {
        self.is_unsaved |= self.head.framer.patience().is_some();
        block.frame(0, &self.origin, self.head.backlog, |_, out| {
            self.head.framer.flush(waited, &self.origin.dialect, out)
        });
    }

    fn next_look(&self, now: Instant) -> Option<Instant> {
        let look = |it: &Generation| match it.presence {
            Presence::Unlisted { .. } => Some(now + UNLISTED_POLL),
            Presence::Listed
                if it.cursor.path != self.head.path
                    && (it.cursor.lines.is_mid_line() || it.cursor.role == Role::New) =>
            {
                it.last_change.map(|at| at + LATE_WRITES).filter(|&at| at > now)
            }
            Presence::Listed => None,
            Presence::Lost { since, .. } => Some(since + REMEMBERED_FOR),
        };
        self.generations.iter().filter_map(look).min()
    }

    fn forget(&mut self, now: Instant) {
        let mut surplus =
            self.generations.iter().filter(|it| it.loss().is_some()).count().saturating_sub(MOST_REMEMBERED);
        let is_forgotten = |it: &mut Generation| {
            let Presence::Lost { since, .. } = it.presence else { return false };
            let is_surplus = surplus > 0;
            surplus = surplus.saturating_sub(1);
            is_surplus || now >= since + REMEMBERED_FOR || it.cursor.read.offset == 0
        };
        self.dropped.extend(self.generations.extract_if(.., is_forgotten).map(|it| it.key));
    }

    /// Lets go of deleted files that have been held for too long. It runs even while no block can be had.
    pub fn release_deleted(&mut self, now: Instant) {
        for generation in &mut self.generations {
            let Some(content) = generation.content.as_ref().filter(|_| generation.presence != Presence::Listed) else {
                continue;
            };
            generation.cursor.stat.size = content.size().unwrap_or(0);
            let is_overdue = |since: Instant| now >= since.max(generation.last_change.unwrap_or(since)) + LONGEST_HOLD;
            if matches!(generation.presence, Presence::Unlisted { since } if is_overdue(since))
                && content.deleted_at().is_some()
            {
                generation.lose(Loss::Vanished, now);
            }
        }
    }

    /// Emits all that is held, for a shutdown. The live file's unterminated line stays if a restart can finish it.
    pub fn close(&mut self, keeps_live_line: bool, turn: &mut Turn<'_>) {
        self.release_deleted(turn.now);
        for index in 0..self.generations.len() {
            let generation = &mut self.generations[index];
            if generation.content.as_ref().is_some_and(|content| content.deleted_at().is_some())
                && generation.unread() > 0
            {
                generation.lose(Loss::Vanished, turn.now);
                self.settle(index, turn);
            } else if !(keeps_live_line
                && generation.presence == Presence::Listed
                && (generation.cursor.path == self.head.path || generation.unread() > 0))
            {
                self.end_line(index, turn.block);
            }
        }
        if self.generations.iter().all(|it| it.unread() == 0) || !keeps_live_line {
            self.flush(Patience::Long, turn.block);
        }
        self.save(&mut turn.block.changes);
    }

    /// Whether only the fingerprints of its files are left.
    pub fn is_gone(&self) -> bool {
        self.generations.iter().all(|it| it.loss().is_some() && it.cursor.is_settled)
    }

    /// Returns its key, since it needs a turn to save that.
    pub fn forget_all(&mut self) -> u64 {
        self.dropped.extend(self.generations.drain(..).map(|it| it.key));
        self.key
    }

    pub fn is_spent(&self) -> bool {
        self.generations.is_empty() && self.head.framer.patience().is_none()
    }

    /// The head and the cursors are only ever saved together, so they always fit each other.
    pub fn save(&mut self, changes: &mut Changes) {
        let mut has_changed = std::mem::take(&mut self.is_unsaved) || !self.dropped.is_empty();
        self.dropped.drain(..).for_each(|key| changes.delete(FILES, &key));
        for generation in self.generations.iter_mut().filter(|it| it.is_unsaved) {
            changes.put(FILES, &generation.key, &generation.cursor);
            (generation.is_unsaved, has_changed) = (false, true);
        }
        if has_changed {
            let order: Vec<_> = self.generations.iter().map(|it| it.key).collect();
            changes.set(STREAMS, &self.key, Some(&(&self.head, order)).filter(|_| !self.is_spent()));
        }
    }
}

/// Says once why a file cannot be read. It is tried again at every scan. `None` asks for a scan.
pub fn report(generation: &mut Generation, head: &Head, error: &io::Error, turn: &Turn<'_>) -> Option<()> {
    if error.kind() == io::ErrorKind::NotFound && turn.follow {
        return None;
    }
    generation.is_stirred = false;
    if !std::mem::replace(&mut generation.is_reported, true) {
        let name = generation.cursor.path.file_name().filter(|_| generation.cursor.path != head.path);
        error!(target: "input", "cannot read {}: {}", name.map_or(head.label.clone(), |name| head.label.with_file_name(name)).display(), decode::explain(error));
        turn.metrics.unreadable_inputs.inc();
    }
    Some(())
}
