//! One chat message for any backlog: the newest alerts and the most frequent, and a count of the rest.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::alert::Alert;
use crate::record::{cut, grouped};

/// Past this many groups, those that cannot make it into the message are only counted.
const MOST_GROUPS: usize = 2000;
/// The least room in which an alert can still be read.
const ROOM_PER_ALERT: usize = 350;
const MOST_SHOWN: usize = 8;

#[derive(Default)]
pub struct Digest {
    /// In order of first appearance.
    alerts: IndexMap<String, Alert>,
    /// Groups that were let go. One that comes again is counted again.
    pruned: u64,
    occurrences: u64,
}

impl Digest {
    pub fn add(&mut self, mut alert: Alert) {
        self.occurrences = self.occurrences.saturating_add(alert.count);
        if let Some(earlier) = self.alerts.get(&alert.key) {
            alert.count = alert.count.saturating_add(earlier.count);
            alert.total = alert.total.max(alert.count);
            alert.since = alert.since.into_iter().chain(earlier.since).min();
        }
        self.alerts.insert(alert.key.clone(), alert);
        if self.alerts.len() > MOST_GROUPS {
            let mut kept = self.leading(MOST_GROUPS / 10);
            kept.sort_unstable();
            self.pruned += (self.alerts.len() - kept.len()) as u64;
            self.alerts =
                kept.into_iter().map(|index| (self.alerts[index].key.clone(), self.alerts[index].clone())).collect();
        }
    }

    /// The indices of up to `most` alerts: the gravest and latest of the new ones, then the most frequent.
    fn leading(&self, most: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.alerts.len()).collect();
        if order.len() > most {
            order.sort_by_key(|&index| Reverse((self.alerts[index].is_new(), self.alerts[index].level, index)));
            order[most.div_ceil(2)..].sort_by_key(|&index| Reverse(self.alerts[index].count));
            order.truncate(most);
        }
        order
    }

    /// Plain text of at most `room` bytes in all, with a newline counted after each paragraph.
    pub fn paragraphs(&self, room: usize) -> Vec<String> {
        let shown = self.leading((room / ROOM_PER_ALERT).clamp(1, MOST_SHOWN));
        let groups = self.alerts.len() as u64 + self.pruned;
        let hidden =
            self.occurrences - shown.iter().fold(0, |sum: u64, &index| sum.saturating_add(self.alerts[index].count));
        let heading =
            (groups > 1).then(|| format!("{} alerts, {} occurrences", grouped(groups), grouped(self.occurrences)));
        let rest = groups - shown.len() as u64;
        let ending =
            (rest > 0).then(|| format!("… and {} more alerts, with {} occurrences", grouped(rest), grouped(hidden)));
        let share =
            room.saturating_sub(heading.iter().chain(&ending).map(|line| line.len() + 2).sum()) / shown.len().max(1);
        let paragraph = |index: usize| {
            let alert = &self.alerts[index];
            let (title, frequency) = (cut(&alert.title(), share / 3).into_owned(), alert.frequency());
            format!(
                "{title}\n{}\n{frequency}",
                cut(&alert.text, share.saturating_sub(title.len() + frequency.len() + 4))
            )
        };
        heading.into_iter().chain(shown.into_iter().map(paragraph)).chain(ending).collect()
    }
}
