//! Cuts one file's bytes into lines.

use serde::{Deserialize, Serialize};

use super::partial::Partial;
use super::{Framer, MAX_RECORD, Output, document};
use crate::parse::{Dialect, Format};

/// An unterminated line this long that opens a JSON array is handed on as it comes, item by item.
const STREAM_AFTER: usize = MAX_RECORD / 16;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lines {
    unterminated: Partial,
    /// The start of the present line has already gone to the framer's document.
    streaming: bool,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], framer: &mut Framer, dialect: &Dialect, out: &mut Output<'_>) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            if self.is_mid_line() || line.len() > STREAM_AFTER {
                self.extend(line, framer, dialect, out);
                self.end_line(framer, dialect, out);
            } else {
                framer.line(trimmed(line), dialect, out);
            }
        }
        self.extend(&bytes[start..], framer, dialect, out);
        framer.end_block(out);
    }

    pub fn is_mid_line(&self) -> bool {
        !self.unterminated.is_empty() || self.streaming
    }

    pub fn held(&self) -> usize {
        self.unterminated.bytes().len()
    }

    fn extend(&mut self, bytes: &[u8], framer: &mut Framer, dialect: &Dialect, out: &mut Output<'_>) {
        if self.streaming {
            return framer.lane(None).0.fragment(bytes, out);
        }
        self.unterminated.push(if self.is_mid_line() { bytes } else { without_hole(bytes) }, None, out);
        if self.held() > STREAM_AFTER
            && !self.unterminated.is_oversize()
            && dialect.allows(Format::Json)
            && !framer.is_csv(dialect)
            && let start = without_bom(self.unterminated.bytes())
            && document::opens_collection(start)
        {
            let lane = framer.lane(None).0;
            lane.begin_fragments(dialect, out);
            lane.fragment(start, out);
            self.unterminated.clear();
            self.streaming = true;
        }
    }

    /// Ends the file. One that was saved with carriage returns alone has been a single line up to here.
    pub fn finish(&mut self, framer: &mut Framer, dialect: &Dialect, out: &mut Output<'_>) {
        if self.is_mid_line() && !self.streaming {
            return self.unterminated.finish(out, |text, _, out| {
                without_return(text)
                    .split(|&byte| byte == b'\r')
                    .for_each(|line| framer.line(trimmed(line), dialect, out));
            });
        }
        self.end_line(framer, dialect, out);
    }

    fn end_line(&mut self, framer: &mut Framer, dialect: &Dialect, out: &mut Output<'_>) {
        if std::mem::take(&mut self.streaming) {
            framer.lane(None).0.end_fragments(dialect, out);
        } else if self.is_mid_line() {
            self.unterminated.finish(out, |line, _, out| framer.line(trimmed(line), dialect, out));
        }
    }
}

/// A writer that keeps its offset through a truncation leaves NULs before its next line.
fn without_hole(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().position(|&byte| byte != 0).unwrap_or(bytes.len())..]
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[inline]
fn trimmed(line: &[u8]) -> &[u8] {
    without_return(if let [0 | 0xef, ..] = line { without_bom(without_hole(line)) } else { line })
}

#[inline]
pub fn without_return(mut line: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}
