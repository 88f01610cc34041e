//! All the streams: matches what a scan finds with what is known, and gives each stream its turn.
//!
//! It never waits and is told the time, so scans and turns alone make it correct.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use tracing::{error, info};

use super::Files;
use super::discovery::{Chosen, Found, Listing, OwnFiles};
use super::generation::{Cursor, Generation, Loss, Presence, Role};
use super::names::{self, Age};
use super::stream::{FILES, Head, LATE_WRITES, Next, STREAMS, Stream, Turn};
use crate::enrich::kubernetes_fields;
use crate::metrics::Metrics;
use crate::parse::frame::Framer;
use crate::record::FieldPath;
use crate::source::{Backlog, Block, Origin};
use crate::state::{FileId, Saved};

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

    /// Returns the directories that are worth watching.
    pub fn scan(&mut self, now: Instant) -> HashMap<PathBuf, (FileId, bool)> {
        let (scan, files) = (std::mem::replace(&mut self.next_scan, Scan::Later), Arc::clone(&self.files));
        if scan != Scan::Later {
            self.own.set_paths(&files.own);
        }
        let mut listing = Listing::of(&files.selections, &mut self.own, !files.follow);
        let is_labelled = files.follow || listing.files.len() > 1;
        if scan != Scan::Later {
            for stream in self.streams.values_mut() {
                stream.selection = files.selections.iter().position(|selection| selection.selects(&stream.head.label));
            }
        }
        if files.follow || files.resumes {
            let known = self
                .streams
                .values()
                .filter_map(|it| Some((it.head.path.as_path(), it.head.label.as_path(), it.selection?)));
            listing.add_siblings(known, &files.selections, &mut self.own);
        }
        for (path, error) in listing.problems.drain(..) {
            if self.reported.len() < 100_000 && self.reported.insert(path.clone()) {
                error!(target: "input", "cannot read {}: {error}", path.display());
                self.metrics.unreadable_inputs.inc();
            }
        }
        let unknown = self.match_known(listing.files, scan, now);
        self.admit(unknown, scan, now);
        self.review(scan, is_labelled, now);
        listing.directories
    }

    /// A file stays with its generation wherever it is moved. Returns the files that have none.
    fn match_known(&mut self, found: Vec<Found>, scan: Scan, now: Instant) -> Vec<Found> {
        let mut by_id: HashMap<FileId, usize> =
            found.iter().enumerate().map(|(index, found)| (found.id, index)).collect();
        let mut found: Vec<_> = found.into_iter().map(Some).collect();
        for stream in self.streams.values_mut() {
            for generation in stream.generations.iter_mut().rev().filter(|it| it.loss() != Some(Loss::Truncated)) {
                let cursor = &generation.cursor;
                // Where there is no time of birth, an inode may have passed to another file since it was last open.
                let is_surely_same = cursor.id.born.is_some() || generation.content.is_some() || cursor.read.offset > 0;
                let listed = by_id.remove(&cursor.id).map(|index| &mut found[index]);
                match listed.and_then(|slot| slot.take_if(|found| is_surely_same || found.path == cursor.path)) {
                    Some(found) => {
                        stream.selection = stream.selection.or(Some(found.selection));
                        generation.is_named = found.chosen == Chosen::ByName;
                        generation.relist(found.path, found.stat, now);
                    }
                    None if stream.selection.is_none() => generation.lose(Loss::WhileDown, now),
                    None if generation.presence == Presence::Listed
                        || (scan != Scan::Later && generation.loss().is_some() && !cursor.is_settled) =>
                    {
                        let reading = super::content::Reading {
                            encoding: stream.origin.dialect.encoding,
                            may_grow: self.files.follow,
                        };
                        if generation.content.is_none()
                            && cursor.role == Role::Read
                            && let Some(path) = cursor.id.find_beside(&cursor.path)
                        {
                            generation.content = super::content::Content::open(&path, cursor.id, reading)
                                .ok()
                                .filter(|_| is_surely_same);
                        }
                        if generation.content.is_some() {
                            (generation.presence, generation.last_change, generation.is_stirred) =
                                (Presence::Unlisted { since: now }, Some(now), true);
                        } else if generation.loss().is_none() {
                            generation.lose(Loss::Vanished, now);
                        }
                    }
                    None => {}
                }
            }
        }
        found.into_iter().flatten().collect()
    }

    /// Gives each unknown file a generation in the stream that its name points to.
    fn admit(&mut self, unknown: Vec<Found>, scan: Scan, now: Instant) {
        if unknown.is_empty() {
            return;
        }
        self.index_paths();
        let present: HashSet<&Path> = unknown.iter().map(|found| found.path.as_path()).collect();
        let place = |found: &Found| {
            let twin =
                names::uncompressed(&found.path).and_then(|twin| self.streams.get(self.by_path.get(twin.as_os_str())?));
            let is_known = |live: &Path| self.by_path.contains_key(live.as_os_str()) || present.contains(live);
            match (twin, names::rotated(&found.path)) {
                (Some(stream), rotated) => {
                    (stream.head.path.clone(), rotated.map_or(Age::Retired, |rotated| rotated.age))
                }
                (_, Some(rotated)) if rotated.is_certain || is_known(&rotated.live) => (rotated.live, rotated.age),
                _ => (found.path.clone(), Age::Live),
            }
        };
        let places: Vec<_> = unknown.iter().map(place).collect();
        let by_live: HashMap<_, _> =
            self.streams.values().map(|stream| (stream.head.path.clone(), stream.key)).collect();
        let (mut by_live, first_new_key) = (by_live, self.next_key);
        let mut placed = Vec::new();
        for (found, (live, age)) in unknown.into_iter().zip(places) {
            let key = *by_live.entry(live).or_insert_with_key(|live| {
                let label = live
                    .file_name()
                    .filter(|_| age != Age::Live)
                    .map_or(found.label.clone(), |name| found.label.with_file_name(name));
                let head =
                    Head { framer: Framer::for_file(&label), path: live.clone(), label, backlog: None, fed_from: 0 };
                self.streams.insert(self.next_key, Stream::new(self.next_key, head));
                self.next_key += 1;
                self.next_key - 1
            });
            placed.push((key, age, found));
        }
        placed.sort_by(|(a_key, a_age, _), (b_key, b_age, _)| (a_key, a_age).cmp(&(b_key, b_age)));
        let started = jiff::Timestamp::now().as_second();
        for (key, age, found) in placed {
            let Some(stream) = self.streams.get_mut(&key) else { continue };
            let (selection, chosen, stat) = (&self.files.selections[found.selection], found.chosen, found.stat);
            if stream.selection.is_none() {
                stream.selection = Some(found.selection);
                stream.origin = Arc::new(Origin { dialect: Arc::clone(&selection.dialect), ..Origin::default() });
            }
            let is_fresh = started - stat.modified.0 <= LATE_WRITES.as_secs().cast_signed();
            let mut generation =
                Generation::found(self.next_key, found, (is_fresh || scan == Scan::Later).then_some(now));
            self.next_key += 1;
            generation.is_named = chosen == Chosen::ByName;
            let is_unwanted_past = chosen == Chosen::AsSibling && scan != Scan::Later && key >= first_new_key;
            if is_unwanted_past || (scan == Scan::VeryFirst && selection.from_end) {
                generation.skip_content(stream.reading(self.files.follow));
                generation.content.take_if(|_| is_unwanted_past || self.open_files >= self.most_open_files);
                self.open_files += usize::from(generation.content.is_some());
            } else if scan == Scan::VeryFirst && stat.size > 0 {
                generation.cursor.backlog = Some((Backlog { started, modified: stat.modified.0 }, stat.size));
            }
            // Among those that have not been begun, names decide the order.
            let age_of = |it: &Generation| {
                names::rotated(&it.cursor.path)
                    .filter(|_| it.cursor.path != stream.head.path)
                    .map_or(Age::Live, |rotated| rotated.age)
            };
            let is_later =
                |it: &&Generation| it.presence == Presence::Listed && it.cursor.read.offset == 0 && age_of(it) > age;
            let later = stream.generations.iter().rev().take_while(is_later).count();
            stream.generations.insert(stream.generations.len() - later, generation);
        }
    }

    fn index_paths(&mut self) {
        self.by_path.clear();
        for stream in self.streams.values() {
            let paths = stream.generations.iter().map(|it| &it.cursor.path).chain([&stream.head.path]);
            self.by_path.extend(paths.map(|path| (path.as_os_str().to_owned(), stream.key)));
        }
    }

    /// Queues the streams that have something to do, and opens their files before those can vanish.
    fn review(&mut self, scan: Scan, is_labelled: bool, now: Instant) {
        self.open_files = self.count_open_files();
        let (mut lag, mut listed, mut binary, mut has_moved, mut due) = (0, 0, 0, false, Vec::new());
        for stream in self.streams.values_mut() {
            let Some(selection) = stream.selection.map(|index| &self.files.selections[index]) else {
                due.extend((scan != Scan::Later).then_some(stream.key));
                continue;
            };
            if scan != Scan::Later || (is_labelled && stream.origin.file.is_none()) {
                let (label, dialect) = (&stream.head.label, Arc::clone(&selection.dialect));
                let file = is_labelled.then(|| FieldPath::new(&label.to_string_lossy()).name().to_owned());
                let kubernetes = kubernetes_fields(&stream.head.path).or_else(|| kubernetes_fields(label));
                stream.origin = Arc::new(Origin { dialect, file, kubernetes, agent: None });
            }
            stream.release_deleted(now);
            let (reading, mut is_due) =
                (stream.reading(self.files.follow), scan != Scan::Later || self.stale.contains(&stream.key));
            for generation in &mut stream.generations {
                let is_listed = generation.presence == Presence::Listed;
                if self.files.follow
                    && generation.content.is_none()
                    && generation.cursor.role == Role::New
                    && is_listed
                    && self.open_files < self.most_open_files
                {
                    self.open_files += usize::from(generation.open(reading).is_ok());
                }
                has_moved |= generation.is_unsaved;
                is_due |= generation.is_stirred
                    || generation.is_unsaved
                    || (generation.loss() == Some(Loss::Vanished) && !generation.cursor.is_settled);
                lag += if generation.loss().is_none() { generation.unread() } else { 0 };
                listed += i64::from(is_listed);
                binary += usize::from(is_listed && generation.cursor.role == Role::Binary);
            }
            due.extend(is_due.then_some(stream.key));
        }
        if has_moved || scan != Scan::Later {
            self.index_paths();
        }
        self.stale.clear();
        due.into_iter().for_each(|key| self.enqueue(key));
        self.metrics.lag_bytes.set(lag.cast_signed());
        self.metrics.files.set(listed);
        if self.files.follow && binary > 2 * self.binary_files {
            self.binary_files = binary;
            self.report_binary_files();
        }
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
