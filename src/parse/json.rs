//! JSON objects, whose bytes are kept.

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;

use super::dump;
use crate::record::json::{Walk, is_object};
use crate::record::{Record, Value};

/// Reads one object on one line, as a log has it: a Kubernetes Event becomes an event row.
#[inline]
pub fn parse<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    let is_read = read_object(line, record);
    if is_read
        && (record.field("involvedObject").is_some()
            || record.field("regarding").is_some()
            || record.field("object").is_some())
    {
        dump::fill_from_event_json(Value::Json(line), record);
    }
    is_read
}

/// Reads one object on one line, field for field. Anything else leaves `record` empty.
#[inline]
pub fn read_object<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    if !line.starts_with('{') {
        return false;
    }
    let mut walk = Walk::new(line.as_bytes());
    while let Some(member) = walk.next_member() {
        // A key must have one spelling, or repeats of it would go unseen.
        let key = &line[member.key];
        let key = if member.has_escaped_key { Value::Escaped(key).canonical(record.arena) } else { key };
        match line.as_bytes()[member.value.start] {
            b'"' => record.push(key, Value::Escaped(&line[member.value.start + 1..member.value.end - 1])),
            _ => record.push(key, Value::Json(&line[member.value])),
        }
    }
    if !walk.was_valid() {
        record.clear();
        return false;
    }
    record.read_from(line);
    record.make_keys_unique();
    true
}

/// Reads an object that may be spread over lines.
pub fn parse_document<'a>(text: &'a str, record: &mut Record<'a>) -> bool {
    if memchr::memchr(b'\n', text.as_bytes()).is_none() {
        return parse(text, record);
    }
    // Checked first, since taking out white space would make `1 2` valid.
    is_object(text.as_bytes()) && parse(compact(text, record.arena), record)
}

/// Whether this is what remains of a Kubernetes `List` once its items are taken out.
pub fn is_empty_list(record: &Record<'_>) -> bool {
    record.field("items") == Some(Value::Json("[]"))
        && record.field("kind").is_some_and(|kind| kind.raw().ends_with("List"))
        && record.fields().iter().all(|field| matches!(field.key, "apiVersion" | "kind" | "metadata" | "items"))
}

/// Splits valid JSON into its strings, quotes included, and the stretches between them.
fn stretches(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let bytes = json.as_bytes();
        let mut end = 1;
        if *bytes.first()? == b'"' {
            while let Some(at) = bytes.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
                end += at + 1;
                if bytes[end - 1] == b'"' {
                    break;
                }
                end += 1;
            }
        } else {
            end = memchr::memchr(b'"', bytes).unwrap_or(bytes.len());
        }
        let stretch;
        (stretch, json) = json.split_at_checked(end)?;
        Some(stretch)
    })
}

fn compact<'a>(json: &str, arena: &'a Bump) -> &'a str {
    let mut compact = ArenaString::with_capacity_in(json.len(), arena);
    for stretch in stretches(json) {
        if stretch.starts_with('"') {
            compact.push_str(stretch)
        } else {
            compact.extend(stretch.split_ascii_whitespace())
        }
    }
    compact.into_bump_str()
}
