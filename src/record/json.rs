//! Checks JSON's syntax and finds where its values lie, without decoding any.
//!
//! Log records are a few dozen very short tokens. A general parser spends its time getting into and out of each, so
//! this one is small enough to be inlined whole. Its tests hold it to `serde_json`.

use std::ops::Range;

use super::bytes::Class;

/// Objects and arrays may be nested this deep.
const DEEPEST: u8 = 128;

pub struct Member {
    /// Without its quotes.
    pub key: Range<usize>,
    pub has_escaped_key: bool,
    pub value: Range<usize>,
}

/// Steps through the object or array at the start of some bytes. It stops early at the first error.
pub struct Walk<'j> {
    json: &'j [u8],
    /// At the opening bracket, or after the last value.
    at: usize,
    /// How much deeper values may be nested.
    room: u8,
    is_closed: bool,
}

impl<'j> Walk<'j> {
    #[inline(always)]
    pub fn new(json: &'j [u8]) -> Self {
        Self { json, at: 0, room: DEEPEST - 1, is_closed: false }
    }

    /// Whether it reached the closing bracket, and nothing follows that.
    #[inline(always)]
    pub fn was_valid(&self) -> bool {
        self.is_closed && self.at == self.json.len()
    }

    /// Where the next entry begins, if there is one.
    #[inline(always)]
    fn step(&mut self, [open, close]: [u8; 2]) -> Option<usize> {
        let (at, byte) = token(self.json, self.at).filter(|_| !self.is_closed)?;
        let end = match byte {
            b',' if self.at > 0 => return Some(at + 1),
            _ if self.at > 0 => (byte == close).then_some(at)?,
            _ if byte != open => return None,
            _ => match token(self.json, at + 1)? {
                (end, byte) if byte == close => end,
                (first, _) => return Some(first),
            },
        };
        (self.at, self.is_closed) = (end + 1, true);
        None
    }

    #[inline(always)]
    pub fn next_member(&mut self) -> Option<Member> {
        let (json, start) = (self.json, self.step(*b"{}")?);
        let (quote, b'"') = token(json, start)? else { return None };
        let (key_end, has_escaped_key) = string_end(json, quote + 1)?;
        let (colon, b':') = token(json, key_end + 1)? else { return None };
        Some(Member { key: quote + 1..key_end, has_escaped_key, value: self.value(colon + 1)? })
    }

    #[inline(always)]
    pub fn next_item(&mut self) -> Option<Range<usize>> {
        self.step(*b"[]").and_then(|start| self.value(start))
    }

    #[inline(always)]
    fn value(&mut self, at: usize) -> Option<Range<usize>> {
        let (json, (start, first)) = (self.json, token(self.json, at)?);
        self.at = match first {
            b'"' => string_end(json, start + 1)?.0 + 1,
            b'{' | b'[' => start + nested_length(&json[start..], self.room.checked_sub(1)?)?,
            b't' if json[start..].starts_with(b"true") => start + 4,
            b'f' if json[start..].starts_with(b"false") => start + 5,
            b'n' if json[start..].starts_with(b"null") => start + 4,
            _ => number_end(json, start)?,
        };
        Some(start..self.at)
    }
}

pub fn is_object(json: &[u8]) -> bool {
    json.starts_with(b"{") && nested_length(json, DEEPEST - 1) == Some(json.len())
}

fn nested_length(json: &[u8], room: u8) -> Option<usize> {
    let mut walk = Walk { room, ..Walk::new(json) };
    if json[0] == b'{' {
        while walk.next_member().is_some() {}
    } else {
        while walk.next_item().is_some() {}
    }
    walk.is_closed.then_some(walk.at)
}

/// The first byte from `at` on that is not white space, and its place.
#[inline(always)]
fn token(json: &[u8], mut at: usize) -> Option<(usize, u8)> {
    loop {
        match *json.get(at)? {
            byte @ b'!'.. => return Some((at, byte)),
            b' ' | b'\t' | b'\n' | b'\r' => at += 1,
            _ => return None,
        }
    }
}

/// Where the first quote, backslash or control byte from `at` on is. It tests eight bytes at a time.
#[inline(always)]
pub fn next_special(bytes: &[u8], at: usize) -> Option<usize> {
    next_below(0x21, bytes, at)
}

/// Like [`next_special`], but it also stops at a space or a `#`.
#[inline(always)]
pub fn next_special_or_space(bytes: &[u8], at: usize) -> Option<usize> {
    next_below(0x23, bytes, at)
}

/// Finds a backslash, or a byte that is below `limit` once its second bit is flipped. That flip moves the quote down
/// next to the controls, and the space up behind it.
#[inline(always)]
fn next_below(limit: u8, bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let low = (word ^ (ONES * 0x02)).wrapping_sub(ONES * u64::from(limit));
        let backslash = (word ^ (ONES * 0x5c)).wrapping_sub(ONES);
        let found = (low | backslash) & !word & (ONES * 0x80);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + bytes.get(at..)?.iter().position(|&byte| byte ^ 0x02 < limit || byte == b'\\')?)
}

/// The place of the closing quote, and whether an escape came before it.
#[inline(always)]
fn string_end(json: &[u8], mut at: usize) -> Option<(usize, bool)> {
    static ESCAPED: Class = Class::of(b"\"\\/bfnrt");
    let mut has_escape = false;
    loop {
        at = next_special(json, at)?;
        at += match &json[at..] {
            [b'"', ..] => return Some((at, has_escape)),
            [b'\\', next, ..] if ESCAPED.has(*next) => 2,
            [b'\\', b'u', digits @ ..] if digits.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        has_escape = true;
    }
}

#[inline(always)]
fn number_end(json: &[u8], start: usize) -> Option<usize> {
    let after_digits = |at: usize| {
        Some(at + json.get(at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|&end| end > at)
    };
    let whole = start + usize::from(json[start] == b'-');
    let mut at = if json.get(whole) == Some(&b'0') { whole + 1 } else { after_digits(whole)? };
    if json.get(at) == Some(&b'.') {
        at = after_digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = json.get(at) {
        at = after_digits(at + 1 + usize::from(matches!(json.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_accepts_exactly_what_serde_json_does() {
        let valid = r#"{"key":"a long \"text\" é\u00e9\n !#","n":[0,-1.5e+3,10,true,false,null,[],{}], "o" : {"a":{"b":"\\"}} ,"e":""}"#;
        let (mut rng, mut accepted) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..50_000 {
            let mut json = valid.as_bytes().to_vec();
            for _ in 0..rng.usize(..3) {
                let (at, byte) =
                    (rng.usize(1..json.len() - 1), *rng.choice(b"{}[]\",:\\0-.eu \t\n\x00\x1f\x7f!#x").unwrap());
                json.splice(at..at + rng.usize(..2), rng.bool().then_some(byte));
            }
            let mut walk = Walk::new(&json);
            while walk.next_member().is_some() {}
            let is_valid = serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok();
            assert_eq!(walk.was_valid(), is_valid, "{}", json.escape_ascii());
            accepted += usize::from(is_valid);
        }
        assert!((20_000..40_000).contains(&accepted));
    }
}
