//! Tables whose line breaks were lost, so that one line holds prose, headers and any number of rows.

use std::sync::Arc;

use super::column::Column;
use super::header::{Header, Layout, is_ruler};
use super::heading::{self, Heading};
use super::row::{Cell, Reader, Rows, Spacing};
use super::table::{Table, headless_layouts, is_unmistakable};
use super::{Emit, Part};

/// Reads `line` if it holds a collapsed table, or goes on with the open one. Returns the last table in it.
pub fn read(
    line: &str,
    margin: usize,
    open: Option<&Table>,
    heading: &mut Heading,
    cells: &mut Vec<Cell>,
    emit: &mut Emit<'_>,
) -> Option<Table> {
    let mut next = next_table(line, margin, cells);
    let lead_end = next.as_ref().map_or(line.len(), |(header, _)| header.start);
    let mut table = open.filter(|open| open.collapsed).cloned().filter(|open| {
        let reader = Reader::new(&open.layout.columns, open.spacing);
        reader.begins_row(line, reader.skip_space(line, margin), cells)
    });
    table = table.or_else(|| without_header(&line[margin..lead_end], cells));
    if table.is_none() && next.is_none() {
        return None;
    }
    let mut start = if table.is_some() || line[margin..lead_end].trim().is_empty() { margin } else { 0 };
    loop {
        let end = next.as_ref().map_or(line.len(), |(header, _)| header.start);
        let mut prose = |text: &str, emit: &mut Emit<'_>| {
            let text = text.trim_matches([' ', '\t', '|']);
            if !text.is_empty() {
                heading.search(text);
                emit(Part::Prose(text));
            }
        };
        match &table {
            Some(table) => rows(table, &line[start..end], next.is_some(), cells, &mut prose, emit),
            None => prose(&line[start..end], emit),
        }
        let Some((mut header, first_row)) = next else { return table };
        heading.lend_to(&mut header.layout);
        emit(Part::Header);
        table = Some(collapsed(Arc::new(header.layout), header.spacing));
        start = first_row;
        next = next_table(line, start, cells);
    }
}

fn collapsed(layout: Arc<Layout>, spacing: Spacing) -> Table {
    let mut table = Table::new(layout, if spacing == Spacing::Pipes { spacing } else { Spacing::Spaces }, "");
    table.collapsed = true;
    table
}

/// The next header that has a row behind it, and where that row begins.
fn next_table(line: &str, mut from: usize, cells: &mut Vec<Cell>) -> Option<(Header, usize)> {
    loop {
        let header = Header::find(line, from)?;
        let spacing = if header.spacing == Spacing::Pipes { Spacing::Pipes } else { Spacing::Spaces };
        let reader = Reader::new(&header.layout.columns, spacing);
        let mut at = reader.skip_space(line, header.end);
        while let next = reader.next_word(line, at)
            && is_ruler(&line[at..next])
        {
            at = next;
        }
        if reader.begins_row(line, at, cells) {
            return Some((header, at));
        }
        from = at;
    }
}

fn without_header(text: &str, cells: &mut Vec<Cell>) -> Option<Table> {
    let opening = &text[..text.floor_char_boundary(8 << 10)];
    if opening.trim().contains("  ") || opening.contains('\t') {
        return None;
    }
    let layout = headless_layouts(opening).iter().find(|layout| {
        let read = Reader::new(&layout.columns, Spacing::Spaces).read(opening, Rows::Many, cells).is_some();
        // `Warning Timeout 30s exceeded` is a sentence, so a row of `describe` must show a series.
        let is_distinct = layout.has(&Column::Object) || (layout.is_describe() && opening.contains(" (x"));
        read && is_distinct && is_unmistakable(layout, opening, cells)
    })?;
    Some(collapsed(Arc::clone(layout), Spacing::Spaces))
}

fn rows(
    table: &Table,
    text: &str,
    has_sequel: bool,
    cells: &mut Vec<Cell>,
    prose: &mut impl FnMut(&str, &mut Emit<'_>),
    emit: &mut Emit<'_>,
) {
    let reader = Reader::new(&table.layout.columns, table.spacing);
    let (mut at, mut prose_start) = (reader.skip_space(text, 0), 0);
    cells.clear();
    while at < text.len() {
        let mut rest = &text[at..];
        let Some(mut length) = reader.read_next(rest, cells) else {
            at = reader.next_word(text, at);
            continue;
        };
        // Nothing marks the end of the last message but the look of what follows it.
        if length == rest.len()
            && let Some(end) = end_of_table(rest, has_sequel)
        {
            rest = &rest[..end];
            let Some(shorter) = reader.read(rest, Rows::Many, cells) else { break };
            length = shorter;
        }
        prose(&text[prose_start..at], emit);
        emit(Part::Row { text: &rest[..length], layout: &table.layout, cells: &cells[..table.layout.columns.len()] });
        prose_start = at + length;
        at = reader.skip_space(text, prose_start);
    }
    prose(&text[prose_start..], emit);
}

fn end_of_table(last_row: &str, has_sequel: bool) -> Option<usize> {
    let always = [" ```", " {code", " {noformat", " $ kubectl ", " $ oc ", " + kubectl ", " # kubectl "];
    let commands =
        [" kubectl get ", " kubectl describe ", " kubectl events", " kubectl -n ", " oc get ", " oc describe "];
    let marks = always.iter().chain(commands.iter().filter(|_| has_sequel)).filter_map(|mark| last_row.find(mark));
    let end = marks.chain(heading::find_all(last_row).map(|(at, ..)| at).take(1)).min()?;
    // A prompt such as `user@host:~$` belongs to the command after it.
    let prompt = last_row[..end].rsplit_once(' ').filter(|(_, word)| word.ends_with(['$', '#']));
    Some(prompt.map_or(end, |(before, _)| before.len()))
}
