//! tailfold's own messages: on stderr, as text or JSON, and never in a flood.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::args::LogFormat;
use crate::record::harmless;

const PERIOD: Duration = Duration::from_secs(60);
/// How many messages of one kind a period may have. Unreadable inputs get more, since each names another file.
const ALLOWANCE: u32 = 5;
const ALLOWANCE_FOR_INPUTS: u32 = 1000;

pub fn start(format: LogFormat) {
    // It fails only if the process has a subscriber already.
    let _ = tracing_subscriber::registry().with(Stderr { format, tallies: Mutex::default() }).try_init();
}

struct Stderr {
    format: LogFormat,
    tallies: Mutex<HashMap<Identifier, Tally>>,
}

struct Tally {
    since: Instant,
    seen: u32,
}

impl Tally {
    /// `None` if the message is held back; otherwise how many were before it.
    fn admit(&mut self, allowance: u32, now: Instant) -> Option<u32> {
        if now >= self.since + PERIOD {
            return Some(std::mem::replace(self, Self { since: now, seen: 1 }).seen.saturating_sub(allowance));
        }
        self.seen = self.seen.saturating_add(1);
        (self.seen <= allowance).then_some(0)
    }
}

impl<S: Subscriber> Layer<S> for Stderr {
    /// Libraries stay silent, since their messages may hold addresses with secrets in them.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.module_path().is_some_and(|module| module.starts_with("tailfold"))
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (metadata, now) = (event.metadata(), Instant::now());
        let allowance = if metadata.target() == "input" { ALLOWANCE_FOR_INPUTS } else { ALLOWANCE };
        let mut tallies = self.tallies.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(held_back) =
            tallies.entry(metadata.callsite()).or_insert(Tally { since: now, seen: 0 }).admit(allowance, now)
        else {
            return;
        };
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message += &format!("{value:?}"));
        if held_back > 0 {
            message += &format!(" ({held_back} like it were not shown)");
        }
        let level = metadata.level().as_str().to_lowercase();
        let line = if self.format == LogFormat::Json {
            serde_json::json!({ "timestamp": format!("{:.3}", jiff::Timestamp::now()), "level": level, "message": message }).to_string()
        } else {
            let label = if *metadata.level() == Level::INFO { String::new() } else { format!("{level}: ") };
            // Only a last message may run over several lines, to point at a mistake.
            let lines = message
                .split(|c| c == '\n' && metadata.target() == "fatal")
                .map(harmless)
                .collect::<Vec<_>>()
                .join("\n");
            let over_progress_bar = if io::stderr().is_terminal() { "\r\x1b[2K" } else { "" };
            format!("{over_progress_bar}tailfold: {label}{lines}")
        };
        // With stderr gone there is nobody to tell.
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_then_counted() {
        let since = Instant::now();
        let mut tally = Tally { since, seen: 0 };
        assert_eq!((0..100).filter_map(|_| tally.admit(5, since)).count(), 5);
        assert_eq!(tally.admit(5, since + PERIOD), Some(95));
    }
}
