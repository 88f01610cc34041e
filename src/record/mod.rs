//! A record is a list of fields that borrow from the block they were read in.
//!
//! Text stays escaped and times stay unparsed until something asks. Whatever has to be derived lives in the block's
//! arena, so nothing here touches the heap once the field list has grown to the widest record.

pub mod bytes;
mod escaping;
pub mod json;
mod key_filter;
mod level;
mod path;
mod roles;
mod text;
pub mod time;
mod value;
pub mod workload;
mod write;

use std::cell::Cell;

use bumpalo::Bump;
use foldhash::{HashMap, HashMapExt};

pub use escaping::{escape, unescape, unescape_into, write_string};
use key_filter::KeyFilter;
pub use level::Level;
pub use path::FieldPath;
pub use roles::Role;
use roles::Roles;
pub use text::{Words, cut, grouped, harmless};
pub use time::{Calendar, Clock, Time};
pub use value::Value;
pub use write::{write_fields, write_integer};

/// Up to this many keys are checked for repeats by comparing them, and more by a hash table.
const NARROW: usize = 24;

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// Escaped for JSON, without quotes.
    pub key: &'a str,
    pub value: Value<'a>,
}

/// The JSON text of a record's first fields, which is copied out rather than written again.
#[derive(Clone, Copy)]
struct Verbatim<'a> {
    /// From the opening brace up to, but without, the closing one.
    text: &'a str,
    fields: usize,
}

pub struct Record<'a> {
    pub arena: &'a Bump,
    pub calendar: Calendar<'a>,
    fields: Vec<Field<'a>>,
    keys: KeyFilter,
    /// How many fields at the end come from enrichment. They hide the record's own fields of the same name.
    added: usize,
    verbatim: Option<Verbatim<'a>>,
    roles: Cell<Option<Roles>>,
    /// Many layouts have no fraction, so that neighbours share their time and its text.
    last_time: Option<(Time, &'a str)>,
    /// For each key of a wide record, the last suffix given to a repeat of it.
    seen: HashMap<&'a str, usize>,
}

impl<'a> Record<'a> {
    pub fn new(arena: &'a Bump, clock: &'a Clock) -> Self {
        let fields = Vec::with_capacity(NARROW);
        Self {
            arena,
            calendar: Calendar::new(clock),
            fields,
            keys: KeyFilter::default(),
            added: 0,
            verbatim: None,
            roles: Cell::new(None),
            last_time: None,
            seen: HashMap::new(),
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.fields.clear();
        self.keys = KeyFilter::default();
        self.added = 0;
        self.verbatim = None;
        self.roles.set(None);
    }

    pub fn copy_from(&mut self, other: &Self) -> &mut Self {
        self.calendar.clone_from(&other.calendar);
        self.fields.clone_from(&other.fields);
        self.keys = other.keys;
        self.added = other.added;
        self.verbatim = other.verbatim;
        self.roles.set(other.roles.get());
        self
    }

    pub fn fields(&self) -> &[Field<'a>] {
        &self.fields
    }

    /// The fields that were read, without those that enrichment added.
    pub fn own_fields(&self) -> &[Field<'a>] {
        &self.fields[..self.fields.len() - self.added]
    }

    #[inline(always)]
    pub fn push(&mut self, key: &'a str, value: Value<'a>) {
        self.fields.push(Field { key, value });
        self.keys.insert(key);
        self.roles.set(None);
    }

    /// Pushes `text` unless it is empty.
    #[inline(always)]
    pub fn push_text(&mut self, key: &'a str, text: &'a str) {
        if !text.is_empty() {
            self.push(key, Value::Text(text));
        }
    }

    pub fn push_integer(&mut self, key: &'a str, number: u64) {
        self.push(key, Value::Json(self.arena.alloc_str(itoa::Buffer::new().format(number))));
    }

    #[inline(always)]
    pub fn push_time(&mut self, key: &'a str, time: Time) {
        let text = match self.last_time {
            Some((last, text)) if last == time => text,
            _ => self.last_time.insert((time, self.calendar.format(time, self.arena))).1,
        };
        self.push(key, Value::Escaped(text));
    }

    #[inline(always)]
    pub fn push_level(&mut self, level: Level) {
        self.push("level", Value::Escaped(level.name()));
    }

    /// Pushes a bookkeeping field, which never replaces one that is there.
    #[inline]
    pub fn push_absent(&mut self, key: &'a str, value: Value<'a>) {
        if self.field(key).is_none() {
            self.push(key, value);
        }
    }

    /// Pushes a field that comes from enrichment.
    #[inline(always)]
    pub fn add(&mut self, key: &'a str, value: Value<'a>) {
        self.push(key, value);
        self.added += 1;
    }

    /// Makes the added fields the record's own. A different value that one of them hid moves to `KEY_original`.
    #[inline(always)]
    pub fn absorb_added(&mut self) {
        if self.added > 0 {
            let own = self.fields.len() - std::mem::take(&mut self.added);
            if self.keys.may_repeat_any() {
                self.unhide(own);
            }
        }
    }

    fn unhide(&mut self, own: usize) {
        for index in (own..self.fields.len()).rev() {
            let key = self.fields[index].key;
            if self.keys.may_repeat(key)
                && let Some(hidden) = self.fields[..own].iter().position(|field| field.key == key)
            {
                if self.fields[hidden].value.text(self.arena) == self.fields[index].value.text(self.arena) {
                    self.fields.remove(index);
                    self.roles.set(None);
                } else {
                    self.set_aside(hidden);
                }
            }
        }
    }

    /// Frees the key of the field at `index` without losing its value.
    pub fn set_aside(&mut self, index: usize) {
        let mut key = self.fields[index].key;
        while self.field(key).is_some() {
            key = bumpalo::format!(in self.arena, "{}_original", key).into_bump_str();
        }
        self.replace(index, Field { key, ..self.fields[index] });
    }

    pub fn replace(&mut self, index: usize, field: Field<'a>) {
        self.fields[index] = field;
        self.keys.insert(field.key);
        self.changed_at(index);
    }

    pub fn remove(&mut self, index: usize) {
        self.added -= usize::from(index >= self.fields.len() - self.added);
        self.fields.remove(index);
        self.changed_at(index);
    }

    /// Puts each field through `edit`, which changes it, leaves it, or gives `None` to remove it.
    pub fn edit(&mut self, mut edit: impl FnMut(Field<'a>) -> Option<Field<'a>>) {
        self.absorb_added();
        self.fields.retain_mut(|field| edit(*field).map(|edited| *field = edited).is_some());
        self.keys = KeyFilter::default();
        self.fields.iter().for_each(|field| self.keys.insert(field.key));
        self.changed_at(0);
    }

    fn changed_at(&mut self, index: usize) {
        self.verbatim = self.verbatim.filter(|verbatim| index >= verbatim.fields);
        self.roles.set(None);
    }

    /// Declares that `object`, braces included, is the JSON text of the fields so far.
    #[inline]
    pub fn read_from(&mut self, object: &'a str) {
        self.verbatim = Some(Verbatim { text: &object[..object.len() - 1], fields: self.fields.len() });
    }

    /// The JSON text of the first fields, as far as they are unchanged, and how many it covers.
    pub fn verbatim(&self) -> Option<(&'a str, usize)> {
        self.verbatim.map(|Verbatim { text, fields }| (text, fields))
    }

    /// Renames the repeats of a key to `KEY_2`, `KEY_3` and so on, so that no value is lost.
    #[inline]
    pub fn make_keys_unique(&mut self) {
        if self.keys.may_repeat_any() && (self.fields.len() > NARROW || self.has_repeated_key()) {
            self.rename_repeats();
        }
    }

    #[inline]
    fn has_repeated_key(&self) -> bool {
        self.fields.iter().enumerate().any(|(index, field)| {
            self.keys.may_repeat(field.key) && self.fields[..index].iter().any(|earlier| earlier.key == field.key)
        })
    }

    fn rename_repeats(&mut self) {
        self.seen.clear();
        for index in 0..self.fields.len() {
            let field = self.fields[index];
            let Some(mut suffix) = self.seen.insert(field.key, 1) else { continue };
            let key = loop {
                suffix += 1;
                let key = bumpalo::format!(in self.arena, "{}_{}", field.key, suffix).into_bump_str();
                if !self.seen.contains_key(key) {
                    break key;
                }
            };
            self.seen.extend([(field.key, suffix), (key, 1)]);
            self.replace(index, Field { key, ..field });
        }
    }

    #[inline(always)]
    pub fn position(&self, key: &str) -> Option<usize> {
        self.keys.may_hold(key).then(|| self.fields.iter().rposition(|field| field.key == key))?
    }

    #[inline]
    pub fn field(&self, key: &str) -> Option<Value<'a>> {
        self.position(key).map(|index| self.fields[index].value)
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.field(key).filter(|value| !value.is_null()).map(|value| value.text(self.arena))
    }

    /// Writes the object up to its closing brace, so that the caller can splice more in with [`write_key`].
    #[inline]
    pub fn write_open(&self, out: &mut Vec<u8>) {
        match self.verbatim {
            Some(Verbatim { text, fields: fields @ 1.. }) => {
                out.extend_from_slice(text.as_bytes());
                write_fields(b',', &self.fields[fields..], out);
            }
            _ if self.fields.is_empty() => out.push(b'{'),
            _ => write_fields(b'{', &self.fields, out),
        }
    }

    #[inline]
    pub fn write_line(&self, out: &mut Vec<u8>) {
        self.write_open(out);
        out.extend_from_slice(b"}\n");
    }
}

/// Begins the next member of the object that is open at the end of `out`.
pub fn write_key(key: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(if out.last() == Some(&b'{') { b"\"" } else { b",\"" });
    out.extend_from_slice(key.as_bytes());
    out.extend_from_slice(b"\":");
}

/// The JSON object that has these fields.
pub fn object<'a, 'f>(fields: impl IntoIterator<Item = Field<'f>>, arena: &'a Bump) -> Value<'a> {
    let mut text = bumpalo::collections::String::from_str_in("{", arena);
    for Field { key, value } in fields {
        text.extend([if text.len() > 1 { ",\"" } else { "\"" }, key, "\":"]);
        text.extend(value.spelled(arena));
    }
    text.push('}');
    Value::Json(text.into_bump_str())
}

/// The JSON array that has these items.
pub fn array<'a, 'f>(items: impl IntoIterator<Item = Value<'f>>, arena: &'a Bump) -> Value<'a> {
    let mut text = bumpalo::collections::String::from_str_in("[", arena);
    for item in items {
        text.push_str(if text.len() > 1 { "," } else { "" });
        text.extend(item.spelled(arena));
    }
    text.push(']');
    Value::Json(text.into_bump_str())
}

#[cfg(test)]
mod tests;
