//! The one row reader. It cuts a row at known offsets where it can, and otherwise follows the columns' shapes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::column::{Column, Hints};
use crate::record::bytes::{self, Class};

/// A cell's place in the text of its row.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cell {
    start: u32,
    end: u32,
}

impl Cell {
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn start(&self) -> usize {
        self.start as usize
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    #[inline(always)]
    pub fn of(self, row: &str) -> &str {
        row.get(self.start as usize..self.end as usize).unwrap_or("")
    }
}

/// What stands between cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spacing {
    /// A tab, or two or more spaces.
    Gaps,
    Spaces,
    Pipes,
}

impl Spacing {
    pub fn padding(self) -> &'static [char] {
        if self == Self::Pipes { &[' ', '\t', '|'] } else { &[' ', '\t'] }
    }
}

/// Cuts `row` at the characters where the header's names began. It fails if that would cut through a cell.
pub fn read_aligned(columns: &[Column], offsets: &[usize], row: &str, cells: &mut Vec<Cell>) -> bool {
    cells.clear();
    let is_ascii = bytes::is_ascii(row);
    let mut boundaries = row.char_indices().map(|(at, _)| at);
    let mut passed = 0;
    let mut byte_at = |offset: usize| match is_ascii {
        true => offset.min(row.len()),
        false => boundaries.nth(offset - std::mem::replace(&mut passed, offset + 1)).unwrap_or(row.len()),
    };
    let Some(mut start) = offsets.first().map(|&first| byte_at(first)).filter(|&start| row[..start].trim().is_empty())
    else {
        return false;
    };
    columns.iter().enumerate().all(|(index, column)| {
        let end = offsets.get(index + 1).map_or(row.len(), |&next| byte_at(next));
        let padded = &row[start..end];
        let cell = padded.trim_ascii_end();
        cells.push(Cell::new(start..start + cell.len()));
        start = end;
        (end == row.len() || padded.ends_with("  ")) && !cell.starts_with(' ') && column.admits(cell)
    })
}

/// Whether the text holds one row, or many with their line breaks lost.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    One,
    Many,
}

pub struct Reader<'r> {
    /// The columns before the message, and those after it if there is one.
    leading: &'r [Column],
    trailing: Option<&'r [Column]>,
    spacing: Spacing,
    names_object: bool,
    opens_with_age: bool,
}

impl<'r> Reader<'r> {
    pub fn new(columns: &'r [Column], spacing: Spacing) -> Self {
        let message = columns.iter().position(|column| *column == Column::Message);
        let (leading, trailing) = (&columns[..message.unwrap_or(columns.len())], message.map(|at| &columns[at + 1..]));
        let opens_with_age = leading.first() == Some(&Column::Age) && spacing != Spacing::Pipes;
        Self { leading, trailing, spacing, names_object: columns.contains(&Column::Object), opens_with_age }
    }

    /// Skips what may stand before a row.
    pub fn skip_space(&self, text: &str, at: usize) -> usize {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t') || (*byte == b'|' && self.spacing == Spacing::Pipes);
        at + text.as_bytes()[at..].iter().take_while(|byte| is_space(byte)).count()
    }

    /// Where the word after the one at `at` begins.
    #[inline(always)]
    pub fn next_word(&self, text: &str, at: usize) -> usize {
        static WORD: Class = Class::all().without(b" \t");
        self.skip_space(text, at + WORD.run(&text.as_bytes()[at..]))
    }

    /// The start of the next word at which a row may begin. Most words are in small letters, which no age is.
    #[inline]
    fn next_candidate(&self, text: &str, at: usize) -> usize {
        static PROSE: Class = Class::of(b"abcdefghijklmnopqrstuvwxyz \t");
        let mut at = self.next_word(text, at);
        while self.opens_with_age
            && let skipped @ 1.. = PROSE.run(&text.as_bytes()[at..])
        {
            at += skipped;
            if at < text.len() && !matches!(text.as_bytes()[at - 1], b' ' | b'\t') {
                at = self.next_word(text, at);
            }
        }
        at
    }

    /// Whether a row begins at `at`. The cells are left as they were.
    #[inline]
    pub fn begins_row(&self, text: &str, at: usize, cells: &mut Vec<Cell>) -> bool {
        let before = cells.len();
        let begins = !self.leading.is_empty() && self.cells(self.leading, text, at, false, cells).is_some();
        cells.truncate(before);
        begins
    }

    /// Reads the row at the start of `text` and says where it ends. If it took the next row's first cells to tell,
    /// they follow this row's, with an empty one where that row's message begins.
    pub fn read(&self, text: &str, rows: Rows, cells: &mut Vec<Cell>) -> Option<usize> {
        cells.clear();
        let start = self.cells(self.leading, text, self.skip_space(text, 0), false, cells)?;
        self.read_message(text, start, rows, cells)
    }

    /// Like [`Self::read`], for the text that follows the row whose cells these are.
    pub fn read_next(&self, text: &str, cells: &mut Vec<Cell>) -> Option<usize> {
        let width = self.leading.len() + 1;
        if self.trailing != Some(&[]) || cells.len() <= width {
            return self.read(text, Rows::Many, cells);
        }
        cells.drain(..width);
        let origin = cells[0].start;
        cells.iter_mut().for_each(|cell| *cell = Cell { start: cell.start - origin, end: cell.end - origin });
        self.read_message(text, cells.pop()?.start(), Rows::Many, cells)
    }

    fn read_message(&self, text: &str, start: usize, rows: Rows, cells: &mut Vec<Cell>) -> Option<usize> {
        let is_end = |at: usize| self.skip_space(text, at) == text.len();
        let Some(trailing) = self.trailing else { return (rows == Rows::Many || is_end(start)).then_some(start) };
        let message = cells.len();
        cells.push(Cell::default());
        let mut at = if rows == Rows::One && trailing.is_empty() { text.len() } else { self.skip_space(text, start) };
        let end = loop {
            if trailing.is_empty() {
                if at == text.len() {
                    break at;
                }
                if !self.leading.is_empty()
                    && let Some(next) = self.cells(self.leading, text, at, false, cells)
                {
                    cells.push(Cell::new(next..next));
                    break at;
                }
            } else if let Some(end) = self.cells(trailing, text, at, false, cells) {
                let ends_in_event_name =
                    || cells.last().is_some_and(|last| super::event::split_name(last.of(text)).is_some());
                if is_end(end)
                    || (rows == Rows::Many
                        && (ends_in_event_name() || self.begins_row(text, self.skip_space(text, end), cells)))
                {
                    break end;
                }
                cells.truncate(message + 1);
            } else if at == text.len() || (rows == Rows::Many && self.begins_row(text, at, cells)) {
                return None;
            }
            at = if trailing.is_empty() { self.next_candidate(text, at) } else { self.next_word(text, at) };
        };
        cells[message] = Cell::new(start..start + text[start..at].trim_end_matches(self.spacing.padding()).len());
        Some(end)
    }

    /// Reads a cell for each column, going back to leave one blank where that makes the rest fit.
    /// On failure the cells are left as they were.
    #[inline]
    fn cells(
        &self,
        columns: &[Column],
        text: &str,
        mut at: usize,
        mut ageless: bool,
        cells: &mut Vec<Cell>,
    ) -> Option<usize> {
        let before = cells.len();
        for (index, column) in columns.iter().enumerate() {
            let (start, may_be_blank) = (at, self.may_be_blank(column));
            let length = self.cell_length(column, &text[start..], ageless);
            match length.and_then(|length| Some((start + length, self.after_separator(text, start + length)?))) {
                Some((end, next)) if may_be_blank => {
                    cells.push(Cell::new(start..end));
                    if let Some(end) = self.cells(&columns[index + 1..], text, next, ageless, cells) {
                        return Some(end);
                    }
                    cells[before + index] = Cell::new(start..start);
                }
                Some((end, next)) => {
                    cells.push(Cell::new(start..end));
                    ageless |= *column == Column::Age && text[start..].starts_with("<unknown>");
                    at = next;
                }
                None if may_be_blank => cells.push(Cell::new(start..start)),
                None => {
                    cells.truncate(before);
                    return None;
                }
            }
        }
        Some(at)
    }

    #[inline(always)]
    fn cell_length(&self, column: &Column, text: &str, ageless: bool) -> Option<usize> {
        if self.spacing != Spacing::Pipes {
            return column.take(text, Hints { delimited: self.spacing == Spacing::Gaps, ageless });
        }
        // Only a message is longer than this, and the search runs at each of its words.
        let near = &text[..text.floor_char_boundary(512)];
        let cell = near[..memchr::memchr(b'|', near.as_bytes()).unwrap_or(near.len())].trim_end();
        column.admits(cell).then_some(cell.len())
    }

    #[inline(always)]
    fn may_be_blank(&self, column: &Column) -> bool {
        column.may_be_blank()
            && match self.spacing {
                Spacing::Gaps => !matches!(column, Column::Text(_)),
                // With nothing but spaces to go by, a row without a type needs its `kind/name` to be told from prose.
                Spacing::Spaces => *column != Column::Type || self.names_object,
                Spacing::Pipes => false,
            }
    }

    /// Where the next cell begins, if a cell may end at `at`.
    #[inline(always)]
    fn after_separator(&self, text: &str, at: usize) -> Option<usize> {
        static BLANK: Class = Class::of(b" \t\n\x0c\r");
        let after_blanks = |at: usize| at + BLANK.run(&text.as_bytes()[at..]);
        let next = after_blanks(at);
        match self.spacing {
            _ if next == text.len() => Some(next),
            Spacing::Gaps => (next > at + 1 || text.as_bytes()[at] == b'\t').then_some(next),
            Spacing::Spaces => (next > at).then_some(next),
            Spacing::Pipes => (text.as_bytes()[next] == b'|').then(|| after_blanks(next + 1)),
        }
    }
}
