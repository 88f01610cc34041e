//! Event time: from the layouts that logs use, by way of a [`Calendar`], to RFC 3339.

mod calendar;
mod written;

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use calendar::Calendar;
pub use written::Written;

/// An instant that remembers how many digits its fraction was written with, so that none is invented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    pub second: i64,
    pub nanos: u32,
    digits: u8,
}

/// What an incomplete time is completed with.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// `None` is the system's, which is looked up only if a time lacks a zone.
    pub zone: Option<TimeZone>,
    /// The present, for a time that lacks a year.
    pub now: Timestamp,
    /// When a dump was taken, if the user said so. It stands in for `now`.
    pub taken: Option<Timestamp>,
}

/// From the year 1 to late in 9999, which RFC 3339 and `jiff` can both express.
const SECONDS: std::ops::Range<i64> = -62_135_596_800..253_400_000_000;

impl Time {
    pub fn from_second(second: i64) -> Option<Self> {
        SECONDS.contains(&second).then_some(Self { second, nanos: 0, digits: 0 })
    }

    /// Seconds, milliseconds, microseconds or nanoseconds, told apart by size. Small numbers are durations.
    fn from_epoch(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if !matches!(whole.len(), 10 | 13 | 16 | 19)
            || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
        {
            return None;
        }
        let below_second = whole.bytes().skip(10).chain(fraction.bytes()).take(9);
        let (number, digits) =
            below_second.fold((0, 0), |(number, digits), digit| (number * 10 + u32::from(digit - b'0'), digits + 1));
        Some(Self { second: whole[..10].parse().ok()?, nanos: in_nanos(number, digits), digits: digits as u8 })
    }

    /// Orders by the instant alone, however it was written.
    pub fn instant(self) -> (i64, u32) {
        (self.second, self.nanos)
    }

    pub fn format(self, arena: &Bump) -> &str {
        Calendar::new(&Clock::default()).format(self, arena)
    }

    /// Writes a JSON string.
    pub fn write(self, out: &mut Vec<u8>) {
        let (text, length) = Calendar::new(&Clock::default()).rfc3339(self);
        out.push(b'"');
        out.extend_from_slice(&text.as_flattened()[..length]);
        out.push(b'"');
    }
}

/// A fraction of a second that was written with this many digits, nine at most.
#[inline(always)]
fn in_nanos(number: u32, digits: usize) -> u32 {
    number * [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1][digits]
}
