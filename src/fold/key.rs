//! The identity of a group: the same on every run and machine.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use super::Mode;
use super::pattern::{self, Skeleton};
use crate::filter::look_up;
use crate::record::{Field, FieldPath, Record, Role, Time, Value};

/// Raise this when masking changes, so that keys of unlike meaning are not taken for each other's.
const MASK_VERSION: u32 = 1;

/// 96 bits that stand for the record, then 32 that stand for the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub(super) u128);

impl Key {
    pub fn parse(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 32).map(Self)
    }

    #[cfg(feature = "nats")]
    pub fn partition(self, partitions: u32) -> u32 {
        (self.0 >> 96) as u32 % partitions
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub mode: Mode,
    pub by: Vec<FieldPath>,
    /// The user's own masks, which go before the general ones.
    pub(super) masks: Vec<Regex>,
    tag: u32,
}

impl Rule {
    pub fn new(mode: Mode, by: Vec<FieldPath>, masks: Vec<Regex>) -> Self {
        let mut description = if mode == Mode::Exact { "exact".to_owned() } else { format!("pattern {MASK_VERSION}") };
        description.extend(by.iter().flat_map(|field| ["\0by ", field.name()]));
        description.extend(masks.iter().flat_map(|mask| ["\0mask ", mask.as_str()]));
        Self { mode, by, masks, tag: xxh3_64(description.as_bytes()) as u32 }
    }

    /// Whether this rule made `key`. Such a key is kept, since enrichment may have changed its record since.
    pub fn made(&self, key: Key) -> bool {
        key.0 as u32 == self.tag
    }

    /// `time` is the record's, which the caller has read anyway. `scratch` is only room to work in.
    #[inline]
    pub fn key(&self, record: &Record<'_>, time: Option<Time>, scratch: &mut Vec<u8>) -> Key {
        let hash = match self.mode {
            Mode::Pattern => {
                scratch.clear();
                pattern::trace(self, record, &mut Skeleton::new(scratch));
                xxh3_128(scratch)
            }
            Mode::Exact if self.by.is_empty() => {
                let is_event = record.is_event();
                // Unless it came from the envelope, `time` proves that the role's field holds a time.
                let dated_by =
                    time.filter(|_| record.field("_time").is_none()).and(record.role_position(Role::Timestamp));
                let fields = record.own_fields().iter().enumerate();
                let lasting =
                    fields.filter(|&(index, field)| !is_incidental(field, Some(index) == dated_by, is_event, record));
                sum(lasting.map(|(_, field)| *field), record)
            }
            Mode::Exact => {
                let named =
                    self.by.iter().filter_map(|path| Some(Field { key: path.name(), value: look_up(path, record)? }));
                sum(named, record)
            }
        };
        Key(hash & !u128::from(u32::MAX) | u128::from(self.tag))
    }
}

/// A sum, so that the order of the fields does not matter.
#[inline]
fn sum<'a>(fields: impl Iterator<Item = Field<'a>>, record: &Record<'a>) -> u128 {
    fields.fold(0, |sum, Field { key, value }| {
        let seed = xxh3_64(key.as_bytes()) ^ u64::from(value.is_string());
        sum.wrapping_add(xxh3_128_with_seed(value.canonical(record.arena).as_bytes(), seed))
    })
}

/// Whether a field says when or where an occurrence was seen, rather than what it was.
#[inline]
fn is_incidental(field: &Field<'_>, is_known_time: bool, is_event: bool, record: &Record<'_>) -> bool {
    // A field called `time` may well hold a duration.
    let holds_time = |value: Value<'_>| record.calendar.read_field(value.raw()).is_some();
    match field.key {
        "_file" | "_fold" | "_time" | "_event" | "age_seconds" | "first_age_seconds" | "restart_age_seconds" => true,
        "count" => is_event,
        "first_seen" => holds_time(field.value),
        "__CURSOR" | "__MONOTONIC_TIMESTAMP" | "__SEQNUM" | "_SOURCE_REALTIME_TIMESTAMP" | "SYSLOG_TIMESTAMP" => true,
        key => matches!(Role::of(key), Some((Role::Timestamp, _))) && (is_known_time || holds_time(field.value)),
    }
}
