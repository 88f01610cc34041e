//! Gives a row's cells their names and types.

use super::column::{self, Age, Column, is_absent};
use super::event::{Event, split_name};
use super::header::{Layout, Resource};
use super::row::Cell;
use crate::record::{Level, Record, Value, workload};

pub fn fill<'a>(layout: &'a Layout, text: &'a str, cells: &[Cell], record: &mut Record<'a>) {
    let row = layout.columns.iter().zip(cells.iter().map(|cell| cell.of(text)));
    match layout.resource {
        Resource::Event => event(layout, row, record),
        Resource::Pod => pod(row, record),
        Resource::Other => {}
    }
    let known = record.fields().len();
    for (column, cell) in layout.columns.iter().zip(cells) {
        let (Column::Word(key) | Column::Text(key)) = column else { continue };
        let cell = cell.of(text);
        match column::duration(cell) {
            Some((Some(seconds), "")) if key == "age" => record.push_integer("age_seconds", seconds),
            _ if is_absent(cell) && cell != "-" => {}
            _ => record.push(key, Value::Text(cell)),
        }
    }
    if record.fields().len() > known {
        record.make_keys_unique();
    }
}

fn event<'a>(layout: &'a Layout, row: impl Iterator<Item = (&'a Column, &'a str)>, record: &mut Record<'a>) {
    let mut event = Event { namespace: &layout.namespace, name: &layout.name, ..Event::default() };
    // `describe` and `kubectl events` print a series where there is one, so a row without it happened once.
    let mut shows_series = layout.is_describe();
    let mut name_column = "";
    for (column, cell) in
        row.filter(|(column, cell)| !is_absent(cell) || (**column == Column::Message && *cell != "<none>"))
    {
        let age = || Age::read(cell).filter(|(_, rest)| rest.is_empty()).map(|(age, _)| age);
        match column {
            Column::Age => match age() {
                Some(age) => {
                    event.age = age.seconds;
                    event.first_age = event.first_age.or(age.first_seconds);
                    event.count = event.count.or(age.count);
                }
                None => event.last_seen = record.calendar.read_field(cell),
            },
            Column::FirstSeen => match age() {
                Some(age) => event.first_age = age.seconds,
                None => event.first_seen = record.calendar.read_field(cell),
            },
            Column::Count => event.count = cell.parse().ok(),
            Column::Namespace => event.namespace = cell,
            Column::Type => event.kind_of_event = cell,
            Column::Reason => event.reason = cell,
            Column::Message => event.message = cell,
            Column::Subobject => event.subobject = cell,
            Column::Kind => event.kind = cell,
            Column::Name => name_column = cell,
            Column::Source => (event.component, event.host) = source(cell),
            Column::Object => {
                shows_series = cell.starts_with(|first: char| first.is_ascii_uppercase());
                match cell.split_once(['/']) {
                    Some(parts) => (event.kind, event.name) = parts,
                    None if cell.eq_ignore_ascii_case("node") => event.kind = cell,
                    None => event.name = cell,
                }
            }
            _ => {}
        }
    }
    match split_name(name_column) {
        _ if layout.has(&Column::Object) => event.own_name = name_column,
        Some((object, _)) => (event.name, event.own_name) = (object, name_column),
        None if !name_column.is_empty() => event.name = name_column,
        None => {}
    }
    event.count = event.count.or(shows_series.then_some(1));
    event.fill(record);
}

/// The component and host in `kubelet, node` or `{kubelet node}`.
fn source(cell: &str) -> (&str, &str) {
    if let Some(inner) = cell.strip_prefix('{').and_then(|cell| cell.strip_suffix('}')) {
        return inner.split_once(' ').unwrap_or((inner, ""));
    }
    cell.rsplit_once(", ").filter(|(_, host)| !host.contains(['=', ' '])).unwrap_or((cell, ""))
}

fn pod<'a>(row: impl Iterator<Item = (&'a Column, &'a str)>, record: &mut Record<'a>) {
    record.push("resource", Value::Escaped("pod"));
    let (mut name, mut status, mut readiness, mut is_ready) = ("", "", "", false);
    for (column, cell) in row.filter(|(_, cell)| !is_absent(cell)) {
        match column {
            Column::Namespace => record.push_text("namespace", cell),
            Column::Name => {
                name = cell.split_once('/').map_or(cell, |(_, name)| name);
                record.push_text("name", name);
            }
            Column::Ready => {
                let counts = cell.split_once('/').and_then(|(ready, all)| ready.parse().ok().zip(all.parse().ok()));
                let Some((ready, containers)) = counts else { continue };
                record.push_integer("ready", ready);
                record.push_integer("containers", containers);
                (readiness, is_ready) = (cell, ready == containers && ready > 0);
            }
            Column::Status => {
                status = cell;
                record.push_text("status", cell);
            }
            Column::Restarts => {
                let Some((count, age, _)) = column::restarts(cell) else { continue };
                record.push_integer("restarts", count);
                age.inspect(|&age| record.push_integer("restart_age_seconds", age));
            }
            Column::Age => {
                column::duration(cell)
                    .and_then(|(seconds, _)| seconds)
                    .inspect(|&age| record.push_integer("age_seconds", age));
            }
            Column::Word(_) | Column::Text(_) => {}
            other => {
                let key = bumpalo::format!(in record.arena, "{:?}", other).to_ascii_lowercase();
                record.push_text(record.arena.alloc_str(&key), cell);
            }
        }
    }
    record.push_text("workload", workload::of_pod(name).unwrap_or(""));
    record.push_level(if is_ready || matches!(status, "Completed" | "Succeeded") { Level::Info } else { Level::Warn });
    let mut message = bumpalo::collections::String::new_in(record.arena);
    message.extend(["pod ", name, " is ", status, ", ", readiness, " ready"]);
    record.push("message", Value::Text(message.into_bump_str()));
}
