//! Values in the form in which they were found.

use bumpalo::Bump;

use super::Field;
use super::escaping::{escape, unescape};
use super::json::Walk;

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
            Self::Escaped(escaped) if memchr::memchr(b'\\', escaped.as_bytes()).is_some() => unescape(escaped, arena),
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
