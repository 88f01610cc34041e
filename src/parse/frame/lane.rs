//! One sequence of lines: a bare file, or one output stream of a container. It decides who gets each line.

use serde::{Deserialize, Serialize};

use super::csv::Csv;
use super::document::{self, Document};
use super::envelope::{Content, Kept, Stream, Wrapped, Wrapping};
use super::lines::without_return;
use super::marks::Mark;
use super::partial::Partial;
use super::trace::Joiner;
use super::{Output, Patience, Shape};
use crate::parse::dump::{self, Dump, Part};
use crate::parse::{Dialect, Format, Multiline, access, logfmt, scan};
use crate::record::unescape_into;

#[derive(Debug, Serialize, Deserialize)]
pub struct Lane {
    pub stream: Option<Stream>,
    /// A container's line, as far as its pieces have come.
    pieces: Partial,
    content: Lines,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Lines {
    csv: Option<Box<Csv>>,
    dump: Option<Box<(Dump, Kept)>>,
    prose: Prose,
}

/// Whatever is no part of a table.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Prose {
    document: Option<Box<Document>>,
    joiner: Joiner,
}

impl Lane {
    pub fn new(stream: Option<Stream>) -> Self {
        Self { stream, pieces: Partial::default(), content: Lines::default() }
    }

    #[inline]
    pub fn piece(&mut self, wrapped: &Wrapped<'_>, dialect: &Dialect, out: &mut Output<'_>) {
        let envelope = Some(&wrapped.envelope);
        match wrapped.content {
            Content::Cri { bytes, ends_line } => self.plain_piece(bytes, ends_line, envelope, dialect, out),
            Content::Docker(escaped) => out.with_room(escaped.len(), |room, out| {
                let mut rest = unescape_into(escaped, room);
                while !rest.is_empty() {
                    let end = memchr::memchr(b'\n', rest);
                    let piece;
                    (piece, rest) = end.map_or((rest, &[][..]), |end| (&rest[..end], &rest[end + 1..]));
                    self.plain_piece(piece, end.is_some(), envelope, dialect, out);
                }
            }),
        }
    }

    #[inline(always)]
    fn plain_piece(
        &mut self,
        bytes: &[u8],
        ends_line: bool,
        envelope: Wrapping<'_>,
        dialect: &Dialect,
        out: &mut Output<'_>,
    ) {
        if ends_line && self.pieces.is_empty() {
            return self.line(without_return(bytes), envelope, dialect, out);
        }
        self.pieces.push(bytes, envelope, out);
        if ends_line {
            self.end_pieces(dialect, out);
        }
    }

    fn end_pieces(&mut self, dialect: &Dialect, out: &mut Output<'_>) {
        self.pieces.finish(out, |line, envelope, out| self.content.line(without_return(line), envelope, dialect, out));
    }

    #[inline]
    pub fn line(&mut self, line: &[u8], envelope: Wrapping<'_>, dialect: &Dialect, out: &mut Output<'_>) {
        self.content.line(line, envelope, dialect, out);
    }

    pub fn csv_line(&mut self, line: &[u8], out: &mut Output<'_>) {
        self.content.csv.get_or_insert_default().line(line, out);
    }

    pub fn end_csv(&mut self, out: &mut Output<'_>) {
        if let Some(mut csv) = self.content.csv.take() {
            csv.flush(out);
        }
    }

    /// Prepares for a line that is too long to wait for, and opens a JSON collection.
    pub fn begin_fragments(&mut self, dialect: &Dialect, out: &mut Output<'_>) {
        self.content.flush(Patience::Long, dialect, out);
    }

    pub fn fragment(&mut self, bytes: &[u8], out: &mut Output<'_>) {
        self.content.prose.document.get_or_insert_default().feed(bytes, None, out);
    }

    pub fn end_fragments(&mut self, dialect: &Dialect, out: &mut Output<'_>) {
        self.content.prose.end_document_line(dialect, out);
    }

    pub fn end_block(&mut self, out: &mut Output<'_>) {
        self.content.prose.joiner.own(out);
    }

    pub fn holds_text(&self) -> bool {
        !self.content.prose.joiner.is_empty()
    }

    #[inline]
    pub fn holds_single_line(&self) -> bool {
        self.content.prose.joiner.holds_single_line()
    }

    pub fn patience(&self) -> Option<Patience> {
        let Lines { csv, dump, prose } = &self.content;
        let short = self.holds_text() || dump.as_ref().is_some_and(|dump| dump.0.held() > 0);
        let long = !self.pieces.is_empty() || prose.document.is_some();
        let csv = csv.as_ref().and_then(|csv| csv.patience());
        short.then_some(Patience::Short).or(csv).or(long.then_some(Patience::Long))
    }

    pub fn flush(&mut self, waited: Patience, dialect: &Dialect, out: &mut Output<'_>) {
        if waited == Patience::Long && !self.pieces.is_empty() {
            self.end_pieces(dialect, out);
        }
        self.content.flush(waited, dialect, out);
    }

    pub fn held(&self) -> usize {
        let Lines { csv, dump, prose } = &self.content;
        let others = [csv.as_ref().map(|csv| csv.held()), dump.as_ref().map(|dump| dump.0.held())];
        let document = prose.document.as_ref().map_or(0, |document| document.held());
        self.pieces.bytes().len() + prose.joiner.held() + document + others.into_iter().flatten().sum::<usize>()
    }
}

impl Lines {
    #[inline]
    fn line(&mut self, line: &[u8], envelope: Wrapping<'_>, dialect: &Dialect, out: &mut Output<'_>) {
        let in_table = self.dump.as_ref().is_some_and(|dump| dump.0.is_in_table());
        if self.prose.document.is_some() {
            self.prose.line(line, envelope, dialect, out);
        } else if !in_table && is_self_contained(line, dialect) {
            self.prose.joiner.flush(out);
            out.push(line, Shape::Line, envelope);
        } else if out.find(Mark::Escape, line).is_some() {
            let plain = scan::without_colours(line);
            self.text(&plain, in_table, envelope, dialect, out);
            self.prose.release_if_whole(&plain, dialect, out);
        } else {
            self.text(line, in_table, envelope, dialect, out);
        }
    }

    #[inline(always)]
    fn text(&mut self, line: &[u8], in_table: bool, envelope: Wrapping<'_>, dialect: &Dialect, out: &mut Output<'_>) {
        if !(in_table || (dialect.allows(Format::Table) && may_concern_table(line, out))) {
            return self.prose.line(line, envelope, dialect, out);
        }
        let (dump, kept) = &mut **self.dump.get_or_insert_default();
        kept.set(envelope);
        let text = simdutf8::basic::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
        dump.line(&text, &mut |part| self.prose.part(part, envelope, dialect, out));
    }

    fn flush(&mut self, waited: Patience, dialect: &Dialect, out: &mut Output<'_>) {
        if let Some(csv) = self.csv.as_mut().filter(|csv| csv.patience().is_some_and(|patience| patience <= waited)) {
            csv.flush(out);
        }
        if let Some((dump, kept)) = self.dump.as_deref_mut() {
            dump.flush(&mut |part| self.prose.part(part, kept.get().as_ref(), dialect, out));
        }
        if waited == Patience::Long {
            self.prose.give_up_document(dialect, out);
        }
        self.prose.joiner.flush(out);
    }
}

/// A quick test that spares ordinary log lines a closer look.
#[inline(always)]
fn may_concern_table(line: &[u8], out: &mut Output<'_>) -> bool {
    dump::ends_like_header(line)
        || out.find(Mark::Slash, line).is_some_and(|slash| dump::shows_readiness(line, slash))
        || out.find(Mark::Word, line).is_some()
}

/// Whether a line is a whole record by the look of it, so that nothing has to be held or searched.
#[inline(always)]
fn is_self_contained(line: &[u8], dialect: &Dialect) -> bool {
    if let Multiline::FirstLine(_) = dialect.multiline {
        return false;
    }
    let line = line.trim_ascii_end();
    match line {
        [b'{', .., b'}'] => !document::may_hold_many(line),
        _ => dialect.regex.is_none() && (logfmt::starts_with_pair(line) || access::looks_complete(line)),
    }
}

impl Prose {
    fn part(&mut self, part: Part<'_>, envelope: Wrapping<'_>, dialect: &Dialect, out: &mut Output<'_>) {
        match part {
            Part::Prose(text) => {
                self.line(text.as_bytes(), envelope, dialect, out);
                self.release_if_whole(text.as_bytes(), dialect, out);
            }
            Part::Header => self.joiner.flush(out),
            Part::Row { text, layout, cells } => {
                self.give_up_document(dialect, out);
                self.joiner.flush(out);
                out.push_row(text, layout, cells, envelope);
            }
        }
    }

    #[inline(always)]
    fn line(&mut self, line: &[u8], envelope: Wrapping<'_>, dialect: &Dialect, out: &mut Output<'_>) {
        if self.document.is_none() {
            let opens = document::opens(line) && dialect.allows(Format::Json);
            if !opens || self.joiner.would_take(line, &dialect.multiline, out) {
                return self.joiner.line(line, envelope, &dialect.multiline, out);
            }
            self.joiner.flush(out);
        }
        self.document.get_or_insert_default().feed(line, envelope, out);
        self.end_document_line(dialect, out);
    }

    /// For a line that came the long way, and needs no waiting after all.
    fn release_if_whole(&mut self, line: &[u8], dialect: &Dialect, out: &mut Output<'_>) {
        if self.joiner.holds_single_line() && is_self_contained(line, dialect) {
            self.joiner.flush(out);
        }
    }

    fn end_document_line(&mut self, dialect: &Dialect, out: &mut Output<'_>) {
        if self.document.as_mut().is_some_and(|document| !document.end_line(out)) {
            self.give_up_document(dialect, out);
        }
    }

    /// What a document has not handed out turns out to be ordinary lines.
    fn give_up_document(&mut self, dialect: &Dialect, out: &mut Output<'_>) {
        let Some(mut rest) = self.document.take().map(|document| document.into_rest()) else { return };
        rest.finish(out, |text, envelope, out| {
            for line in text.split(|&byte| byte == b'\n') {
                self.joiner.line(line, envelope, &dialect.multiline, out);
                self.release_if_whole(line, dialect, out);
            }
        });
    }
}
