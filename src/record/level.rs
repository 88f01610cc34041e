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
        ["trace", "debug", "info", "warn", "error", "fatal"][self as usize]
    }

    /// A level's name or abbreviation, in any letter case.
    #[inline]
    pub fn from_word(word: &[u8]) -> Option<Self> {
        // No name has a digit or punctuation, which turns most other words away.
        word.iter().all(u8::is_ascii_alphabetic).then_some(())?;
        let mut buffer = [0; 13];
        let lower = buffer.get_mut(..word.len())?;
        lower.iter_mut().zip(word).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        Some(match &*lower {
            b"trace" | b"trc" | b"trce" | b"verbose" | b"vrb" | b"finer" | b"finest" => Self::Trace,
            b"debug" | b"dbg" | b"dbug" | b"debu" | b"fine" => Self::Debug,
            b"info" | b"inf" | b"information" | b"informational" | b"notice" | b"note" => Self::Info,
            b"warn" | b"warning" | b"wrn" => Self::Warn,
            b"error" | b"err" | b"eror" | b"erro" | b"severe" => Self::Error,
            b"fatal" | b"ftl" | b"fata" | b"crit" | b"critical" | b"panic" | b"dpanic" => Self::Fatal,
            b"alert" | b"emerg" | b"emergency" => Self::Fatal,
            _ => return None,
        })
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
