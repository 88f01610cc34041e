//! A table that is being read line by line: its margin, its column widths, and when it is over.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::column::Column;
use super::header::{Header, Layout, Resource};
use super::row::{self, Cell, Reader, Rows, Spacing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub layout: Arc<Layout>,
    pub spacing: Spacing,
    pub has_header: bool,
    pub has_rows: bool,
    /// Its lines hold many rows each.
    pub collapsed: bool,
    /// What stood before the header. Rows have the same, apart from its numbers.
    margin: String,
    /// The characters at which the header's names begin; empty if that says nothing about the rows.
    offsets: Vec<usize>,
    /// Where the cells of the row on the line before began.
    last_row: Vec<Option<usize>>,
    misfits: u8,
}

/// The layouts that are recognised with their header left out, as `grep` and `--no-headers` do.
static HEADLESS: LazyLock<Vec<Arc<Layout>>> = LazyLock::new(|| {
    let events =
        ["AGE TYPE REASON OBJECT SUBOBJECT SOURCE MESSAGE FIRSTSEEN COUNT NAME", "AGE TYPE REASON OBJECT MESSAGE"];
    let pods = ["", " IP NODE NOMINATEDNODE READINESSGATES", " IP NODE"]
        .map(|more| format!("NAME READY STATUS RESTARTS AGE{more}"));
    let lists =
        events.map(String::from).into_iter().chain(pods).flat_map(|names| [format!("NAMESPACE {names}"), names]);
    let headers = lists.chain(["TYPE REASON AGE FROM MESSAGE".into()]);
    headers.filter_map(|names| Some(Arc::new(Header::find(&names, 0)?.layout))).collect()
});

impl Table {
    pub fn new(layout: Arc<Layout>, spacing: Spacing, margin: &str) -> Self {
        Self {
            layout,
            spacing,
            has_header: true,
            has_rows: false,
            collapsed: false,
            margin: margin.trim_end_matches(spacing.padding()).to_owned(),
            offsets: Vec::new(),
            last_row: Vec::new(),
            misfits: 0,
        }
    }

    pub fn under(header: Header, line: &str) -> Self {
        let mut table = Self::new(Arc::new(header.layout), header.spacing, &line[..header.start]);
        if header.spacing == Spacing::Gaps && !line[table.margin.len()..].contains('\t') {
            table.offsets = header.column_starts.iter().map(|start| start - table.margin.len()).collect();
        }
        table
    }

    /// A table of which `line` is a row with gaps between its cells.
    pub fn without_header(line: &str, margin: usize, cells: &mut Vec<Cell>) -> Option<Self> {
        let body = &line[margin..];
        let layout = headless_layouts(body).iter().find(|layout| {
            Reader::new(&layout.columns, Spacing::Gaps).read(body, Rows::One, cells).is_some()
                && is_unmistakable(layout, body, cells)
        })?;
        Some(Self { has_header: false, ..Self::new(Arc::clone(layout), Spacing::Gaps, &line[..margin]) })
    }

    /// `line` without the table's margin.
    pub fn body<'l>(&self, line: &'l str) -> &'l str {
        let after_digits = |text: &'l [u8]| &text[text.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
        let (mut rest, mut in_number) = (line.as_bytes(), false);
        for byte in self.margin.bytes() {
            rest = match (byte.is_ascii_digit(), rest) {
                (true, _) if in_number => rest,
                (true, [b'0'..=b'9', ..]) => after_digits(rest),
                (false, [first, rest @ ..]) if *first == byte => rest,
                _ => return line,
            };
            in_number = byte.is_ascii_digit();
        }
        line.get(line.len() - rest.len()..).unwrap_or(line)
    }

    pub fn read(&mut self, body: &str, cells: &mut Vec<Cell>) -> bool {
        let columns = &self.layout.columns;
        let fits = !self.collapsed
            && (row::read_aligned(columns, &self.offsets, body, cells)
                || Reader::new(columns, self.spacing).read(body, Rows::One, cells).is_some())
            && self.is_plausible(body, cells);
        if !fits {
            return false;
        }
        if self.spacing == Spacing::Gaps && self.has_long_messages(body, cells) && !body.contains('\t') {
            // A line of a message may look like a row. But `describe` keeps its widths until a message has had a line
            // break, and `kubectl events` never narrows them.
            let start_of = |cell: &Cell| (!cell.is_empty()).then(|| body[..cell.start()].chars().count());
            let may_widen = !self.layout.is_describe();
            let mut pairs = cells.iter().zip(&self.last_row).filter_map(|(cell, last)| start_of(cell).zip(*last));
            if self.has_header && pairs.any(|(start, last)| start < last || (start > last && !may_widen)) {
                return false;
            }
            self.last_row.clear();
            self.last_row.extend(cells.iter().map(start_of));
        }
        (self.has_rows, self.misfits) = (true, 0);
        true
    }

    fn is_plausible(&self, body: &str, cells: &[Cell]) -> bool {
        if self.layout.resource != Resource::Other {
            return self.has_header || is_unmistakable(&self.layout, body, cells);
        }
        let is_next_header = Header::of_line(body, 0).is_some_and(|next| {
            !self.has_rows || next.layout.columns[0] == self.layout.columns[0] || body.trim_start().starts_with("NAME")
        });
        !cells[0].is_empty() && cells.iter().filter(|cell| !cell.is_empty()).count() > 1 && !is_next_header
    }

    /// Whether this row's message is printed with its line breaks, as `describe` and `kubectl events` do.
    pub fn has_long_messages(&self, body: &str, cells: &[Cell]) -> bool {
        self.spacing != Spacing::Pipes
            && self.layout.columns.last() == Some(&Column::Message)
            && (self.layout.is_describe()
                || self.layout.columns.iter().zip(cells).any(|(column, cell)| {
                    *column == Column::Object && cell.of(body).starts_with(|first: char| first.is_ascii_uppercase())
                }))
    }

    pub fn forget_last_row(&mut self) {
        if self.layout.is_describe() {
            self.last_row.clear();
        }
    }

    /// Notes a line that is no row, and says whether rows may still follow. Columns without shapes would take any
    /// aligned text, so their table ends sooner.
    pub fn outlasts(&mut self, line: &str, is_break: bool) -> bool {
        self.last_row.clear();
        self.misfits = self.misfits.saturating_add(1);
        match self.layout.resource {
            Resource::Other => !is_break && !line.trim().is_empty() && self.misfits < 3,
            Resource::Event | Resource::Pod => !is_break && self.misfits < 20,
        }
    }
}

/// The layouts worth trying: none, unless an event's type or a pod's `1/1` is among the first words.
pub fn headless_layouts(body: &str) -> &'static [Arc<Layout>] {
    let is_mark = |word: &str| {
        matches!(word, "Normal" | "Warning") || (word.len() <= 5 && word.contains(['/']) && Column::Ready.admits(word))
    };
    if body.split_ascii_whitespace().take(6).any(is_mark) { &HEADLESS } else { &[] }
}

/// With no header to vouch for it, a row must show all its marks.
pub fn is_unmistakable(layout: &Layout, row: &str, cells: &[Cell]) -> bool {
    layout.columns.iter().zip(cells).all(|(column, cell)| match (column, cell.of(row)) {
        (Column::Type, kind) => matches!(kind, "Normal" | "Warning"),
        (Column::Object, object) => object.contains('/'),
        (Column::Name, name) if layout.resource == Resource::Event => super::event::split_name(name).is_some(),
        (Column::Ready | Column::Restarts | Column::Age, cell) => {
            cell.starts_with(|first: char| first.is_ascii_digit() || first == '<')
        }
        _ => true,
    })
}
