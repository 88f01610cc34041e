//! A sink's open groups. It is capped in bytes, and makes room by letting a count out early.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::batch::{Batch, Entry};
use super::group::{Counts, Fate, Group, Millis, Sample};
use super::sightings::Sightings;
use super::tally::Tally;
use super::{Folding, Pace};
use crate::state::{Changes, Saved};

const OVERFLOW_SLOT: u128 = 0;

/// What has happened to a table's occurrences, apart from being let out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Activity {
    /// Those of groups that never reached `min_count`.
    pub silenced: u64,
    pub evicted: u64,
}

#[derive(Debug)]
pub struct Table {
    pace: Pace,
    keeps_timeline: bool,
    groups: HashMap<u128, Box<Group>>,
    /// One timer a group: its time, the group's order and its slot. A timer may be early, but is never late.
    timers: BinaryHeap<Reverse<(Millis, u64, u128)>>,
    next_order: u64,
    bytes: usize,
    sightings: Sightings,
    /// The slots whose counts have changed, each with whether its sample has too.
    unsaved: Vec<(u128, bool)>,
    /// The names under which samples and counts are saved.
    spaces: [String; 2],
    activity: Activity,
}

impl Table {
    pub fn restore(sink: &str, saved: &mut Saved) -> Self {
        let spaces = ["samples", "counts"].map(|part| format!("{part}/{sink}"));
        let mut counts: HashMap<u128, Counts> = saved.take(&spaces[1]).collect();
        let whole = |(slot, sample)| Some((slot, Box::new(Group { sample, counts: counts.remove(&slot)? })));
        let groups: HashMap<_, _> = saved.take(&spaces[0]).filter_map(whole).collect();
        Self {
            pace: Pace::default(),
            keeps_timeline: false,
            timers: BinaryHeap::new(),
            next_order: groups.values().map(|group| group.counts.order + 1).max().unwrap_or(0),
            bytes: groups.values().map(|group| group.weight()).sum(),
            groups,
            sightings: Sightings::restore(format!("events/{sink}"), saved),
            unsaved: Vec::new(),
            spaces,
            activity: Activity::default(),
        }
    }

    /// Open groups stay open through a change of settings, and run out even if the sink no longer folds.
    pub fn configure(&mut self, folding: Option<&Folding>, live: bool) {
        self.pace = folding.map_or(Pace { live, ..Pace::default() }, |folding| folding.pace);
        self.keeps_timeline = folding.is_some_and(|folding| folding.timeline);
        self.timers = self.groups.iter().map(|(&slot, group)| timer(slot, group, &self.pace)).collect();
    }

    pub fn merge(&mut self, batch: &Batch, now: Millis, out: &mut Vec<u8>) {
        for entry in &batch.entries {
            self.merge_entry(entry, &batch.text, now, out);
            while self.bytes > self.pace.max_bytes && !self.holds_open_alerts() && self.groups.len() > 1 {
                self.activity.evicted += 1;
                self.close_oldest(now, out);
            }
        }
    }

    /// An alert that will be resolved must not be forgotten, so such a table evicts nothing.
    fn holds_open_alerts(&self) -> bool {
        self.pace.live && self.pace.alerting.is_some_and(|alerting| alerting.resolve_after.is_some())
    }

    fn merge_entry(&mut self, entry: &Entry, text: &[u8], now: Millis, out: &mut Vec<u8>) {
        let increase = entry.event.map(|event| self.sightings.increase(event, entry.first.count));
        let first = Tally { count: increase.unwrap_or(entry.first.count), ..entry.first };
        if first.count == 0 && entry.repeats.count == 0 {
            return;
        }
        let is_full = self.holds_open_alerts() && self.bytes > self.pace.max_bytes;
        let slot = if is_full && !self.groups.contains_key(&entry.slot) { OVERFLOW_SLOT } else { entry.slot };
        let mut is_new = false;
        let group = self.groups.entry(slot).or_insert_with(|| {
            is_new = true;
            self.next_order += 1;
            let sample = if slot == entry.slot { Sample::new(entry, text) } else { Sample::overflow() };
            Box::new(Group::new(sample, self.next_order, now, &self.pace))
        });
        let (weight, was_announced) = (if is_new { 0 } else { group.weight() }, group.counts.announced);
        let has_learned = group.sample.learn(entry, text);
        if self.keeps_timeline && increase.is_some() {
            group.add_to_timeline(&first);
        }
        self.activity.silenced += group.count(first, entry, now, &self.pace, out);
        self.bytes = self.bytes + group.weight() - weight;
        self.unsaved.push((slot, is_new || has_learned));
        // Being announced may start timers that run out before the window does.
        let has_new_timers = self.pace.alerting.is_some() && group.counts.announced && !was_announced;
        if is_new || has_new_timers {
            self.next_order += u64::from(!is_new);
            group.counts.order = self.next_order;
            self.timers.push(timer(slot, group, &self.pace));
        }
    }

    pub fn next_due(&self) -> Option<Millis> {
        self.timers.peek().map(|Reverse((due, ..))| *due).filter(|&due| due < Millis::MAX)
    }

    /// Takes the earliest timer that is due by `limit`, passing over any that a newer one has replaced.
    fn pop_timer(&mut self, limit: Millis) -> Option<u128> {
        loop {
            let Reverse((_, order, slot)) = *self.timers.peek().filter(|Reverse((due, ..))| *due <= limit)?;
            self.timers.pop();
            if self.groups.get(&slot).is_some_and(|group| group.counts.order == order) {
                return Some(slot);
            }
        }
    }

    /// Runs the timers that are due, stopping early once `out` holds `enough` bytes.
    pub fn tick(&mut self, now: Millis, enough: usize, out: &mut Vec<u8>) {
        while out.len() < enough
            && let Some(slot) = self.pop_timer(now)
            && let Some(group) = self.groups.get_mut(&slot)
        {
            if group.tick(now, &self.pace, out) == Fate::Ends {
                self.remove(slot);
            } else {
                self.timers.push(timer(slot, group, &self.pace));
                self.unsaved.push((slot, false));
            }
        }
    }

    fn close_oldest(&mut self, now: Millis, out: &mut Vec<u8>) {
        let Some(slot) = self.pop_timer(Millis::MAX) else { return };
        if let Some(group) = self.groups.get_mut(&slot) {
            let weight = group.weight();
            group.flush(now, &self.pace, out);
            self.bytes = self.bytes + group.weight() - weight;
        }
        self.remove(slot);
    }

    fn remove(&mut self, slot: u128) {
        if let Some(group) = self.groups.remove(&slot) {
            self.bytes = self.bytes.saturating_sub(group.weight());
            self.activity.silenced += group.counts.pending.count;
            self.unsaved.push((slot, true));
        }
    }

    /// Lets pending counts out, until `out` holds `enough` bytes. Returns whether that was all of them.
    ///
    /// A live table keeps its groups, so that after a restart they are neither announced again nor left unresolved.
    /// It has no timers until it is configured anew.
    pub fn flush(&mut self, now: Millis, enough: usize, out: &mut Vec<u8>) -> bool {
        while out.len() < enough && !self.timers.is_empty() {
            if !self.pace.live {
                self.close_oldest(now, out);
            } else if let Some(slot) = self.pop_timer(Millis::MAX)
                && self.groups.get_mut(&slot).is_some_and(|group| group.flush(now, &self.pace, out))
            {
                self.unsaved.push((slot, false));
            }
        }
        self.timers.is_empty()
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    pub fn take_activity(&mut self) -> Activity {
        std::mem::take(&mut self.activity)
    }

    pub fn save_changes(&mut self, changes: &mut Changes) {
        // An aggregator touches one group once for each agent.
        self.unsaved.sort_unstable_by_key(|&(slot, with_sample)| (slot, !with_sample));
        self.unsaved.dedup_by_key(|(slot, _)| *slot);
        for (slot, with_sample) in self.unsaved.drain(..) {
            let group = self.groups.get(&slot);
            if with_sample {
                changes.set(&self.spaces[0], &slot, group.map(|group| &group.sample));
            }
            changes.set(&self.spaces[1], &slot, group.map(|group| &group.counts));
        }
        self.sightings.save_changes(changes);
    }

    /// Calls `spill` now and then, so that a large table is never in memory twice.
    pub fn save_all(&self, changes: &mut Changes, mut spill: impl FnMut(&mut Changes)) {
        for (slot, group) in &self.groups {
            changes.put(&self.spaces[0], slot, &group.sample);
            changes.put(&self.spaces[1], slot, &group.counts);
            spill(changes);
        }
        self.sightings.save_all(changes);
    }
}

fn timer(slot: u128, group: &Group, pace: &Pace) -> Reverse<(Millis, u64, u128)> {
    Reverse((group.due(pace), group.counts.order, slot))
}
