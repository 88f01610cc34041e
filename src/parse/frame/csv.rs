//! Finds a CSV file's header, below any title, and the ends of rows whose cells hold line breaks.

use std::sync::Arc;

use bumpalo::Bump;
use serde::{Deserialize, Serialize};

use super::partial::Partial;
use super::{Output, Patience, Shape};
use crate::parse::csv::{Header, cells, ends_in_quotes};
use crate::record::FieldPath;

/// How many rows are seen before the header is chosen among them.
const OPENING_ROWS: usize = 12;
const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Csv {
    opening: Vec<Vec<u8>>,
    header: Option<(Arc<Header>, Vec<u8>)>,
    /// A row whose last cell is still in quotes.
    open_row: Partial,
}

impl Csv {
    pub fn held(&self) -> usize {
        self.open_row.bytes().len() + self.opening.iter().map(Vec::len).sum::<usize>()
    }

    pub fn patience(&self) -> Option<Patience> {
        let can_choose = self.opening.len() > 1 && self.open_row.is_empty();
        (self.held() > 0).then_some(if can_choose { Patience::Short } else { Patience::Long })
    }

    /// A carriage return outside quotes ends a row too. Some spreadsheets keep the newline for breaks inside a cell.
    pub fn line(&mut self, line: &[u8], out: &mut Output<'_>) {
        let (mut row_start, mut searched, mut is_quoted) = (0, 0, !self.open_row.is_empty());
        for at in memchr::memchr_iter(b'\r', line) {
            is_quoted = ends_in_quotes(&line[searched..at], is_quoted, self.separators());
            searched = at + 1;
            if !is_quoted {
                self.part_of_row(&line[std::mem::replace(&mut row_start, searched)..at], out);
            }
        }
        self.part_of_row(&line[row_start..], out);
    }

    fn separators(&self) -> &[u8] {
        self.header.as_ref().map_or(&SEPARATORS, |(header, _)| std::slice::from_ref(&header.separator))
    }

    #[inline(always)]
    fn part_of_row(&mut self, line: &[u8], out: &mut Output<'_>) {
        let continues = !self.open_row.is_empty();
        let stays_open = ends_in_quotes(line, continues, self.separators());
        if !continues && !stays_open {
            return self.row(line, out);
        }
        self.open_row.push(if continues { b"\n" } else { b"" }, None, out);
        self.open_row.push(line, None, out);
        if !stays_open {
            std::mem::take(&mut self.open_row).finish(out, |row, _, out| self.row(row, out));
        }
    }

    fn row(&mut self, row: &[u8], out: &mut Output<'_>) {
        if row.iter().all(|byte| SEPARATORS.contains(byte) || *byte == b' ') {
            return;
        }
        match &self.header {
            Some((_, heading)) if heading == row => {}
            Some((header, _)) => {
                let shape = out.csv_shape(header);
                out.push(row, shape, None);
            }
            None => {
                self.opening.push(row.to_vec());
                if self.opening.len() == OPENING_ROWS {
                    self.choose_header(out);
                }
            }
        }
    }

    pub fn flush(&mut self, out: &mut Output<'_>) {
        self.choose_header(out);
        // The quote was a stray one, so each line is a row after all, and the first does not fit.
        std::mem::take(&mut self.open_row).finish(out, |text, _, out| {
            let mut lines = text.split(|&byte| byte == b'\n');
            lines.next().filter(|first| !first.is_empty()).inspect(|first| out.push(first, Shape::Line, None));
            lines.for_each(|line| self.row(line, out));
        });
        if !self.opening.is_empty() {
            self.choose_header(out);
        }
    }

    /// The separator is the one that cuts most rows to one width, and the header is the first row to fill that width.
    fn choose_header(&mut self, out: &mut Output<'_>) {
        let mut rows = std::mem::take(&mut self.opening);
        let declared =
            rows.first().and_then(|first| first.strip_prefix(b"sep=")?.first().copied()).filter(u8::is_ascii);
        rows.drain(..usize::from(declared.is_some()));
        let candidates = declared.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
        let readings = candidates.into_iter().rev().filter_map(|separator| {
            let tables: Vec<_> = rows.iter().map(|row| split(row, separator)).collect();
            let agreeing = |width: usize| tables.iter().filter(|row| row.len() == width).count();
            let width = tables.iter().map(Vec::len).max_by_key(|&width| (width > 1, agreeing(width), width))?;
            let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
            let used = tables.iter().map(filled).max()?.min(width);
            let first = tables.iter().position(|row| row.len() >= width && (filled(row) * 2 > used))?;
            // In a file of one column, a separator that shows only in a row or two is a part of their text.
            let fits = width > 1 && (first == 0 || agreeing(width) > 1);
            Some((
                (fits, agreeing(width), width),
                separator,
                tables.into_iter().nth(if fits { first } else { 0 })?,
                first * usize::from(fits),
            ))
        });
        let Some((_, separator, names, first)) = readings.max_by_key(|reading| reading.0) else { return };
        let keys = names.iter().map(|name| FieldPath::new(name).name().to_owned()).collect();
        for title in &rows[..first] {
            let end = title.iter().rposition(|&byte| byte != separator).map_or(0, |last| last + 1);
            out.push(&title[..end], Shape::Line, None);
        }
        let is_spaced = rows[first].windows(2).any(|pair| pair == [separator, b' ']);
        self.header = Some((Arc::new(Header { separator, is_spaced, keys }), rows[first].clone()));
        rows[first + 1..].iter().for_each(|row| self.row(row, out));
    }
}

fn split(row: &[u8], separator: u8) -> Vec<String> {
    cells(&String::from_utf8_lossy(row), separator, &Bump::new()).map(|cell| cell.trim().to_owned()).collect()
}
