//! Matches what a scan finds with what is known.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use tracing::error;

use super::{Scan, Tailer};
use crate::enrich::kubernetes_fields;
use crate::parse::frame::Framer;
use crate::record::FieldPath;
use crate::source::file::content::{Content, Reading};
use crate::source::file::discovery::{Chosen, Found, Listing};
use crate::source::file::generation::{Generation, Loss, Presence, Role};
use crate::source::file::names::{self, Age};
use crate::source::file::stream::{Head, LATE_WRITES, Stream};
use crate::source::{Backlog, Origin};
use crate::state::FileId;

/// Files that live for a moment must not fill the memory with their remembrance.
const MOST_GONE_STREAMS: usize = if cfg!(test) { 10 } else { 2000 };

impl Tailer {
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
                    None if stream.selection.is_none() && generation.loss().is_some() => {}
                    None if stream.selection.is_none() => {
                        generation.lose(Loss::WhileDown, now);
                        // It is no longer wanted, so nothing in it is missed.
                        generation.cursor.is_settled = true;
                    }
                    None if generation.presence == Presence::Listed
                        || (scan != Scan::Later && generation.loss().is_some() && !cursor.is_settled) =>
                    {
                        let reading = Reading { encoding: stream.origin.dialect.encoding, may_grow: self.files.follow };
                        if generation.content.is_none()
                            && cursor.role == Role::Read
                            && let Some(path) = cursor.id.find_beside(&cursor.path)
                        {
                            generation.content =
                                Content::open(&path, cursor.id, reading).ok().filter(|_| is_surely_same);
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
        let mut by_live: HashMap<_, _> =
            self.streams.values().map(|stream| (stream.head.path.clone(), stream.key)).collect();
        let first_new_key = self.next_key;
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
        let gone = self.streams.values_mut().rev().filter(|stream| stream.is_gone());
        due.extend(gone.skip(MOST_GONE_STREAMS).map(Stream::forget_all));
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
}
