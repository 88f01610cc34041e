//! How often, and between which times. Merging tallies is associative, which is why counts add up.

use serde::{Deserialize, Serialize};

use crate::record::{Time, write_integer, write_key};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    /// The first and last event time, where any is known.
    pub seen: Option<[Time; 2]>,
}

impl Tally {
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.seen = match (self.seen, other.seen) {
            (Some([first, last]), Some([other_first, other_last])) => {
                Some([first.min(other_first), last.max(other_last)])
            }
            (seen, other_seen) => seen.or(other_seen),
        };
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        write_key("count", out);
        write_integer(self.count, out);
        for (key, time) in ["first_seen", "last_seen"].into_iter().zip(self.seen.into_iter().flatten()) {
            write_key(key, out);
            time.write(out);
        }
    }
}

/// Counts by event time, in buckets that widen as more of them fill.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// A bucket spans two to this power of seconds.
    shift: u8,
    /// Each bucket's first second and its count, in order of time.
    buckets: Vec<(i64, u64)>,
}

impl Timeline {
    const MOST_BUCKETS: usize = 192;

    #[inline]
    pub fn add(&mut self, second: i64, count: u64) {
        let start = second >> self.shift << self.shift;
        match self.buckets.binary_search_by_key(&start, |bucket| bucket.0) {
            Ok(index) => self.buckets[index].1 = self.buckets[index].1.saturating_add(count),
            Err(index) => self.buckets.insert(index, (start, count)),
        }
        if self.buckets.len() > Self::MOST_BUCKETS {
            self.widen(self.shift + 1);
        }
    }

    fn widen(&mut self, shift: u8) {
        let narrow = std::mem::replace(self, Self { shift, buckets: Vec::new() });
        narrow.buckets.into_iter().for_each(|(second, count)| self.add(second, count));
    }

    pub fn merge(&mut self, other: &Self) {
        if other.shift > self.shift {
            self.widen(other.shift);
        }
        other.buckets.iter().for_each(|&(second, count)| self.add(second, count));
    }

    pub fn weight(&self) -> usize {
        size_of_val(self.buckets.as_slice())
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        if !self.buckets.is_empty() {
            write_key("timeline", out);
            out.extend(serde_json::to_vec(&self.buckets).unwrap_or_default());
        }
    }
}
