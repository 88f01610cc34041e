//! Event time: reading the layouts that logs use, and writing RFC 3339.

use std::sync::LazyLock;

use bumpalo::Bump;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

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

static SYSTEM_ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);

/// From the year 1 to late in 9999, which RFC 3339 and `jiff` can both express.
const SECONDS: std::ops::Range<i64> = -62_135_596_800..253_400_000_000;

impl Time {
    pub fn from_second(second: i64) -> Option<Self> {
        SECONDS.contains(&second).then_some(Self { second, nanos: 0, digits: 0 })
    }

    /// Reads the time at the start of `text`, and says how long it is.
    #[inline(always)]
    pub fn read(text: &str, clock: &Clock) -> Option<(Self, usize)> {
        let (written, length) = Written::read(text.as_bytes())?;
        Some((written.resolve(clock)?, length))
    }

    /// Reads a field that holds a time and nothing else, as text or as a count since 1970.
    #[inline]
    pub fn from_field(text: &str, clock: &Clock) -> Option<Self> {
        match Self::read(text, clock) {
            Some((time, length)) if length == text.len() => Some(time),
            _ => Self::from_epoch(text),
        }
    }

    /// Seconds, milliseconds, microseconds or nanoseconds, told apart by size. Small numbers are durations.
    fn from_epoch(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if !matches!(whole.len(), 10 | 13 | 16 | 19)
            || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
        {
            return None;
        }
        let (nanos, digits) = fraction_of(whole.bytes().skip(10).chain(fraction.bytes()));
        Some(Self { second: whole[..10].parse().ok()?, nanos, digits })
    }

    /// Orders by the instant alone, however it was written.
    pub fn instant(self) -> (i64, u32) {
        (self.second, self.nanos)
    }

    pub fn format(self, arena: &Bump) -> &str {
        let (text, length) = self.rfc3339();
        arena.alloc_str(str::from_utf8(&text[..length]).unwrap_or_default())
    }

    /// Writes a JSON string.
    pub fn write(self, out: &mut Vec<u8>) {
        let (text, length) = self.rfc3339();
        out.push(b'"');
        out.extend_from_slice(&text[..length]);
        out.push(b'"');
    }

    #[inline(always)]
    fn rfc3339(self) -> ([u8; 32], usize) {
        let civil = Offset::UTC.to_datetime(Timestamp::from_second(self.second).unwrap_or_default());
        let mut text = *b"0000-00-00T00:00:00.000000000Z  ";
        let mut put =
            |at: usize, pair: u32| [text[at], text[at + 1]] = [b'0' + (pair / 10 % 10) as u8, b'0' + (pair % 10) as u8];
        put(0, civil.year() as u32 / 100);
        put(2, civil.year() as u32);
        put(5, civil.month() as u32);
        put(8, civil.day() as u32);
        put(11, civil.hour() as u32);
        put(14, civil.minute() as u32);
        put(17, civil.second() as u32);
        let mut end = 19;
        if self.digits > 0 {
            put(20, self.nanos / 10_000_000);
            put(22, self.nanos / 100_000);
            put(24, self.nanos / 1000);
            put(26, self.nanos / 10);
            put(28, self.nanos % 10 * 10);
            end += 1 + usize::from(self.digits);
        }
        text[end] = b'Z';
        (text, end + 1)
    }
}

/// Nanoseconds from the digits after a point, and how many of the digits counted.
#[inline]
fn fraction_of(digits: impl Iterator<Item = u8>) -> (u32, u8) {
    let (value, count) =
        digits.take(9).fold((0, 0), |(value, count), digit| (value * 10 + u32::from(digit - b'0'), count + 1));
    (value * 10_u32.pow(9 - u32::from(count)), count)
}

/// A time as it was written, perhaps without year or zone.
#[derive(Clone, Copy, Default)]
pub struct Written {
    year: Option<u32>,
    month: u32,
    day: u32,
    hms: [u32; 3],
    nanos: u32,
    digits: u8,
    /// Seconds east of UTC.
    offset: Option<i32>,
}

impl Written {
    /// Layouts in which day and month could be swapped, such as `01/02/2026`, are not read.
    #[inline]
    pub fn read(text: &[u8]) -> Option<(Self, usize)> {
        let mut scan = Scan { text, at: 0, time: Self::default() };
        match text.first()? {
            b'0'..=b'9' => scan.numeric()?,
            b'A'..=b'W' => scan.worded()?,
            _ => return None,
        }
        let plausible = (1..=12).contains(&scan.time.month) && (1..=31).contains(&scan.time.day);
        (plausible && !scan.peek().is_ascii_digit()).then_some((scan.time, scan.at))
    }

    pub fn has_year(&self) -> bool {
        self.year.is_some()
    }

    /// klog's `mmdd hh:mm:ss.uuuuuu`.
    pub fn read_klog(text: &[u8]) -> Option<(Self, usize)> {
        let mut scan = Scan { text, at: 0, time: Self::default() };
        (scan.time.month, scan.time.day) = (scan.number(2, 2)?, scan.number(2, 2)?);
        scan.skip(b" ")?;
        scan.time_of_day()?;
        Some((scan.time, scan.at))
    }

    #[inline(always)]
    pub fn resolve(self, clock: &Clock) -> Option<Time> {
        let second = match self.year {
            Some(year) => self.second_in(year as i16, clock)?,
            None => {
                // A log tells of the past, so a date may lie ahead only as far as clocks and copies can be off.
                const AHEAD: i64 = 31 * 86_400;
                let now = clock.taken.unwrap_or(clock.now).as_second();
                let horizon = Offset::UTC.to_datetime(Timestamp::from_second(now + AHEAD).ok()?);
                let latest =
                    horizon.year() - i16::from((self.month, self.day) > (horizon.month() as u32, horizon.day() as u32));
                // The 29th of February may be some years back.
                (0..8).find_map(|back| self.second_in(latest - back, clock))?
            }
        };
        Some(Time { nanos: self.nanos, digits: self.digits, ..Time::from_second(second)? })
    }

    #[inline(always)]
    fn second_in(self, year: i16, clock: &Clock) -> Option<i64> {
        let [hour, minute, second] = self.hms.map(|part| part as i8);
        let second = if second == 60 { 59 } else { second };
        let civil = DateTime::new(year, self.month as i8, self.day as i8, hour, minute, second, 0).ok()?;
        Some(match self.offset {
            Some(offset) => Offset::UTC.to_timestamp(civil).ok()?.as_second() - i64::from(offset),
            None => clock.zone.as_ref().unwrap_or_else(|| &SYSTEM_ZONE).to_timestamp(civil).ok()?.as_second(),
        })
    }
}

struct Scan<'t> {
    text: &'t [u8],
    at: usize,
    time: Written,
}

impl Scan<'_> {
    #[inline]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    /// Steps over one of these bytes.
    #[inline(always)]
    fn skip(&mut self, any_of: &[u8]) -> Option<u8> {
        let byte = self.peek();
        any_of.iter().fold(false, |found, &allowed| found | (allowed == byte)).then(|| self.at += 1).map(|()| byte)
    }

    #[inline]
    fn digits_ahead(&self) -> usize {
        self.text[self.at..].iter().take(20).take_while(|byte| byte.is_ascii_digit()).count()
    }

    #[inline(always)]
    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let (mut length, mut number) = (0, 0);
        while length < most
            && let Some(digit @ b'0'..=b'9') = self.text.get(self.at + length)
        {
            (length, number) = (length + 1, number * 10 + u32::from(digit - b'0'));
        }
        self.at += length;
        (length >= fewest).then_some(number)
    }

    /// Runs an optional part, and steps back if it is not there.
    #[inline(always)]
    fn maybe<T>(&mut self, part: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        part(self).or_else(|| {
            self.at = start;
            None
        })
    }

    fn name(&mut self, names: &[&[u8; 3]]) -> Option<u32> {
        let word = self.text[self.at..].first_chunk::<3>()?;
        let index = names.iter().position(|&name| name == word)?;
        self.at += 3;
        Some(index as u32 + 1)
    }

    fn month_name(&mut self) -> Option<u32> {
        self.name(&[b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"])
    }

    #[inline(always)]
    fn numeric(&mut self) -> Option<()> {
        match self.digits_ahead() {
            4 => {
                self.time.year = self.number(4, 4);
                let separator = self.skip(b"-/.")?;
                self.time.month = self.number(1, 2)?;
                self.skip(&[separator])?;
                self.time.day = self.number(1, 2)?;
                self.skip(b"T _-")?;
            }
            digits @ (6 | 8) => {
                self.time.year =
                    self.number(digits - 4, digits - 4).map(|year| if digits == 6 { year + 2000 } else { year });
                (self.time.month, self.time.day) = (self.number(2, 2)?, self.number(2, 2)?);
                self.skip(b"T -")?;
            }
            1 | 2 => self.day_or_month_first()?,
            _ => return None,
        }
        self.time_of_day()?;
        self.zone();
        Some(())
    }

    fn day_or_month_first(&mut self) -> Option<()> {
        let first = self.number(1, 2)?;
        let separator = self.skip(b"/-. ")?;
        let named = self.month_name();
        let second = named.or_else(|| self.number(1, 2).filter(|_| separator != b' '))?;
        if named.is_none() && separator != b'/' && self.skip(b" ").is_some() {
            (self.time.month, self.time.day) = (first, second); // logcat
            return Some(());
        }
        self.skip(&[separator])?;
        self.time.year = Some(self.number(4, 4)?);
        (self.time.day, self.time.month) = match () {
            () if named.is_some() || separator == b'.' || first > 12 || first == second => (first, second),
            () if second > 12 => (second, first),
            () => return None,
        };
        self.skip(b": ").map(drop)
    }

    /// `Nov  3 08:00:00`, `Tue Nov 03 08:00:00.5 2026`, `Nov 03, 2026 8:00:00 AM` and `Tue, 03 Nov 2026 08:00:00 GMT`.
    fn worded(&mut self) -> Option<()> {
        let weekday = self.name(&[b"Mon", b"Tue", b"Wed", b"Thu", b"Fri", b"Sat", b"Sun"]);
        if weekday.is_some() {
            self.skip(b",");
            self.skip(b" ")?;
            if self.peek().is_ascii_digit() {
                return self.numeric();
            }
        }
        self.time.month = self.month_name()?;
        self.skip(b" ")?;
        self.skip(b" ");
        self.time.day = self.number(1, 2)?;
        self.skip(b",");
        self.skip(b" ")?;
        self.time.year = self.maybe(|scan| scan.number(4, 4).filter(|_| scan.skip(b" ").is_some()));
        self.time_of_day()?;
        // In syslog's layout the host comes next, and it may be called anything.
        if weekday.is_some() || self.time.year.is_some() {
            self.zone();
            self.time.year =
                self.time.year.or_else(|| self.maybe(|scan| scan.skip(b" ").and_then(|_| scan.number(4, 4))));
        }
        Some(())
    }

    #[inline(always)]
    fn time_of_day(&mut self) -> Option<()> {
        let hour = self.number(1, 2)?;
        self.time.hms = match self.skip(b":.") {
            Some(separator) => [hour, self.number(1, 2)?, self.skip(&[separator]).and_then(|_| self.number(1, 2))?],
            None => [hour, self.number(2, 2)?, self.number(2, 2)?],
        };
        self.maybe(|scan| {
            let separator = scan.skip(b".,:")?;
            let length = Some(scan.digits_ahead()).filter(|&length| length > 0)?;
            (scan.time.nanos, scan.time.digits) = match separator {
                b':' => (scan.number(length, 3)? * 1_000_000, 3),
                _ => {
                    scan.at += length;
                    fraction_of(scan.text[scan.at - length..scan.at].iter().copied())
                }
            };
            Some(())
        });
        if let [b' ', half @ (b'A' | b'P'), b'M', rest @ ..] = &self.text[self.at..]
            && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
        {
            self.time.hms[0] = hour % 12 + if *half == b'P' { 12 } else { 0 };
            self.at += 3;
        }
        Some(())
    }

    #[inline(always)]
    fn zone(&mut self) {
        if self.skip(b"Z").is_some() {
            self.time.offset = Some(0);
            return;
        }
        let numeric = self.maybe(|scan| {
            let spaced = scan.skip(b" ").is_some();
            let sign = if scan.skip(b"+-")? == b'-' { -1 } else { 1 };
            let hours = scan.number(2, 2).filter(|&hours| hours <= 14)?;
            let minutes = scan.maybe(|scan| {
                scan.skip(b":");
                scan.number(2, 2).filter(|&minutes| minutes < 60)
            });
            let minutes = minutes.or((!spaced).then_some(0)).filter(|_| !scan.peek().is_ascii_digit())?;
            Some(sign * (hours * 3600 + minutes * 60) as i32)
        });
        let named = self.maybe(|scan| {
            scan.skip(b" ").filter(|_| scan.peek().is_ascii_uppercase())?;
            let length = scan.text[scan.at..].iter().take(5).take_while(|byte| byte.is_ascii_alphanumeric()).count();
            // Only abbreviations that mean one thing.
            let hours = match &scan.text[scan.at..scan.at + length] {
                b"UTC" | b"GMT" => 0,
                b"CET" => 1,
                b"CEST" | b"EET" => 2,
                b"EEST" | b"MSK" => 3,
                b"JST" | b"KST" => 9,
                b"EDT" => -4,
                b"EST" => -5,
                b"MDT" => -6,
                b"MST" | b"PDT" => -7,
                b"PST" => -8,
                _ => return None,
            };
            scan.at += length;
            Some(hours * 3600)
        });
        self.time.offset = numeric.or(named);
    }
}
