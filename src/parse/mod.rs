//! From bytes to records, in two steps.
//!
//! [`frame`] runs in order, once for each stream, and knows where records begin and end. [`Parser`] has no memory of
//! earlier records and runs on any core. It never fails: what no format knows becomes a `message`.

mod access;
mod csv;
mod dump;
pub mod frame;
mod groups;
pub mod json;
mod klog;
mod logfmt;
mod scan;
mod syslog;
mod text;

use bumpalo::collections::String as ArenaString;
use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{Clock, Field, Record, Role, Value};
use frame::{Frame, Shape, Texts};
pub use groups::{Groups, Matcher};

/// How a source's lines are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Decided line by line
    #[default]
    Auto,
    /// JSON lines, arrays and pretty-printed documents
    Json,
    /// key=value pairs
    Logfmt,
    /// RFC 3164, RFC 5424 and the files of rsyslog
    Syslog,
    /// The logs of Kubernetes components
    Klog,
    /// The common and combined formats of web servers
    Access,
    /// Separated by commas, semicolons or tabs, with a header
    Csv,
    /// Kubernetes dumps and other aligned tables
    Table,
    /// Only the time and level are picked out
    Text,
}

#[derive(Clone, Debug, Default)]
pub enum Multiline {
    #[default]
    Auto,
    Off,
    FirstLine(regex::bytes::Regex),
}

/// All that a source's settings say about reading it.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    pub format: Format,
    pub multiline: Multiline,
    pub regex: Option<Groups>,
    pub encoding: Option<&'static Encoding>,
    pub clock: Clock,
}

impl Dialect {
    fn allows(&self, format: Format) -> bool {
        self.regex.is_none() && (self.format == Format::Auto || self.format == format)
    }
}

pub struct Parser<'a> {
    dialect: &'a Dialect,
    regex: Option<Matcher<'a>>,
    may_meet_colours: bool,
}

impl<'a> Parser<'a> {
    pub fn new(dialect: &'a Dialect) -> Self {
        Self { dialect, regex: dialect.regex.as_ref().map(Groups::matcher), may_meet_colours: true }
    }

    /// Fills `record` from `frame`. Returns false for the few frames that hold no record, such as an empty `List`.
    #[inline(always)]
    pub fn parse(&mut self, frame: &Frame, texts: &Texts<'a>, record: &mut Record<'a>) -> bool {
        record.clear();
        self.may_meet_colours = texts.has_escape_byte;
        let text = texts.text(frame.text, record.arena);
        match frame.shape {
            Shape::Line => self.line(text, record),
            Shape::Lines => self.lines(text, record),
            Shape::Document => {
                if !json::parse_document(text, record) {
                    record.push("message", Value::Text(text));
                } else if json::is_empty_list(record) {
                    return false;
                }
            }
            Shape::Row { layout, first_cell } => {
                let (layout, cells) = texts.row(layout, first_cell);
                dump::fill(layout, text, cells, record);
            }
            Shape::Csv { header } => csv::parse(texts.csv_header(header), text, record),
            Shape::Piece { number, last } => {
                record.push("message", Value::Text(text));
                let mark = bumpalo::format!(in record.arena, r#"{{"number":{},"last":{}}}"#, number, last);
                record.push("_piece", Value::Json(mark.into_bump_str()));
            }
        }
        if let Some(envelope) = texts.envelope(frame) {
            record.push_absent("_stream", Value::Escaped(envelope.stream.name()));
            record.push_absent("_time", Value::Text(texts.text(envelope.time, record.arena)));
            if !envelope.attrs.is_empty() {
                record.push_absent("_attrs", Value::from_json(texts.text(envelope.attrs, record.arena)));
            }
        }
        true
    }

    #[inline(always)]
    fn line(&mut self, line: &'a str, record: &mut Record<'a>) {
        if self.json_line(line, record) {
            return;
        }
        if self.may_meet_colours && line.contains('\x1b') {
            return self.coloured_line(line, record);
        }
        self.plain_line(line, record);
    }

    #[inline(always)]
    fn json_line(&self, line: &'a str, record: &mut Record<'a>) -> bool {
        // The brace is looked for here so that text is spared the call.
        let is_braced = line.trim_ascii_start().starts_with('{');
        is_braced && self.dialect.allows(Format::Json) && json::parse(line.trim_ascii(), record)
    }

    #[cold]
    fn coloured_line(&mut self, line: &'a str, record: &mut Record<'a>) {
        let plain = record.arena.alloc_str(&String::from_utf8_lossy(&scan::without_colours(line.as_bytes())));
        if !self.json_line(plain, record) {
            self.plain_line(plain, record);
        }
    }

    #[inline]
    fn plain_line(&mut self, line: &'a str, record: &mut Record<'a>) {
        let known = match (&mut self.regex, self.dialect.format) {
            (Some(regex), _) => regex.parse(line, record),
            (None, Format::Auto)
                if klog::parse(line, record) || logfmt::parse(line, logfmt::BareWords::AreProse, record) =>
            {
                true
            }
            (None, format @ (Format::Auto | Format::Syslog | Format::Text)) => {
                let dated = text::Dated::read(line, record);
                (format != Format::Text && syslog::parse(line, dated, record))
                    || (format == Format::Auto && access::parse(line, record))
                    || text::parse(line, dated, record)
            }
            (None, Format::Logfmt) => logfmt::parse(line, logfmt::BareWords::AreKeys, record),
            (None, Format::Access) => access::parse(line, record),
            (None, Format::Klog) => klog::parse(line, record),
            (None, Format::Json | Format::Csv | Format::Table) => false,
        };
        if !known {
            record.clear();
            record.push("message", Value::Text(line));
        }
    }

    /// The first line decides the format, and the others go on with its message.
    fn lines(&mut self, text: &'a str, record: &mut Record<'a>) {
        if self.regex.as_mut().is_some_and(|regex| regex.parse_whole(text, record))
            || (self.dialect.allows(Format::Json) && text.starts_with('{') && json::parse_document(text, record))
        {
            return;
        }
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        self.line(first, record);
        match record.role_position(Role::Message) {
            Some(index) => {
                let field = record.fields()[index];
                let start = field.value.text(record.arena);
                let mut message = ArenaString::with_capacity_in(start.len() + 1 + rest.len(), record.arena);
                message.extend([start, if start.is_empty() { "" } else { "\n" }, rest]);
                record.replace(index, Field { value: Value::Text(message.into_bump_str()), ..field });
            }
            None => {
                record.push("message", Value::Text(rest));
                record.make_keys_unique();
            }
        }
    }
}

#[cfg(test)]
pub mod tests;
