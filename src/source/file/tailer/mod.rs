//! All the streams, and whose turn it is.
//!
//! It never waits and is told the time, so scans and turns alone make it correct.

mod reconcile;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use tracing::info;

use super::Files;
use super::discovery::OwnFiles;
use super::generation::{Cursor, Generation, Loss, Presence, Role};
use super::stream::{FILES, Head, Next, STREAMS, Stream, Turn};
use crate::metrics::Metrics;
use crate::source::Block;
use crate::state::Saved;

/// Holds one entry, once the first scan has been committed.
const BEGUN: &str = "begun";

#[derive(Clone, Copy, PartialEq)]
enum Scan {
    /// The first on this state directory.
    VeryFirst,
    /// The first since the start or a change of settings.
    First,
    Later,
}

pub struct Tailer {
    files: Arc<Files>,
    metrics: Arc<Metrics>,
    own: OwnFiles,
    streams: BTreeMap<u64, Stream>,
    /// The streams by the path of their live file and of every listed generation.
    by_path: HashMap<OsString, u64>,
    next_key: u64,
    next_scan: Scan,
    ready: VecDeque<u64>,
    queued: HashSet<u64>,
    /// Streams that have asked for a scan, and get no turn before it.
    stale: HashSet<u64>,
    timers: BTreeSet<(Instant, u64)>,
    timer_of: HashMap<u64, Instant>,
    /// All that the very first scan found must be committed at once, or a crash would split it in two.
    owes_beginning: bool,
    open_files: usize,
    most_open_files: usize,
    reported: HashSet<PathBuf>,
    binary_files: usize,
}

impl Tailer {
    pub fn new(
        files: Arc<Files>,
        saved: &Saved,
        was_damaged: bool,
        most_open_files: usize,
        metrics: Arc<Metrics>,
        now: Instant,
    ) -> Self {
        let mut cursors: HashMap<u64, Cursor> = saved.get(FILES).collect();
        let mut next_key = cursors.keys().max().map_or(1, |key| key + 1);
        let mut streams = BTreeMap::new();
        for (key, (head, order)) in saved.get::<u64, (Head, Vec<u64>)>(STREAMS) {
            let restored = |key| {
                Some(Generation::restored(
                    key,
                    cursors.remove(&key)?,
                    Presence::Lost { since: now, how: Loss::WhileDown },
                ))
            };
            streams.entry(key).or_insert(Stream::new(key, head)).generations =
                order.into_iter().filter_map(restored).collect();
            next_key = next_key.max(key + 1);
        }
        let has_begun = was_damaged || saved.get::<u8, bool>(BEGUN).next().is_some();
        let (own, by_path, ready, queued, stale, timers, timer_of, reported) = Default::default();
        let next_scan = if has_begun { Scan::First } else { Scan::VeryFirst };
        Self {
            files,
            metrics,
            own,
            streams,
            by_path,
            next_key,
            next_scan,
            ready,
            queued,
            stale,
            timers,
            timer_of,
            owes_beginning: !has_begun,
            open_files: 0,
            most_open_files,
            reported,
            binary_files: 0,
        }
    }

    pub fn reconfigure(&mut self, files: Arc<Files>) {
        self.files = files;
        if self.next_scan == Scan::Later {
            self.next_scan = Scan::First;
        }
    }

    pub fn wants_scan(&self) -> bool {
        !self.stale.is_empty() || self.next_scan != Scan::Later
    }

    pub fn report_binary_files(&self) {
        let all = self
            .streams
            .values()
            .flat_map(|stream| stream.generations.iter().map(move |generation| (stream, generation)));
        let mut binary = all.filter(|(_, it)| it.cursor.role == Role::Binary && it.presence == Presence::Listed);
        if let Some((first, _)) = binary.next() {
            info!(
                "skipped {} binary file(s), such as {}; name a file outright to have it read",
                1 + binary.count(),
                first.head.label.display()
            );
        }
    }

    fn count_open_files(&self) -> usize {
        self.streams.values().flat_map(|stream| &stream.generations).filter(|it| it.content.is_some()).count()
    }

    /// Closes a quarter of the allowance, starting with the files that have been read and have been quiet longest.
    fn close_idle_files(&mut self) {
        let all = self.streams.values_mut().flat_map(|stream| &mut stream.generations);
        let mut open: Vec<_> = all.filter(|it| it.content.is_some() && it.presence == Presence::Listed).collect();
        open.sort_by_key(|it| (it.is_stirred, it.last_change));
        let surplus = self.open_files.saturating_sub(self.most_open_files * 3 / 4);
        open.into_iter().take(surplus).for_each(|generation| generation.content = None);
        self.open_files = self.count_open_files();
    }

    /// Takes a hint that the file at `path` has been written to.
    pub fn stir(&mut self, path: &Path) {
        let Some(stream) = self.by_path.get(path.as_os_str()).and_then(|key| self.streams.get_mut(key)) else { return };
        let named = stream
            .generations
            .iter_mut()
            .filter(|it| it.loss().is_none() && it.cursor.path.as_os_str() == path.as_os_str());
        named.for_each(|generation| generation.is_stirred = true);
        let key = stream.key;
        self.enqueue(key);
    }

    fn enqueue(&mut self, key: u64) {
        if !self.stale.contains(&key) && self.queued.insert(key) {
            self.ready.push_back(key);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn has_work(&mut self, now: Instant) -> bool {
        while let Some(&(_, key)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            self.timer_of.remove(&key);
            self.enqueue(key);
        }
        !self.ready.is_empty() || self.owes_beginning
    }

    /// Gives the waiting streams their turns until `block` is full. When following, a busy one goes to the back.
    pub fn fill(&mut self, block: &mut Block, now: Instant) {
        if std::mem::take(&mut self.owes_beginning) {
            block.changes.put(BEGUN, &0_u8, &true);
            self.streams.values_mut().for_each(|stream| stream.save(&mut block.changes));
        }
        let (follow, metrics) = (self.files.follow, Arc::clone(&self.metrics));
        while !block.is_full()
            && let Some(key) = self.ready.pop_front()
        {
            self.queued.remove(&key);
            let Some(stream) = self.streams.get_mut(&key) else { continue };
            let open = |stream: &Stream| stream.generations.iter().filter(|it| it.content.is_some()).count();
            let was_open = open(stream);
            let next = stream.take_turn(&mut Turn { block, now, follow, metrics: &metrics });
            self.open_files = (self.open_files + open(stream)).saturating_sub(was_open);
            match next {
                Next::Turn if follow => self.enqueue(key),
                Next::Turn => self.ready.push_front(key),
                Next::Scan => _ = self.stale.insert(key),
                Next::Rest { .. } if stream.is_spent() => drop(self.streams.remove(&key)),
                // An earlier timer that is still set only brings a turn too many.
                Next::Rest { until: Some(due) } if self.timer_of.get(&key).is_none_or(|&set| due < set) => {
                    self.timer_of.insert(key, due).inspect(|&set| _ = self.timers.remove(&(set, key)));
                    self.timers.insert((due, key));
                }
                Next::Rest { .. } => {}
            }
            if self.open_files > self.most_open_files {
                self.close_idle_files();
            }
        }
    }

    /// Emits what the streams hold, for a shutdown, until `block` is full. Returns whether all are closed.
    pub fn close(&mut self, keeps_live_lines: bool, block: &mut Block, now: Instant) -> bool {
        while !block.is_full()
            && let Some((_, mut stream)) = self.streams.pop_first()
        {
            stream.close(keeps_live_lines, &mut Turn { block, now, follow: self.files.follow, metrics: &self.metrics });
        }
        self.streams.is_empty()
    }
}
