//! Standard output: NDJSON for programs, and aligned lines for people.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style as Ink};
use bumpalo::Bump;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use crate::parse::json::read_object;
use crate::record::{Clock, Level, Record, Role, Value, grouped, harmless};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Json,
    Pretty {
        colour: bool,
    },
}

pub fn takes_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn write(lines: &[u8], style: Style) -> io::Result<()> {
    match style {
        Style::Json => Unbuffered.write_all(lines),
        Style::Pretty { colour } => Unbuffered.write_all(pretty(lines, colour).as_bytes()),
    }
}

/// The standard library's handle would search every block for its last line and copy the rest.
struct Unbuffered;

impl Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(io::stdout(), bytes) {
                // Whoever shares the pipe or terminal may have made it non-blocking.
                Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&io::stdout(), PollFlags::OUT)], None)?),
                result => return Ok(result?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn ink_of(level: Option<Level>) -> Ink {
    match level {
        None | Some(Level::Trace | Level::Debug) => Ink::new().dimmed(),
        Some(Level::Info) => AnsiColor::Green.on_default(),
        Some(Level::Warn) => AnsiColor::Yellow.on_default(),
        Some(Level::Error) => AnsiColor::Red.on_default(),
        Some(Level::Fatal) => AnsiColor::Red.on_default().bold(),
    }
}

/// Time, level, count and message in columns, then the other fields. Further lines of the message are indented.
fn pretty(lines: &[u8], colour: bool) -> String {
    let (arena, clock, text) =
        (Bump::new(), Clock { now: jiff::Timestamp::now(), ..Clock::default() }, String::from_utf8_lossy(lines));
    let (mut record, mut out) = (Record::new(&arena, &clock), String::new());
    let ink = |ink: Ink| if colour { ink } else { Ink::new() };
    let (dim, bold) = (ink(Ink::new().dimmed()), ink(Ink::new().bold()));
    for line in text.lines() {
        record.clear();
        read_object(line, &mut record);
        let (time, level) = (record.own_time(), record.stated_level());
        let when = record.time().map_or("", |time| time.format(&arena)).trim_end_matches('Z');
        let (name, level_ink) = (record.level().map_or("", Level::name).to_uppercase(), ink(ink_of(record.level())));
        // Writing to a string cannot fail.
        if !when.is_empty() {
            let _ = write!(out, "{dim}{:<24}{dim:#} ", format!("{when:.23}Z"));
        }
        let _ = write!(out, "{level_ink}{name:<5}{level_ink:#}");
        if let Some(count) = record.field("_fold").and_then(|fold| fold.member("count")).and_then(Value::integer) {
            let _ = write!(out, " {bold}{:>8}×{bold:#}", grouped(count));
        }
        let mut message = record.message().unwrap_or("").lines();
        if let Some(first) = message.next() {
            let _ = write!(out, " {:<44}", harmless(first));
        }
        let shown = [
            time.and(record.role_position(Role::Timestamp)),
            level.and(record.role_position(Role::Level)),
            record.role_position(Role::Message),
        ];
        for (_, field) in record
            .fields()
            .iter()
            .enumerate()
            .filter(|(index, field)| !shown.contains(&Some(*index)) && field.key != "_fold")
        {
            let quote = if field.value.is_string() && field.value.raw().contains(' ') { "\"" } else { "" };
            let _ = write!(out, " {dim}{}={dim:#}{quote}{}{quote}", harmless(field.key), harmless(field.value.raw()));
        }
        out.truncate(out.trim_end_matches(' ').len());
        message.for_each(|line| out.extend(["\n      ", &harmless(&line.replace('\t', "    "))]));
        out.push('\n');
    }
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn log_text_cannot_steer_a_terminal() {
        let line = br#"{"ts":"2026-11-03T08:00:00Z","level":40,"msg":"a\u001b[2J\n\tb","k":"x y\u009b","_fold":{"count":1200}}"#;
        let want =
            format!("2026-11-03T08:00:00Z     WARN     1,200× {:<44} k=\"x y\\u009b\"\n          b\n", "a\\u{1b}[2J");
        assert_eq!(super::pretty(line, false), want);
    }
}
