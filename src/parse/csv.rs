//! The cells of one CSV row, under the names of its header.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use serde::{Deserialize, Serialize};

use crate::record::bytes::{any_byte, is_special};
use crate::record::{Record, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub separator: u8,
    /// A space follows each separator, and is no part of the cell.
    pub is_spaced: bool,
    /// Escaped. A column without a heading has an empty key.
    pub keys: Vec<String>,
}

/// Splits rows, keeping its buffers from one to the next.
#[derive(Default)]
pub struct Cells {
    reader: Option<(u8, Box<Reader>)>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Cells {
    /// The row's cells, one after another, and where each ends.
    #[inline(always)]
    pub fn split(&mut self, row: &[u8], separator: u8) -> (&[u8], &[usize]) {
        self.reader.take_if(|(built_for, _)| *built_for != separator);
        let build = || ReaderBuilder::new().delimiter(separator).terminator(csv_core::Terminator::Any(b'\n')).build();
        let (_, reader) = self.reader.get_or_insert_with(|| (separator, Box::new(build())));
        reader.reset();
        self.bytes.resize(self.bytes.len().max(row.len() + 1), 0);
        // A short row is given room for a cell in each byte, which is quicker than counting.
        let most = if row.len() < 1024 { row.len() } else { memchr::memchr_iter(separator, row).count() };
        self.ends.resize(self.ends.len().max(most + 2), 0);
        let (result, _, written, mut cells) = reader.read_record(row, &mut self.bytes, &mut self.ends);
        if result == ReadRecordResult::InputEmpty {
            cells += reader.read_record(&[], &mut self.bytes[written..], &mut self.ends[cells..]).3;
        }
        (&self.bytes[..written], &self.ends[..cells])
    }

    /// A row with more cells than the header, or with fewer than half, does not fit and stays text.
    pub fn parse<'a>(&mut self, header: &'a Header, row: &'a str, record: &mut Record<'a>) {
        let (bytes, ends) = self.split(row.as_bytes(), header.separator);
        let columns = header.keys.len();
        let has_surplus = ends.get(columns - 1).is_some_and(|&end| end < bytes.len());
        let cells = simdutf8::basic::from_utf8(bytes).ok().filter(|_| !has_surplus && ends.len() * 2 > columns);
        let Some(cells) = cells.map(|cells| &*record.arena.alloc_str(cells)) else {
            return record.push("message", Value::Text(row));
        };
        let (mut start, needs_escapes) = (0, any_byte(bytes, is_special));
        for (index, (key, &end)) in header.keys.iter().zip(ends).enumerate() {
            let cell = cells.get(std::mem::replace(&mut start, end)..end).unwrap_or("");
            let cell = cell.strip_prefix(' ').filter(|_| header.is_spaced).unwrap_or(cell);
            let value = if needs_escapes { Value::Text(cell) } else { Value::Escaped(cell) };
            if !key.is_empty() {
                record.push(key, value);
            } else if !cell.is_empty() {
                record.push(bumpalo::format!(in record.arena, "column_{}", index + 1).into_bump_str(), value);
            }
        }
        record.make_keys_unique();
    }
}
