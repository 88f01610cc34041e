//! Values in the form in which they were found, and the JSON escaping that converts between the forms.

use bumpalo::Bump;
use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};

use super::Field;
use super::bytes::{any_byte, is_special};
use super::json::{Walk, next_special};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// A string that has yet to be escaped.
    Text(&'a str),
    /// What stands between the quotes of a valid JSON string.
    Escaped(&'a str),
    /// Any other valid JSON value, byte for byte.
    Json(&'a str),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn from_json(json: &'a str) -> Self {
        match json.as_bytes() {
            [b'"', .., _] => Self::Escaped(&json[1..json.len() - 1]),
            _ => Self::Json(json),
        }
    }

    /// The text as it stands, escapes and all. It suits values in which an escape would be an error anyway.
    #[inline]
    pub fn raw(self) -> &'a str {
        let (Self::Text(raw) | Self::Escaped(raw) | Self::Json(raw)) = self;
        raw
    }

    /// A string's characters, or the JSON of anything else.
    #[inline]
    pub fn text(self, arena: &'a Bump) -> &'a str {
        match self {
            Self::Escaped(escaped) if memchr::memchr(b'\\', escaped.as_bytes()).is_some() => {
                let mut bytes = ArenaVec::with_capacity_in(escaped.len(), arena);
                unescape_into(escaped.as_bytes(), |piece| bytes.extend_from_slice_copy(piece));
                simdutf8::basic::from_utf8(bytes.into_bump_slice()).unwrap_or(escaped)
            }
            _ => self.raw(),
        }
    }

    /// The one escaped spelling of a string, whichever way it was written; the JSON of anything else.
    #[inline]
    pub fn canonical(self, arena: &'a Bump) -> &'a str {
        let has_other_spelling =
            |text: &[u8]| memchr::memchr_iter(b'\\', text).any(|at| matches!(text.get(at + 1), Some(b'u' | b'/')));
        match self {
            Self::Text(text) => escape(text, arena),
            Self::Escaped(text) if has_other_spelling(text.as_bytes()) => escape(self.text(arena), arena),
            _ => self.raw(),
        }
    }

    /// The pieces of its JSON text.
    pub fn spelled(self, arena: &'a Bump) -> [&'a str; 3] {
        match self {
            Self::Text(text) => ["\"", escape(text, arena), "\""],
            Self::Escaped(escaped) => ["\"", escaped, "\""],
            Self::Json(json) => ["", json, ""],
        }
    }

    pub fn is_string(self) -> bool {
        !matches!(self, Self::Json(_))
    }

    pub fn is_null(self) -> bool {
        self == Self::Json("null")
    }

    pub fn is_object(self) -> bool {
        matches!(self, Self::Json(json) if json.starts_with('{'))
    }

    pub fn is_array(self) -> bool {
        matches!(self, Self::Json(json) if json.starts_with('['))
    }

    pub fn integer(self) -> Option<u64> {
        self.raw().parse().ok()
    }

    /// An object's fields; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = Field<'a>> {
        let json = if self.is_object() { self.raw() } else { "" };
        let mut walk = Walk::new(json.as_bytes());
        std::iter::from_fn(move || {
            walk.next_member().map(|it| Field { key: &json[it.key], value: Self::from_json(&json[it.value]) })
        })
    }

    pub fn member(self, key: &str) -> Option<Self> {
        self.members().find(|field| field.key == key).map(|field| field.value)
    }

    /// An array's items; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let json = if self.is_array() { self.raw() } else { "" };
        let mut walk = Walk::new(json.as_bytes());
        std::iter::from_fn(move || walk.next_item().map(|item| Self::from_json(&json[item])))
    }
}

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    /// The escaper reserves six times its input, so long text goes in slices.
    const SLICE: usize = 64 << 10;
    if text.len() <= SLICE {
        return json_escape_simd::escape_into(text, out);
    }
    let (mut rest, mut quoted) = (text, Vec::new());
    out.push(b'"');
    while !rest.is_empty() {
        let slice;
        (slice, rest) = rest.split_at(rest.floor_char_boundary(SLICE));
        quoted.clear();
        json_escape_simd::escape_into(slice, &mut quoted);
        out.extend_from_slice(&quoted[1..quoted.len() - 1]);
    }
    out.push(b'"');
}

pub fn write_integer(number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// `text` as it would stand between the quotes of a JSON string.
#[inline]
pub fn escape<'a>(text: &'a str, arena: &'a Bump) -> &'a str {
    thread_local!(static QUOTED: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });
    if !any_byte(text.as_bytes(), is_special) {
        return text;
    }
    QUOTED.with_borrow_mut(|quoted| {
        quoted.clear();
        write_string(text, quoted);
        let escaped = ArenaString::from_utf8_lossy_in(&quoted[1..quoted.len() - 1], arena);
        quoted.shrink_to(1 << 20);
        escaped.into_bump_str()
    })
}

/// Hands the bytes that `escaped` stands for to `put`, piece by piece. An escape that JSON does not know is kept.
#[inline]
pub fn unescape_into(mut escaped: &[u8], mut put: impl FnMut(&[u8])) {
    let code_unit = |text: &[u8]| {
        let digits = text.strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0_u16, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let mut searched = 0;
    while let Some(at) = next_special(escaped, searched) {
        put(&escaped[..at]);
        escaped = &escaped[at..];
        // These stand for themselves, so they can open the next piece.
        if let [b'\\', b'"' | b'\\' | b'/', ..] = escaped {
            (escaped, searched) = (&escaped[1..], 1);
            continue;
        }
        let (character, length) = match (escaped.get(1), code_unit(escaped)) {
            _ if escaped[0] != b'\\' => (char::from(escaped[0]), 1),
            (_, Some(first)) => {
                let units = [Some(first), code_unit(&escaped[6..])].into_iter().flatten();
                let character = char::decode_utf16(units).next().and_then(Result::ok).unwrap_or('\u{fffd}');
                (character, 6 * character.len_utf16())
            }
            (Some(b'n'), _) => ('\n', 2),
            (Some(b't'), _) => ('\t', 2),
            (Some(b'r'), _) => ('\r', 2),
            (Some(b'b'), _) => ('\x08', 2),
            (Some(b'f'), _) => ('\x0c', 2),
            _ => ('\\', 1),
        };
        if character.is_ascii() {
            put(&[character as u8])
        } else {
            put(character.encode_utf8(&mut [0; 4]).as_bytes())
        }
        (escaped, searched) = (&escaped[length..], 0);
    }
    put(escaped);
}
