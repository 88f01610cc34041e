//! JSON objects, whose bytes are kept.

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;

use super::dump;
use crate::record::{Field, Record, Value};

const DEEPEST: usize = 128;

/// Reads one object on one line, as a log has it: a Kubernetes Event becomes an event row.
#[inline]
pub fn parse<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    let is_object = read_object(line, record);
    if is_object && record.fields().iter().any(|field| matches!(field.key, "involvedObject" | "regarding" | "object")) {
        dump::fill_from_event_json(Value::Json(line), record);
    }
    is_object
}

/// Reads one object on one line, field for field. Anything else leaves `record` empty.
#[inline]
pub fn read_object<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    if !line.starts_with('{') {
        return false;
    }
    let mut members = Value::Json(line).members();
    let mut is_shallow = true;
    for Field { key, value } in &mut members {
        is_shallow &= !matches!(value, Value::Json(json) if json.len() >= 2 * DEEPEST && depth_of(json) >= DEEPEST);
        // A key must have one spelling, or repeats of it would go unseen.
        let key = if key.bytes().any(|byte| byte == b'\\') { Value::Escaped(key).canonical(record.arena) } else { key };
        record.push(key, value);
    }
    if !(members.was_valid() && is_shallow) {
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
    let mut members = Value::Json(text).members();
    members.by_ref().for_each(drop);
    members.was_valid() && parse(compact(text, record.arena), record)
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

fn depth_of(json: &str) -> usize {
    if memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(DEEPEST - 1).is_none() {
        return 0;
    }
    let (mut depth, mut deepest) = (0, 0);
    for byte in stretches(json).filter(|stretch| !stretch.starts_with('"')).flat_map(str::bytes) {
        depth += usize::from(matches!(byte, b'{' | b'['));
        deepest = deepest.max(depth);
        depth -= usize::from(matches!(byte, b'}' | b']'));
    }
    deepest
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
