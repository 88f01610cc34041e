//! The cells of one CSV row, under the names of its header.

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;
use serde::{Deserialize, Serialize};

use crate::record::json::next_special;
use crate::record::{Record, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub separator: u8,
    /// A space follows each separator, and is no part of the cell.
    pub is_spaced: bool,
    /// Escaped. A column without a heading has an empty key.
    pub keys: Vec<String>,
}

/// A row with more cells than the header, or with fewer than half, does not fit and stays text.
pub fn parse<'a>(header: &'a Header, row: &'a str, record: &mut Record<'a>) {
    let (mut count, mut has_surplus) = (0, false);
    for cell in cells(row, header.separator, record.arena) {
        let cell = cell.strip_prefix(' ').filter(|_| header.is_spaced).unwrap_or(cell);
        count += 1;
        match header.keys.get(count - 1) {
            Some(key) if !key.is_empty() => record.push(key, Value::Text(cell)),
            _ if cell.is_empty() => {}
            Some(_) => {
                record.push(bumpalo::format!(in record.arena, "column_{}", count).into_bump_str(), Value::Text(cell));
            }
            None => has_surplus = true,
        }
    }
    if has_surplus || count * 2 <= header.keys.len() {
        record.clear();
        record.push("message", Value::Text(row));
    }
    record.make_keys_unique();
}

/// A cell is a slice of the row, unless it has quotes inside. The separator must be ASCII.
#[inline(always)]
pub fn cells<'a>(row: &'a str, separator: u8, arena: &'a Bump) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(row);
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let (quoted, after) = if rest?.starts_with('"') { unquoted(&rest?[1..], arena) } else { ("", rest?) };
            let end = match after.as_bytes() {
                [first, ..] if *first == separator => 0,
                bytes => memchr::memchr(separator, bytes).unwrap_or(bytes.len()),
            };
            rest = after.get(end + 1..);
            Some(match (quoted, &after[..end]) {
                (whole, "") | ("", whole) => whole,
                (quoted, bare) => bumpalo::format!(in arena, "{}{}", quoted, bare).into_bump_str(),
            })
        },
    )
}

/// The content of a cell whose opening quote stood before `text`, and what follows its closing one.
#[inline(always)]
fn unquoted<'a>(text: &'a str, arena: &'a Bump) -> (&'a str, &'a str) {
    let (close, has_quotes) = closing_quote(text.as_bytes());
    let (content, after) = close.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    if !has_quotes {
        return (content, after);
    }
    let mut single = ArenaString::with_capacity_in(content.len(), arena);
    single.extend(content.split_inclusive(['"']).step_by(2));
    (single.into_bump_str(), after)
}

/// The first quote that is not doubled, and whether a doubled one came before.
#[inline(always)]
fn closing_quote(text: &[u8]) -> (Option<usize>, bool) {
    let (mut from, mut has_quotes) = (0, false);
    while let Some(at) = next_special(text, from) {
        from = match text[at..] {
            [b'"', b'"', ..] => at + 2,
            [b'"', ..] => return (Some(at), has_quotes),
            _ => at + 1,
        };
        has_quotes |= text[at] == b'"';
    }
    (None, has_quotes)
}

/// Whether the row goes on in the next line. A quote opens a cell only at its start; in `5" disk` it is text.
#[inline]
pub fn ends_in_quotes(line: &[u8], starts_in_quotes: bool, separators: &[u8]) -> bool {
    let opening_from = |from: usize| {
        let mut quotes = memchr::memchr_iter(b'"', &line[from..]).map(|at| from + at);
        quotes.find(|&at| at == 0 || separators.contains(&line[at - 1])).map(|at| at + 1)
    };
    let mut content = if starts_in_quotes { Some(0) } else { opening_from(0) };
    while let Some(start) = content {
        let Some(length) = closing_quote(&line[start..]).0 else { return true };
        content = opening_from(start + length + 1);
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_cut_as_the_csv_crate_cuts_them() {
        let (mut rng, arena) = (fastrand::Rng::with_seed(4), Bump::new());
        let rows: Vec<String> = (0..5000)
            .map(|_| (0..rng.usize(1..20)).map(|_| rng.choice(['"', '"', ',', 'a', 'é', '\\', ' ']).unwrap()).collect())
            .collect();
        let (open, closed): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| ends_in_quotes(row.as_bytes(), false, b","));
        let rows: Vec<_> = closed.into_iter().chain(open.into_iter().map(|row| row + "\nb\",c")).collect();
        let file = rows.join("\n");
        let reader = ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file.as_bytes());
        let expected: Vec<_> = reader.into_records().map(Result::unwrap).collect();
        assert_eq!(expected.len(), rows.len());
        for (row, expected) in rows.iter().zip(expected) {
            assert_eq!(expected, cells(row, b',', &arena).collect::<Vec<_>>(), "{row}");
        }
    }
}
