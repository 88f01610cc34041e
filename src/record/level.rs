//! Severity, and the many ways in which programs spell it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
    Fatal,
}

impl Level {
    pub fn name(self) -> &'static str {
        static NAMES: [&str; 6] = ["trace", "debug", "info", "warn", "error", "fatal"];
        NAMES[self as usize]
    }

    /// A level's name or abbreviation, in any letter case.
    #[inline]
    pub fn from_word(word: &[u8]) -> Option<Self> {
        let among = |names: &[&str], level| {
            names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(word)).then_some(level)
        };
        match word.first()?.to_ascii_lowercase() {
            b'a' => among(&["alert"], Self::Fatal),
            b'c' => among(&["crit", "critical"], Self::Fatal),
            b'd' => among(&["debug", "dbg", "dbug", "debu"], Self::Debug).or_else(|| among(&["dpanic"], Self::Fatal)),
            b'e' => among(&["error", "err", "eror", "erro"], Self::Error)
                .or_else(|| among(&["emerg", "emergency"], Self::Fatal)),
            b'f' => among(&["fatal", "ftl", "fata"], Self::Fatal)
                .or_else(|| among(&["fine"], Self::Debug))
                .or_else(|| among(&["finer", "finest"], Self::Trace)),
            b'i' => among(&["info", "inf", "information", "informational"], Self::Info),
            b'n' => among(&["notice", "note"], Self::Info),
            b'p' => among(&["panic"], Self::Fatal),
            b's' => among(&["severe"], Self::Error),
            b't' => among(&["trace", "trc", "trce"], Self::Trace),
            b'v' => among(&["verbose", "vrb"], Self::Trace),
            b'w' => among(&["warn", "warning", "wrn"], Self::Warn),
            _ => None,
        }
    }

    /// The letters of klog, logcat and MongoDB.
    pub fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'V' | b'T' => Self::Trace,
            b'D' => Self::Debug,
            b'I' => Self::Info,
            b'W' => Self::Warn,
            b'E' => Self::Error,
            b'F' => Self::Fatal,
            _ => return None,
        })
    }

    /// Syslog's severities below 8, and the tens of pino and bunyan above.
    pub fn from_number(number: u64) -> Option<Self> {
        Some(match number {
            0..=2 | 60..=69 => Self::Fatal,
            3 | 50..=59 => Self::Error,
            4 | 40..=49 => Self::Warn,
            5 | 6 | 30..=39 => Self::Info,
            7 | 20..=29 => Self::Debug,
            10..=19 => Self::Trace,
            _ => return None,
        })
    }

    /// OpenTelemetry's severity numbers, four to a level.
    pub fn from_otel(number: u64) -> Option<Self> {
        let levels = [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error, Self::Fatal];
        levels.get(usize::try_from(number.checked_sub(1)? / 4).ok()?).copied()
    }

    /// The content of a field that holds a level.
    #[inline]
    pub fn from_field(text: &str) -> Option<Self> {
        match text.trim_ascii().as_bytes() {
            [b'0'..=b'9', ..] => Self::from_number(text.parse().ok()?),
            [letter] => Self::from_letter(*letter),
            word => Self::from_word(word),
        }
    }
}
