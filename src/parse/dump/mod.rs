//! Tables in the midst of other text, above all those that kubectl prints.
//!
//! A [`header`] names its columns, each [`column`] has a shape, and one [`row`] reader serves every layout, whether it
//! is aligned, separated by pipes or [`collapsed`] onto one line. [`Dump`] is the framer's side and sorts lines into
//! rows and prose; [`fill`] is the workers' side and gives a row its fields.

mod collapsed;
mod column;
mod event;
mod fields;
mod header;
mod heading;
mod row;
mod table;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{scan, text};
use crate::record::bytes::{self, Class};
pub use event::fill_from_event_json;
pub use fields::fill;
pub use header::Layout;
use header::{Header, Resource};
use heading::Heading;
pub use row::Cell;
use row::Spacing;
use table::Table;

/// Kubernetes cuts an event's message far below this.
const LONGEST_MESSAGE: usize = 64 << 10;

pub enum Part<'p> {
    Prose(&'p str),
    Header,
    Row { text: &'p str, layout: &'p Arc<Layout>, cells: &'p [Cell] },
}

type Emit<'e> = dyn FnMut(Part<'_>) + 'e;

/// A line needs a closer look only if it has one of these, ends like a header, or shows a pod's readiness.
pub const TELLING_WORDS: &[&str] =
    &["REASON", "Reason", "RESTARTS", "Normal", "Warning", "Name:", "Namespace:", "Roles:", "Labels:", "kubectl"];

#[inline(always)]
pub fn ends_like_header(line: &[u8]) -> bool {
    static LAST: Class = Class::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ)%|");
    let line = line.trim_ascii_end();
    line.last().is_some_and(|&last| LAST.has(last)) && !line.iter().rev().take(16).any(u8::is_ascii_lowercase)
}

/// Whether one of the first slashes is that of a `1/1`.
pub fn shows_readiness(line: &[u8], first_slash: usize) -> bool {
    let later = memchr::memchr_iter(b'/', &line[first_slash + 1..]).take(3).map(|at| first_slash + 1 + at);
    std::iter::once(first_slash).chain(later).any(|slash| {
        matches!(
            line[slash.saturating_sub(1)..],
            [b'0'..=b'9', b'/', b'0'..=b'9', b' ' | b'\t' | 0xc2, ..]
                | [b'0'..=b'9', b'/', _, b'0'..=b'9', b' ', b' ', ..]
        )
    })
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Dump {
    table: Option<Table>,
    /// A line in capitals, which is a header only if the next line fits it.
    unproven: String,
    open_row: OpenRow,
    heading: Heading,
    #[serde(skip)]
    cells: Vec<Cell>,
}

/// A row whose message may go on in further lines.
#[derive(Debug, Default, Serialize, Deserialize)]
struct OpenRow {
    text: String,
    cells: Vec<Cell>,
    /// Lines that are a part of the message only if another row follows them, as they came and without their margin.
    doubtful: Vec<(String, usize)>,
}

impl Dump {
    pub fn is_in_table(&self) -> bool {
        self.table.is_some()
    }

    pub fn held(&self) -> usize {
        self.unproven.len()
            + self.open_row.text.len()
            + self.open_row.doubtful.iter().map(|(line, _)| line.len() + 1).sum::<usize>()
    }

    pub fn line(&mut self, line: &str, emit: &mut Emit<'_>) {
        // Web pages keep columns aligned with no-break spaces.
        let is_padded =
            || ["\u{a0} ", " \u{a0}", "\u{a0}\u{a0}"].iter().any(|gap| line.contains(gap)) || !line.contains(' ');
        if !bytes::is_ascii(line) && line.contains('\u{a0}') && is_padded() {
            return self.line(&line.replace('\u{a0}', " "), emit);
        }
        if self.row(line, emit) {
            return;
        }
        let margin = margin_of(line);
        if let Some(header) = Header::of_line(line, margin) {
            return self.open(header, line, margin, emit);
        }
        if self.continues_message(line) {
            return;
        }
        self.flush(emit);
        let body = &line[margin..];
        if self.table.as_mut().is_some_and(|table| !table.outlasts(body, is_break(body))) {
            self.table = None;
        }
        if let Some(table) =
            collapsed::read(line, margin, self.table.as_ref(), &mut self.heading, &mut self.cells, emit)
        {
            self.table = Some(table);
        } else if let Some(table) = Table::without_header(line, margin, &mut self.cells) {
            self.table = Some(table);
            self.row(line, emit);
        } else {
            self.heading.line(body, is_prompt(body));
            emit(Part::Prose(line));
        }
    }

    fn open(&mut self, mut header: Header, line: &str, margin: usize, emit: &mut Emit<'_>) {
        self.flush(emit);
        if header.layout.resource == Resource::Other {
            line.clone_into(&mut self.unproven);
        } else {
            let lead = line[margin..header.start].trim_matches([' ', '\t', '|']);
            if !lead.is_empty() {
                self.heading.search(lead);
                emit(Part::Prose(line[..header.start].trim_end()));
            }
            self.heading.lend_to(&mut header.layout);
            emit(Part::Header);
        }
        self.table = Some(Table::under(header, line));
    }

    /// Takes `line` if it is a row or a ruler of the open table.
    fn row(&mut self, line: &str, emit: &mut Emit<'_>) -> bool {
        let Some(table) = &mut self.table else { return false };
        let body = table.body(line);
        if header::is_ruler(body) && !table.has_rows {
            return true;
        }
        if !table.read(body, &mut self.cells) {
            return header::is_ruler(body) && table.spacing == Spacing::Pipes;
        }
        if !std::mem::take(&mut self.unproven).is_empty() {
            emit(Part::Header);
        }
        // A message never ends in a blank line, so then the lines in between were prose.
        let row = &mut self.open_row;
        if row.doubtful.last().is_some_and(|(line, margin)| !line[*margin..].trim().is_empty()) {
            row.accept_doubtful();
        }
        row.emit(&table.layout, emit);
        if table.has_long_messages(body, &self.cells) {
            row.text.push_str(body.trim_end());
            row.cells.clone_from(&self.cells);
        } else {
            emit(Part::Row { text: body, layout: &table.layout, cells: &self.cells });
        }
        true
    }

    fn continues_message(&mut self, line: &str) -> bool {
        let has_room = self.held() + line.len() < LONGEST_MESSAGE && self.open_row.doubtful.len() < 100;
        let Some(table) = self.table.as_mut().filter(|_| !self.open_row.text.is_empty() && has_room) else {
            return false;
        };
        let body = table.body(line);
        let body = if body.len() < line.len() { body.strip_prefix(' ').unwrap_or(body) } else { body };
        if is_break(body) || body.starts_with("Name:") || body.trim() == "Events:" {
            return false;
        }
        let row = &mut self.open_row;
        let only_blanks = row.doubtful.iter().all(|(line, margin)| line[*margin..].trim().is_empty());
        let is_sure = match row.doubtful.len() {
            _ if body.trim().is_empty() || !table.has_header => false,
            0 => text::leading_time(body).is_none() && !body.starts_with('{'),
            _ => only_blanks && body.starts_with([' ', '\t']),
        };
        row.doubtful.push((line.to_owned(), line.len() - body.len()));
        if is_sure {
            row.accept_doubtful();
        }
        table.forget_last_row();
        true
    }

    pub fn flush(&mut self, emit: &mut Emit<'_>) {
        if let Some(table) = &self.table {
            self.open_row.emit(&table.layout, emit);
        }
        if !self.unproven.is_empty() {
            emit(Part::Prose(&std::mem::take(&mut self.unproven)));
            self.table = None;
        }
    }
}

impl OpenRow {
    fn accept_doubtful(&mut self) {
        let message_start = self.cells.last().filter(|cell| !cell.is_empty()).map_or(self.text.len() + 1, Cell::start);
        for (line, margin) in self.doubtful.drain(..) {
            self.text.extend(["\n", &line[margin..]]);
        }
        self.cells.pop();
        self.cells.push(Cell::new(message_start..self.text.trim_end().len()));
    }

    fn emit(&mut self, layout: &Arc<Layout>, emit: &mut Emit<'_>) {
        if !self.text.is_empty() {
            emit(Part::Row { text: &self.text, layout, cells: &self.cells });
            self.text.clear();
        }
        self.doubtful.drain(..).for_each(|(line, _)| emit(Part::Prose(&line)));
    }
}

/// The length of what mail programs and CI systems put before each line: quoting marks and times.
fn margin_of(line: &str) -> usize {
    let mut rest = line;
    loop {
        let clock = || {
            let inner = rest.strip_prefix('[').unwrap_or(rest);
            let (time, after) = scan::span(inner, |byte| byte.is_ascii_digit() || b":.".contains(&byte));
            matches!(time.as_bytes(), [_, _, b':', _, _, b':', ..]).then(|| after.strip_prefix(']').unwrap_or(after))
        };
        let quoted = rest.trim_ascii_start().strip_prefix('>');
        let Some(after) = quoted.or_else(|| text::leading_time(rest).map(|(_, after)| after)).or_else(clock) else {
            break;
        };
        rest = after.strip_prefix(' ').unwrap_or(after);
    }
    line.len() - rest.len()
}

/// A shell's prompt or echo.
fn is_prompt(line: &str) -> bool {
    let line = line.trim_ascii_start();
    let (first, rest) = scan::word(line);
    let after_brackets =
        line.strip_prefix('[').and_then(|line| line.split_once(']')).filter(|(inside, _)| inside.contains('@'));
    matches!(first, "$" | "+" | "++" | "%" | "➜" | "❯" | "PS" | "kubectl" | "oc")
        || (first.ends_with(['$', '#']) && first.contains(['@', '~']))
        || after_brackets.is_some_and(|(_, after)| after.starts_with(['$', '#']))
        || rest.starts_with("kubectl ")
}

/// What ends any table: a prompt, a fence, or a CI system's own remark.
fn is_break(line: &str) -> bool {
    let marks = ["```", "~~~", "{code", "{noformat", "</", "##[", "\"\"\""];
    is_prompt(line) || marks.iter().any(|mark| line.trim_ascii_start().starts_with(mark))
}
