//! Turns written times into instants, and instants into text.
//!
//! Zones and dates are dear to work out, and neighbouring records share their minute, so the last one is remembered.

use std::cell::Cell;
use std::sync::LazyLock;

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::written::Minute;
use super::{Clock, Time, Written};

static SYSTEM_ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

#[derive(Clone)]
pub struct Calendar<'c> {
    pub clock: &'c Clock,
    /// A minute as it was written, and the second at which it began.
    last_read: Cell<(Minute, Option<i64>)>,
    /// The second at which a minute began, and its text.
    last_shown: Cell<(i64, [u8; 16])>,
}

impl<'c> Calendar<'c> {
    pub fn new(clock: &'c Clock) -> Self {
        Self { clock, last_read: Cell::default(), last_shown: Cell::new((0, *b"1970-01-01T00:00")) }
    }

    /// Reads the time at the start of `text`, and says how long it is.
    #[inline(always)]
    pub fn read(&self, text: &str) -> Option<(Time, usize)> {
        let (written, length) = Written::read(text.as_bytes())?;
        Some((self.resolve(written)?, length))
    }

    /// Reads a field that holds a time and nothing else, as text or as a count since 1970.
    #[inline]
    pub fn read_field(&self, text: &str) -> Option<Time> {
        match self.read(text) {
            Some((time, length)) if length == text.len() => Some(time),
            _ => Time::from_epoch(text),
        }
    }

    #[inline(always)]
    pub fn resolve(&self, Written { minute, second, nanos, digits }: Written) -> Option<Time> {
        if self.last_read.get().0 != minute {
            self.last_read.set((minute, self.start_of(minute)));
        }
        let start = self.last_read.get().1.filter(|_| second <= 60)?;
        Some(Time { nanos, digits, ..Time::from_second(start + i64::from(second.min(59)))? })
    }

    fn start_of(&self, minute: Minute) -> Option<i64> {
        if let Some(year) = minute.year {
            return self.start_in(year as i16, minute);
        }
        // A log tells of the past, so a date may lie ahead only as far as clocks and copies can be off.
        const AHEAD: i64 = 31 * 86_400;
        let now = self.clock.taken.unwrap_or(self.clock.now).as_second();
        let horizon = Offset::UTC.to_datetime(Timestamp::from_second(now + AHEAD).ok()?);
        let is_beyond = (minute.month, minute.day) > (horizon.month() as u32, horizon.day() as u32);
        // The 29th of February may be some years back.
        (0..8).find_map(|back| self.start_in(horizon.year() - i16::from(is_beyond) - back, minute))
    }

    fn start_in(&self, year: i16, Minute { month, day, hour, minute, offset, .. }: Minute) -> Option<i64> {
        let civil = DateTime::new(year, month as i8, day as i8, hour as i8, minute as i8, 0, 0).ok()?;
        Some(match offset {
            Some(offset) => Offset::UTC.to_timestamp(civil).ok()?.as_second() - i64::from(offset),
            None => self.clock.zone.as_ref().unwrap_or_else(|| &SYSTEM_ZONE).to_timestamp(civil).ok()?.as_second(),
        })
    }

    #[inline(always)]
    pub fn format<'a>(&self, time: Time, arena: &'a Bump) -> &'a str {
        let (text, length) = self.rfc3339(time);
        str::from_utf8(text.as_flattened()).map_or("", |text| &arena.alloc_str(text)[..length])
    }

    /// The text is put together in registers, since reading single bytes back as words stalls a processor.
    #[inline(always)]
    pub(super) fn rfc3339(&self, Time { second, nanos, digits }: Time) -> ([[u8; 16]; 2], usize) {
        if !(0..60).contains(&(second - self.last_shown.get().0)) {
            let start = second - second.rem_euclid(60);
            self.last_shown.set((start, minute_text(start)));
        }
        let second = (second - self.last_shown.get().0) as u32;
        let mut rest = u128::from(b':') | pair(second) << 8 | u128::from(b'.') << 24;
        if digits > 0 {
            for (index, number) in
                [nanos / 10_000_000, nanos / 100_000, nanos / 1000, nanos / 10, nanos % 10 * 10].into_iter().enumerate()
            {
                rest |= pair(number) << (32 + 16 * index);
            }
        }
        let length = if digits > 0 { 4 + usize::from(digits.min(9)) } else { 3 };
        rest = rest & ((1 << (8 * length)) - 1) | u128::from(b'Z') << (8 * length);
        ([self.last_shown.get().1, rest.to_le_bytes()], 16 + length + 1)
    }
}

/// The last two digits of `number`, as text in little-endian order.
#[inline(always)]
fn pair(number: u32) -> u128 {
    const PAIRS: [u16; 100] = {
        let (mut pairs, mut number) = ([0; 100], 0);
        while number < 100 {
            pairs[number as usize] = u16::from_le_bytes([b'0' + number / 10, b'0' + number % 10]);
            number += 1;
        }
        pairs
    };
    PAIRS[(number % 100) as usize].into()
}

fn minute_text(second: i64) -> [u8; 16] {
    let civil = Offset::UTC.to_datetime(Timestamp::from_second(second).unwrap_or_default());
    let [month, day, hour, minute] = [civil.month(), civil.day(), civil.hour(), civil.minute()].map(i16::from);
    let parts = [(0, civil.year() / 100), (2, civil.year()), (5, month), (8, day), (11, hour), (14, minute)];
    let text = parts.into_iter().fold(0, |text, (at, number)| text | pair(number as u32) << (8 * at));
    (text | u128::from_le_bytes(*b"0000-00-00T00:00")).to_le_bytes()
}
