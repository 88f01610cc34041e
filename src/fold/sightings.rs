//! The counts with which Kubernetes events were last seen, so that seeing one again adds only its increase.

use foldhash::HashMap;

use crate::state::{Changes, Saved};

/// At least this many of the latest events are remembered, and at most twice as many.
const GENERATION: usize = if cfg!(test) { 100 } else { 100_000 };

#[derive(Debug)]
pub struct Sightings {
    space: String,
    recent: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
    unsaved: Vec<u64>,
}

impl Sightings {
    pub fn restore(space: String, saved: &mut Saved) -> Self {
        Self { older: saved.take(&space).collect(), recent: HashMap::default(), unsaved: Vec::new(), space }
    }

    pub fn increase(&mut self, event: u64, count: u64) -> u64 {
        if self.recent.len() >= GENERATION {
            self.unsaved.extend(std::mem::replace(&mut self.older, std::mem::take(&mut self.recent)).into_keys());
        }
        let known = self.recent.entry(event).or_insert_with(|| self.older.remove(&event).unwrap_or(0));
        let increase = count.saturating_sub(*known);
        *known += increase;
        self.unsaved.push(event);
        increase
    }

    pub fn save_changes(&mut self, changes: &mut Changes) {
        for event in self.unsaved.drain(..) {
            changes.set(&self.space, &event, self.recent.get(&event).or(self.older.get(&event)));
        }
    }

    pub fn save_all(&self, changes: &mut Changes) {
        self.older.iter().chain(&self.recent).for_each(|(event, count)| changes.put(&self.space, event, count));
    }
}
