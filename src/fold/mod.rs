//! Deduplication by count.
//!
//! A [`Key`] is a pure function of one record and the [`Rule`], and merging counts is associative. So each worker folds
//! its block into a [`Batch`] before the sink's [`Table`] sees it, and folded output can be folded again.

mod batch;
mod group;
mod key;
mod mask;
mod pattern;
mod sightings;
mod table;
mod tally;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use batch::{Batch, Context};
pub use key::{Key, Rule};
pub use table::Table;

/// What makes two records the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Equal in every field but their times
    #[default]
    Exact,
    /// The same level, origin and message, once numbers, ids and addresses are masked
    Pattern,
}

#[derive(Clone, Debug)]
pub struct Folding {
    pub rule: Rule,
    pub pace: Pace,
    /// Keep every record, and only say which group it belongs to.
    pub annotate: bool,
    /// Also count by event time, for `top`'s sparklines.
    pub timeline: bool,
}

/// When a table lets its counts out.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// A group's first record leaves at once and its repeats each window. Otherwise all wait for the end of the input.
    pub live: bool,
    pub window: Option<Duration>,
    pub max_bytes: usize,
    pub alerting: Option<Alerting>,
}

/// The life of a group that people are told about.
#[derive(Clone, Copy, Debug, Default)]
pub struct Alerting {
    pub min_count: u64,
    pub resolve_after: Option<Duration>,
    /// How often an open alert is repeated even without news, for a receiver that forgets it otherwise.
    pub refresh: Option<Duration>,
}

impl Pace {
    pub const DEFAULT_WINDOW: Duration = Duration::from_secs(60);
    pub const DEFAULT_MAX_BYTES: usize = 32 << 20;
}

impl Default for Pace {
    fn default() -> Self {
        Self { live: false, window: None, max_bytes: Self::DEFAULT_MAX_BYTES, alerting: None }
    }
}

#[cfg(test)]
mod tests;
