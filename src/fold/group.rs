//! One group: what it looks like, and where it stands in its life.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::batch::{Entry, MOST_EXAMPLES, write_fold_start};
use super::tally::{Tally, Timeline};
use super::{Key, Pace};
use crate::record::{Time, write_integer, write_key};

/// Milliseconds since 1970. Wall time, since windows outlast the process.
pub type Millis = i64;

pub fn after(start: Millis, duration: Duration) -> Millis {
    start.saturating_add(duration.as_millis().try_into().unwrap_or(Millis::MAX))
}

/// The part of a group that seldom changes, so it is saved apart from the counts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    key: Key,
    /// JSON: the record without its closing brace, and strings.
    #[serde(with = "serde_bytes")]
    record: Box<[u8]>,
    #[serde(with = "serde_bytes")]
    pattern: Box<[u8]>,
    examples: Vec<Box<[u8]>>,
    /// Sorted.
    agents: Vec<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Its place among the groups, by first appearance.
    pub order: u64,
    /// What has not been let out yet.
    pub pending: Tally,
    /// What has.
    total: u64,
    pub announced: bool,
    /// Until it is announced: when the occurrences that count toward `min_count` arrived.
    recent: VecDeque<(Millis, u64)>,
    since: Option<Time>,
    window_end: Millis,
    last_active: Millis,
    last_sent: Millis,
    timeline: Timeline,
}

#[derive(Debug)]
pub struct Group {
    pub sample: Sample,
    pub counts: Counts,
}

/// What a timer found.
#[derive(PartialEq)]
pub enum Fate {
    Lives,
    Ends,
}

impl Sample {
    pub fn new(entry: &Entry, text: &[u8]) -> Self {
        let (record, pattern) = (text[entry.record.clone()].into(), text[entry.pattern.clone()].into());
        Self { key: entry.key, record, pattern, examples: Vec::new(), agents: Vec::new() }
    }

    /// Stands in for all the groups that a table full of open alerts has no room for.
    pub fn overflow() -> Self {
        let record =
            br#"{"level":"error","message":"too many distinct alerts are open: further ones are counted here""#;
        Self {
            key: Key(0),
            record: record[..].into(),
            pattern: Box::default(),
            examples: Vec::new(),
            agents: Vec::new(),
        }
    }

    /// Returns whether anything was new.
    pub fn learn(&mut self, entry: &Entry, text: &[u8]) -> bool {
        let before = self.examples.len() + self.agents.len();
        for example in entry.examples.iter().flatten().map(|(_, range)| &text[range.clone()]) {
            if self.examples.len() < MOST_EXAMPLES && !self.examples.iter().any(|known| **known == *example) {
                self.examples.push(example.into());
            }
        }
        if let Some((agent, Err(index))) = entry.agent.map(|agent| (agent, self.agents.binary_search(&agent))) {
            self.agents.insert(index, agent);
        }
        self.examples.len() + self.agents.len() > before
    }
}

impl Group {
    pub fn new(sample: Sample, order: u64, now: Millis, pace: &Pace) -> Self {
        Self { sample, counts: Counts { order, window_end: after(now, window(pace)), ..Counts::default() } }
    }

    /// About how much memory it takes, with its places in the table.
    pub fn weight(&self) -> usize {
        let Sample { record, pattern, examples, agents, .. } = &self.sample;
        let text = record.len() + pattern.len() + examples.iter().map(|example| example.len() + 32).sum::<usize>();
        size_of::<Self>() + 128 + text + 8 * agents.len() + self.counts.timeline.weight()
    }

    /// Counts `first` and `repeats`. Returns how many earlier occurrences have lapsed without reaching `min_count`.
    pub fn count(&mut self, first: Tally, entry: &Entry, now: Millis, pace: &Pace, out: &mut Vec<u8>) -> u64 {
        let min_count = min_count(pace);
        self.counts.last_active = now;
        self.counts.timeline.merge(&entry.timeline);
        self.counts.pending.merge(&first);
        if pace.live && !self.counts.announced && min_count <= 1 {
            self.emit(now, pace, out);
        }
        self.counts.pending.merge(&entry.repeats);
        if !pace.live || self.counts.announced {
            return 0;
        }
        self.counts.recent.push_back((now, first.count.saturating_add(entry.repeats.count)));
        let lapsed = self.forget_lapsed(now, pace);
        if self.counts.pending.count >= min_count {
            self.counts.window_end = after(now, window(pace));
            self.emit(now, pace, out);
        }
        lapsed
    }

    pub fn add_to_timeline(&mut self, tally: &Tally) {
        tally.seen.inspect(|[_, last]| self.counts.timeline.add(last.second, tally.count));
    }

    fn forget_lapsed(&mut self, now: Millis, pace: &Pace) -> u64 {
        let mut lapsed = 0;
        while let Some((_, count)) = self.counts.recent.pop_front_if(|(at, _)| after(*at, window(pace)) <= now) {
            lapsed += count;
        }
        self.counts.pending.count = self.counts.pending.count.saturating_sub(lapsed);
        lapsed
    }

    /// When [`Self::tick`] may next have something to do.
    pub fn due(&self, pace: &Pace) -> Millis {
        let timers = [Some(self.counts.window_end), self.resolves_at(pace), self.refreshes_at(pace)];
        timers.into_iter().flatten().min().filter(|_| pace.live).unwrap_or(Millis::MAX)
    }

    fn resolves_at(&self, pace: &Pace) -> Option<Millis> {
        Some(after(self.counts.last_active, pace.alerting?.resolve_after?)).filter(|_| self.counts.announced)
    }

    fn refreshes_at(&self, pace: &Pace) -> Option<Millis> {
        Some(after(self.counts.last_sent, pace.alerting?.refresh?)).filter(|_| self.counts.announced)
    }

    pub fn tick(&mut self, now: Millis, pace: &Pace, out: &mut Vec<u8>) -> Fate {
        let has_come = |time: Option<Millis>| time.is_some_and(|time| time <= now);
        if has_come(self.resolves_at(pace)) {
            self.flush(now, pace, out);
            self.write(pace, b",\"resolved\":true", out);
            return Fate::Ends;
        }
        if self.counts.window_end <= now {
            self.counts.window_end = after(now, window(pace));
            let is_silent = !self.counts.announced && min_count(pace) > 1;
            let lives =
                if is_silent { after(self.counts.last_active, window(pace)) > now } else { self.flush(now, pace, out) };
            if !lives && self.resolves_at(pace).is_none() {
                return Fate::Ends;
            }
        }
        if has_come(self.refreshes_at(pace)) {
            self.emit(now, pace, out);
        }
        Fate::Lives
    }

    /// Lets out what is pending, unless the group has yet to reach `min_count`. Returns whether it did.
    pub fn flush(&mut self, now: Millis, pace: &Pace, out: &mut Vec<u8>) -> bool {
        let least = if self.counts.announced { 1 } else { min_count(pace).max(1) };
        (self.counts.pending.count >= least).then(|| self.emit(now, pace, out)).is_some()
    }

    fn emit(&mut self, now: Millis, pace: &Pace, out: &mut Vec<u8>) {
        let counts = &mut self.counts;
        counts.total = counts.total.saturating_add(counts.pending.count);
        counts.since = counts.since.or(counts.pending.seen.map(|[first, _]| first)).or(Time::from_second(now / 1000));
        (counts.announced, counts.last_sent, counts.recent) = (true, now, VecDeque::new());
        self.write(pace, b"", out);
        (self.counts.pending, self.counts.timeline) = Default::default();
    }

    fn write(&self, pace: &Pace, more: &[u8], out: &mut Vec<u8>) {
        let Self { sample, counts } = self;
        out.extend_from_slice(&sample.record);
        write_fold_start(sample.key, out);
        counts.pending.write(out);
        if !sample.pattern.is_empty() {
            write_key("pattern", out);
            out.extend_from_slice(&sample.pattern);
        }
        if !sample.examples.is_empty() {
            write_key("examples", out);
            out.push(b'[');
            out.extend(sample.examples.join(&b','));
            out.push(b']');
        }
        if !sample.agents.is_empty() {
            write_key("agents", out);
            write_integer(sample.agents.len() as u64, out);
        }
        if let Some(since) = counts.since.filter(|_| pace.alerting.is_some()) {
            write_key("total", out);
            write_integer(counts.total, out);
            write_key("since", out);
            since.write(out);
        }
        counts.timeline.write(out);
        out.extend_from_slice(more);
        out.extend_from_slice(b"}}\n");
    }
}

fn window(pace: &Pace) -> Duration {
    pace.window.unwrap_or(Pace::DEFAULT_WINDOW)
}

fn min_count(pace: &Pace) -> u64 {
    pace.alerting.map_or(0, |alerting| alerting.min_count)
}
