//! Small scanners that several formats share.

use bumpalo::Bump;

use crate::record::json::{next_special, next_special_or_space};
use crate::record::{Value, unescape};

pub fn without_colours(mut bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(bytes.len());
    while let Some(at) = memchr::memchr(0x1b, bytes) {
        plain.extend_from_slice(&bytes[..at]);
        bytes = &bytes[at..];
        let length = match bytes {
            [_, b'[', rest @ ..] => {
                let parameters = rest.iter().take_while(|byte| (b'0'..=b'?').contains(byte)).count();
                rest.get(parameters).filter(|last| last.is_ascii_alphabetic()).map(|_| parameters + 3)
            }
            [_, b'(', b'B', ..] => Some(3),
            _ => None,
        };
        if length.is_none() {
            plain.push(0x1b);
        }
        bytes = &bytes[length.unwrap_or(1)..];
    }
    plain.extend_from_slice(bytes);
    plain
}

/// The string in double quotes at the start of `text`, and what follows it.
#[inline(always)]
pub fn quoted<'a>(text: &'a str, arena: &'a Bump) -> Option<(Value<'a>, &'a str)> {
    let inner = text.strip_prefix('"')?;
    let (mut end, mut is_json) = (0, true);
    loop {
        end = next_special(inner.as_bytes(), end)?;
        let (length, is_as_in_json) = match inner.as_bytes()[end..] {
            [b'"', ..] => break,
            [b'\\', escaped, ..] => (2, matches!(escaped, b'"' | b'\\' | b'n' | b't' | b'r')),
            _ => (1, false),
        };
        (end, is_json) = (end + length, is_json && is_as_in_json);
    }
    let (content, rest) = (&inner[..end], &inner[end + 1..]);
    Some((if is_json { Value::Escaped(content) } else { Value::Text(unescape(content, arena)) }, rest))
}

/// What stands before the first space, and what stands after it.
#[inline(always)]
pub fn word(text: &str) -> (&str, &str) {
    let mut from = 0;
    while let Some(at) = next_special_or_space(text.as_bytes(), from) {
        if text.as_bytes()[at] == b' ' {
            return (&text[..at], &text[at + 1..]);
        }
        from = at + 1;
    }
    (text, "")
}

/// Splits `text` after the bytes that `belongs` accepts, which must be ASCII.
#[inline(always)]
pub fn span(text: &str, belongs: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !belongs(byte)).unwrap_or(text.len()))
}

/// The digits at the start of `text` as a JSON integer, and what follows them.
#[inline(always)]
pub fn integer(text: &str) -> Option<(Value<'_>, &str)> {
    let (digits, rest) = span(text, |byte| byte.is_ascii_digit());
    let digits = match digits.as_bytes() {
        [] => return None,
        [b'0', _, ..] => Some(digits.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0"),
        _ => digits,
    };
    Some((Value::Json(digits), rest))
}
