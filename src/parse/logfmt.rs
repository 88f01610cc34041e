//! `key=value key="quoted value"`. Every value is a string.

use super::scan;
use crate::record::bytes::Class;
use crate::record::json::next_special_or_space;
use crate::record::{Record, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum BareWords {
    /// `disk is full, set quota=0` is a sentence.
    AreProse,
    AreKeys,
}

static KEY: Class = Class::alphanumeric_and(b"_.-/@#");

#[inline(always)]
pub fn starts_with_pair(line: &[u8]) -> bool {
    matches!(line.first(), Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'@'))
        && matches!(line[KEY.run(line)..], [b'=', next, ..] if next != b'=')
}

#[inline(always)]
pub fn parse<'a>(line: &'a str, bare_words: BareWords, record: &mut Record<'a>) -> bool {
    let line = line.trim_ascii();
    let plausible = starts_with_pair(line.as_bytes()) || (bare_words == BareWords::AreKeys && line.contains('='));
    let is_read = plausible && pairs(line, bare_words, record).is_some();
    if plausible && !is_read {
        record.clear();
    }
    is_read
}

fn pairs<'a>(mut rest: &'a str, bare_words: BareWords, record: &mut Record<'a>) -> Option<()> {
    while !rest.is_empty() {
        let (key, after_key) = rest.split_at(Some(KEY.run(rest.as_bytes())).filter(|&length| length > 0)?);
        let (value, after) = match after_key.strip_prefix('=') {
            Some(text) if text.starts_with('"') => scan::quoted(text, record.arena)?,
            Some(text) => unquoted(text),
            None if bare_words == BareWords::AreKeys => (Value::Escaped(""), after_key),
            None => return None,
        };
        record.push(key, value);
        rest = after.trim_ascii_start();
        if rest.len() == after.len() && !rest.is_empty() {
            return None;
        }
    }
    record.make_keys_unique();
    Some(())
}

#[inline(always)]
fn unquoted(text: &str) -> (Value<'_>, &str) {
    let bytes = text.as_bytes();
    let end = next_special_or_space(bytes, 0).unwrap_or(bytes.len());
    if matches!(bytes.get(end), None | Some(b' ')) {
        return (Value::Escaped(&text[..end]), &text[end..]);
    }
    let (value, rest) = text.split_at(memchr::memchr2(b' ', b'\t', bytes).unwrap_or(bytes.len()));
    (Value::Text(value), rest)
}
