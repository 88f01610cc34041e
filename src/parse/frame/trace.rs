//! Joins stack traces and other continuation lines to the line before them.

use serde::{Deserialize, Serialize};

use super::envelope::Wrapping;
use super::frames::Lent;
use super::marks::Mark;
use super::partial::Partial;
use super::{Output, Shape};
use crate::parse::{Multiline, text};
use crate::record::Level;
use crate::record::bytes::Class;

/// How far the held lines have shown what they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Trace {
    #[default]
    None,
    /// An exception's heading, as Java, Node and .NET print it, and perhaps its frames.
    Exception,
    /// Python's frames. The next line at the margin names the exception.
    PythonFrames,
    PythonDone,
    Go,
    /// Rust's heading. The next line is the panic's message.
    RustHeading,
    Rust,
    /// No trace, but it must be one record for redaction to see it whole.
    PrivateKey,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Joiner {
    text: Partial,
    /// Stands in for `text` while that is one line of the block that is being framed.
    #[serde(skip)]
    lent: Option<Lent>,
    joined: bool,
    trace: Trace,
    /// Blank lines since the last one held. They are kept if the record goes on.
    blanks: u8,
}

impl Joiner {
    pub fn held(&self) -> usize {
        self.text.bytes().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lent.is_none() && self.text.is_empty()
    }

    #[inline]
    pub fn holds_single_line(&self) -> bool {
        !self.is_empty() && !self.joined
    }

    /// Copies a lent line out of its block.
    pub fn own(&mut self, out: &mut Output<'_>) {
        if let Some(lent) = self.lent.take() {
            self.text.push(out.lent_line(lent), out.lent_envelope(lent).as_ref(), out);
        }
    }

    #[inline(always)]
    pub fn flush(&mut self, out: &mut Output<'_>) {
        if let Some(lent) = self.lent.take() {
            out.push_lent(lent);
        } else if !self.text.is_empty() {
            self.text.emit(if std::mem::take(&mut self.joined) { Shape::Lines } else { Shape::Line }, out);
        }
    }

    #[inline(always)]
    pub fn line(&mut self, line: &[u8], envelope: Wrapping<'_>, rule: &Multiline, out: &mut Output<'_>) {
        if line.trim_ascii_start().is_empty() {
            self.blanks = self.blanks.saturating_add(1);
            return;
        }
        if let Multiline::Off = rule {
            return out.push(line, Shape::Line, envelope);
        }
        let opens = heading(line);
        if let Some(trace) = self.continued(line, opens, rule, out) {
            self.own(out);
            for _ in 0..=self.blanks {
                self.text.push(b"\n", envelope, out);
            }
            (self.trace, self.joined) = (trace, true);
        } else {
            self.flush(out);
            (self.trace, self.lent) = (opens.unwrap_or_default(), out.lend(line, envelope));
        }
        if self.lent.is_none() {
            self.text.push(line, envelope, out);
        }
        self.blanks = 0;
    }

    pub fn would_take(&self, line: &[u8], rule: &Multiline, out: &mut Output<'_>) -> bool {
        matches!(rule, Multiline::FirstLine(_)) || self.continued(line, heading(line), rule, out).is_some()
    }

    /// If `line` goes on with the held text, what that text then is. `opens` is its [`heading`].
    #[inline(always)]
    fn continued(&self, line: &[u8], opens: Option<Trace>, rule: &Multiline, out: &mut Output<'_>) -> Option<Trace> {
        let held = self.lent.map_or(self.text.bytes(), |lent| out.lent_line(lent));
        match rule {
            _ if held.is_empty() => None,
            Multiline::Off => None,
            Multiline::FirstLine(first) => (!first.is_match(line)).then_some(Trace::None),
            Multiline::Auto if matches!(line[0], b' ' | b'\t') => self.continued_by_indented(held, line),
            Multiline::Auto if is_postgres_detail(line, out) => Some(self.trace),
            Multiline::Auto if line[0].is_ascii_digit() && self.trace == Trace::None => None,
            Multiline::Auto => self.continued_at_margin(held, line, opens),
        }
    }

    fn continued_by_indented(&self, held: &[u8], line: &[u8]) -> Option<Trace> {
        let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
        let content = line.trim_ascii();
        let is_frame = content.starts_with(b"at ");
        let stands_alone = || matches!(content, [b'{', b'"', .., b'}']) || is_dated(content);
        let joins = indent(line) > indent(held)
            && (self.trace != Trace::None || is_frame || (self.blanks == 0 && !stands_alone()));
        joins.then_some(if is_frame && self.trace == Trace::None { Trace::Exception } else { self.trace })
    }

    #[inline(always)]
    fn continued_at_margin(&self, held: &[u8], line: &[u8], opens: Option<Trace>) -> Option<Trace> {
        let stays = match self.trace {
            _ if starts(line, ["Caused by:", "Suppressed: ", "--- End of ", "DETAIL:  ", "HINT:  "]) => true,
            Trace::PythonFrames if self.blanks == 0 && is_exception_name(line) => return Some(Trace::PythonDone),
            Trace::PythonDone
                if starts(line, ["During handling of the above", "The above exception was the direct"]) =>
            {
                true
            }
            Trace::PythonDone if held.ends_with(b":") && starts(line, ["Traceback ("]) => {
                return Some(Trace::PythonFrames);
            }
            Trace::RustHeading if self.blanks == 0 && !is_dated(line) => return Some(Trace::Rust),
            Trace::PrivateKey if starts(line, ["-----END "]) => return Some(Trace::None),
            Trace::PrivateKey => {
                starts(line, ["Proc-Type:", "DEK-Info:"])
                    || line.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
            }
            Trace::Rust => starts(line, ["note: ", "stack backtrace:"]),
            Trace::Go => {
                starts(line, ["goroutine ", "created by ", "[signal ", "exit status ", "runtime stack:"])
                    || is_go_call(line)
            }
            Trace::Exception => line == b"}" || starts(line, ["Node.js v", "... "]),
            _ => false,
        };
        if stays {
            return Some(self.trace);
        }
        // A trace explains a failure. Joined to a line that reports none, it would hide behind that line's level.
        opens.filter(|_| self.trace == Trace::None && may_report_failure(held))
    }
}

fn may_report_failure(held: &[u8]) -> bool {
    let held = &held[..held.len().min(400)];
    let held = held.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let after_time = text::leading_time(held).map(|(_, rest)| rest);
    let klog = || matches!(held.as_bytes(), [b'I', b'0'..=b'9', b'0'..=b'9', ..]).then_some(Level::Info);
    let level = text::find_level(after_time.unwrap_or(held), after_time.is_some()).map(|found| found.level);
    level.or_else(klog).is_none_or(|level| level >= Level::Warn)
}

#[inline(always)]
fn starts<const COUNT: usize>(line: &[u8], prefixes: [&str; COUNT]) -> bool {
    // Four bytes are one comparison with a constant, and turn away nearly every line.
    let Some(front) = line.first_chunk::<4>() else { return false };
    for prefix in prefixes {
        if prefix.as_bytes().starts_with(front) && line.starts_with(prefix.as_bytes()) {
            return true;
        }
    }
    false
}

fn is_dated(line: &[u8]) -> bool {
    crate::record::time::Written::length(line.strip_prefix(b"[").unwrap_or(line)).is_some()
}

/// The kind of trace that `line` opens.
#[inline(always)]
fn heading(line: &[u8]) -> Option<Trace> {
    if line.ends_with(b"PRIVATE KEY-----") && memchr::memmem::find(line, b"-----BEGIN ").is_some() {
        return Some(Trace::PrivateKey);
    }
    // A digit in second place is klog's.
    if !line[0].is_ascii_alphabetic() || line.get(1).is_some_and(u8::is_ascii_digit) {
        return None;
    }
    let name = dotted_name(line);
    // Shorter than any below, as the month that opens a syslog line is.
    if name.len() < 5 {
        None
    } else if starts(line, ["Traceback (most recent call last)"]) {
        Some(Trace::PythonFrames)
    } else if starts(line, ["panic: ", "fatal error: "]) || (starts(line, ["goroutine "]) && line.ends_with(b"]:")) {
        Some(Trace::Go)
    } else if starts(line, ["thread '"]) && memchr::memmem::find(line, b" panicked at ").is_some() {
        Some(if line.ends_with(b":") { Trace::RustHeading } else { Trace::Rust })
    } else {
        let names_failure = name.ends_with(b"Exception") || name.ends_with(b"Error") || name.ends_with(b"Throwable");
        let is_exception = names_failure && is_exception_name(line);
        (is_exception || starts(line, ["Exception in thread ", "Unhandled exception"])).then_some(Trace::Exception)
    }
}

#[inline]
fn dotted_name(line: &[u8]) -> &[u8] {
    static NAME: Class = Class::alphanumeric_and(b"._$");
    &line[..NAME.run(line)]
}

/// `KeyError: 'id'`, `java.io.EOFException`, `Error [ERR_X]: ...` or `SqlException (0x80131904): ...`.
fn is_exception_name(line: &[u8]) -> bool {
    let name = dotted_name(line);
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().any(u8::is_ascii_lowercase)
        && matches!(&line[name.len()..], [] | [b':', ..] | [b' ', b'[', b'E', ..] | [b' ', b'(', b'0', b'x', ..])
}

/// `main.(*Server).run(0xc000010000)`.
fn is_go_call(line: &[u8]) -> bool {
    line.ends_with(b")") && line.iter().position(|&byte| byte == b'(').is_some_and(|at| !line[..at].contains(&b' '))
}

pub const POSTGRES_LABELS: &[&str] =
    &[" DETAIL:  ", " HINT:  ", " CONTEXT:  ", " STATEMENT:  ", " QUERY:  ", " LOCATION:  "];

/// Whether the line's first label is one that adds to the line before.
#[inline(always)]
fn is_postgres_detail(line: &[u8], out: &mut Output<'_>) -> bool {
    let labelled =
        out.find(Mark::Word, line).and_then(|_| memchr::memmem::find(line, b":  ")).map(|at| &line[..at + 3]);
    labelled.is_some_and(|front| POSTGRES_LABELS.iter().any(|label| front.ends_with(label.as_bytes())))
}
