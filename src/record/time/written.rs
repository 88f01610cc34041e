//! The layouts in which logs write a time.

use super::in_nanos;
use crate::record::bytes::Class;

/// A time as it was written, perhaps without year or zone.
#[derive(Clone, Copy, Default)]
pub struct Written {
    pub(super) minute: Minute,
    pub(super) second: u32,
    pub(super) nanos: u32,
    pub(super) digits: u8,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Minute {
    pub year: Option<u32>,
    pub month: u32,
    pub day: u32,
    pub hour: u32,
    pub minute: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Written {
    /// Layouts in which day and month could be swapped, such as `01/02/2026`, are not read.
    #[inline(always)]
    pub fn read(text: &[u8]) -> Option<(Self, usize)> {
        let mut scan = Scan { text, at: 0, time: Self::default() };
        match text.first()? {
            b'0'..=b'9' => scan.numeric()?,
            b'A'..=b'W' => scan.worded()?,
            _ => return None,
        }
        let plausible = (1..=12).contains(&scan.time.minute.month) && (1..=31).contains(&scan.time.minute.day);
        (plausible && !scan.peek().is_ascii_digit()).then_some((scan.time, scan.at))
    }

    /// The length of the time at the start of `text`.
    pub fn length(text: &[u8]) -> Option<usize> {
        Self::read(text).map(|(_, length)| length)
    }

    pub fn has_year(&self) -> bool {
        self.minute.year.is_some()
    }

    /// klog's `mmdd hh:mm:ss.uuuuuu`.
    #[inline(always)]
    pub fn read_klog(text: &[u8]) -> Option<(Self, usize)> {
        let mut scan = Scan { text, at: 0, time: Self::default() };
        (scan.time.minute.month, scan.time.minute.day) = (scan.number(2, 2)?, scan.number(2, 2)?);
        scan.skip(b" ")?;
        scan.time_of_day()?;
        Some((scan.time, scan.at))
    }
}

struct Scan<'t> {
    text: &'t [u8],
    at: usize,
    time: Written,
}

impl Scan<'_> {
    #[inline(always)]
    fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    /// Steps over one of these bytes.
    #[inline(always)]
    fn skip(&mut self, any_of: &[u8]) -> Option<u8> {
        let byte = self.peek();
        any_of.iter().fold(false, |found, &allowed| found | (allowed == byte)).then(|| self.at += 1).map(|()| byte)
    }

    #[inline(always)]
    fn digits_ahead(&self) -> usize {
        static DIGIT: Class = Class::of(b"0123456789");
        DIGIT.run(&self.text[self.at..self.text.len().min(self.at + 20)])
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

    #[inline(always)]
    fn month_name(&mut self) -> Option<u32> {
        let month = match self.text[self.at..].first_chunk()? {
            b"Jan" => 1,
            b"Feb" => 2,
            b"Mar" => 3,
            b"Apr" => 4,
            b"May" => 5,
            b"Jun" => 6,
            b"Jul" => 7,
            b"Aug" => 8,
            b"Sep" => 9,
            b"Oct" => 10,
            b"Nov" => 11,
            b"Dec" => 12,
            _ => return None,
        };
        self.at += 3;
        Some(month)
    }

    #[inline(always)]
    fn numeric(&mut self) -> Option<()> {
        match self.digits_ahead() {
            4 => {
                self.time.minute.year = self.number(4, 4);
                let separator = self.skip(b"-/.")?;
                self.time.minute.month = self.number(1, 2)?;
                self.skip(&[separator])?;
                self.time.minute.day = self.number(1, 2)?;
                self.skip(b"T _-")?;
            }
            digits @ (6 | 8) => {
                self.time.minute.year =
                    self.number(digits - 4, digits - 4).map(|year| if digits == 6 { year + 2000 } else { year });
                (self.time.minute.month, self.time.minute.day) = (self.number(2, 2)?, self.number(2, 2)?);
                self.skip(b"T -")?;
            }
            1 | 2 => self.day_or_month_first()?,
            _ => return None,
        }
        self.time_of_day()?;
        self.zone();
        Some(())
    }

    #[inline(always)]
    fn day_or_month_first(&mut self) -> Option<()> {
        let first = self.number(1, 2)?;
        let separator = self.skip(b"/-. ")?;
        let named = self.month_name();
        let second = named.or_else(|| self.number(1, 2).filter(|_| separator != b' '))?;
        if named.is_none() && separator != b'/' && self.skip(b" ").is_some() {
            (self.time.minute.month, self.time.minute.day) = (first, second); // logcat
            return Some(());
        }
        self.skip(&[separator])?;
        self.time.minute.year = Some(self.number(4, 4)?);
        (self.time.minute.day, self.time.minute.month) = match () {
            () if named.is_some() || separator == b'.' || first > 12 || first == second => (first, second),
            () if second > 12 => (second, first),
            () => return None,
        };
        self.skip(b": ").map(drop)
    }

    /// `Nov  3 08:00:00`, `Tue Nov 03 08:00:00.5 2026`, `Nov 03, 2026 8:00:00 AM` and `Tue, 03 Nov 2026 08:00:00 GMT`.
    #[inline(always)]
    fn worded(&mut self) -> Option<()> {
        let has_weekday =
            matches!(self.text.first_chunk()?, b"Mon" | b"Tue" | b"Wed" | b"Thu" | b"Fri" | b"Sat" | b"Sun");
        if has_weekday {
            self.at += 3;
            self.skip(b",");
            self.skip(b" ")?;
            if self.peek().is_ascii_digit() {
                return self.numeric();
            }
        }
        self.time.minute.month = self.month_name()?;
        self.skip(b" ")?;
        self.skip(b" ");
        self.time.minute.day = self.number(1, 2)?;
        self.skip(b",");
        self.skip(b" ")?;
        self.time.minute.year = self.maybe(
            #[inline(always)]
            |scan| scan.number(4, 4).filter(|_| scan.skip(b" ").is_some()),
        );
        self.time_of_day()?;
        // In syslog's layout the host comes next, and it may be called anything.
        if has_weekday || self.time.minute.year.is_some() {
            self.zone();
            self.time.minute.year = self.time.minute.year.or_else(|| {
                self.maybe(
                    #[inline(always)]
                    |scan| scan.skip(b" ").and_then(|_| scan.number(4, 4)),
                )
            });
        }
        Some(())
    }

    #[inline(always)]
    fn time_of_day(&mut self) -> Option<()> {
        let hour = self.number(1, 2)?;
        [self.time.minute.hour, self.time.minute.minute, self.time.second] = match self.skip(b":.") {
            Some(separator) => [hour, self.number(1, 2)?, self.skip(&[separator]).and_then(|_| self.number(1, 2))?],
            None => [hour, self.number(2, 2)?, self.number(2, 2)?],
        };
        self.maybe(
            #[inline(always)]
            |scan| {
                let separator = scan.skip(b".,:")?;
                let start = scan.at;
                let number = scan.number(1, if separator == b':' { 3 } else { 9 })?;
                let digits = if separator == b':' { 3 } else { scan.at - start };
                (separator != b':' || !scan.peek().is_ascii_digit()).then_some(())?;
                (scan.time.nanos, scan.time.digits) = (in_nanos(number, digits), digits as u8);
                // Digits below a nanosecond are passed over.
                scan.at += scan.digits_ahead();
                Some(())
            },
        );
        if let [b' ', half @ (b'A' | b'P'), b'M', rest @ ..] = &self.text[self.at..]
            && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
        {
            self.time.minute.hour = hour % 12 + if *half == b'P' { 12 } else { 0 };
            self.at += 3;
        }
        Some(())
    }

    #[inline(always)]
    fn zone(&mut self) {
        if self.skip(b"Z").is_some() {
            self.time.minute.offset = Some(0);
            return;
        }
        let numeric = self.maybe(
            #[inline(always)]
            |scan| {
                let spaced = scan.skip(b" ").is_some();
                let sign = if scan.skip(b"+-")? == b'-' { -1 } else { 1 };
                let hours = scan.number(2, 2).filter(|&hours| hours <= 14)?;
                let minutes = scan.maybe(
                    #[inline(always)]
                    |scan| {
                        scan.skip(b":");
                        scan.number(2, 2).filter(|&minutes| minutes < 60)
                    },
                );
                let minutes = minutes.or((!spaced).then_some(0)).filter(|_| !scan.peek().is_ascii_digit())?;
                Some(sign * (hours * 3600 + minutes * 60) as i32)
            },
        );
        let named = self.maybe(
            #[inline(always)]
            |scan| {
                scan.skip(b" ").filter(|_| scan.peek().is_ascii_uppercase())?;
                let length =
                    scan.text[scan.at..].iter().take(5).take_while(|byte| byte.is_ascii_alphanumeric()).count();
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
            },
        );
        self.time.minute.offset = numeric.or(named);
    }
}
