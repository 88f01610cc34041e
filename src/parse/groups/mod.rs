//! A user's regex, whose named groups become fields.

mod parts;

use std::ops::Range;

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::record::bytes::{any_byte, is_ascii, is_special};
use crate::record::{FieldPath, Record, Value};
use parts::Parts;

#[derive(Clone, Debug)]
pub struct Groups {
    regex: Regex,
    /// Finds the same in one line of ASCII, several times faster: its classes are small, and it may leave out a last
    /// group that takes the rest of the line.
    ascii: Option<Regex>,
    parts: Option<Parts>,
    /// Each named group's index and key.
    names: Vec<(usize, String)>,
}

impl Groups {
    pub fn new(pattern: &str) -> Result<Self, String> {
        // As a regex for `str`, it is known to match whole characters.
        let syntax = regex_syntax::parse(pattern).map_err(|error| error.to_string())?;
        let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
        let named = regex.capture_names().enumerate();
        let names: Vec<_> =
            named.filter_map(|(index, name)| Some((index, FieldPath::new(name?).name().into()))).collect();
        if names.is_empty() {
            return Err("the regex has no named group, such as (?<level>\\w+)".into());
        }
        let ascii = RegexBuilder::new(without_rest(pattern, &syntax).unwrap_or(pattern)).unicode(false).build().ok();
        Ok(Self { regex, ascii, parts: Parts::new(&syntax), names })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|(_, key)| key.as_str())
    }

    pub fn matcher(&self) -> Matcher<'_> {
        Matcher { groups: self, wholes: [None, None], found: vec![None; self.regex.captures_len()] }
    }
}

/// `pattern` without an ending such as `(?<message>.*)$`.
fn without_rest<'p>(pattern: &'p str, syntax: &Hir) -> Option<&'p str> {
    let (front, name) = pattern.strip_suffix('$').unwrap_or(pattern).strip_suffix(">.*)")?.rsplit_once("(?")?;
    // Only the syntax tree shows that the group is greedy, and no part of an alternative.
    let last = parts::sequence(syntax).iter().rfind(|item| **item != Hir::look(Look::End))?;
    let HirKind::Capture(group) = last.kind() else { return None };
    let is_named = group.name.as_deref() == name.trim_start_matches('P').strip_prefix('<');
    (is_named && parts::is_anything(&group.sub)).then_some(front)
}

/// Where each named group of a match lies, by its index.
type Found = [Option<Range<usize>>];

/// A regex with room for its matches.
pub struct Matcher<'a> {
    groups: &'a Groups,
    /// For any text, and for ASCII. A clone has a cache of its own, so workers do not contend for one.
    wholes: [Option<(Regex, CaptureLocations)>; 2],
    found: Vec<Option<Range<usize>>>,
}

impl<'a> Matcher<'a> {
    /// Hands the groups that took part to `field`, if there is a match and it reaches as far as `least_end`.
    #[inline(always)]
    pub fn capture(&mut self, text: &'a str, least_end: usize, mut field: impl FnMut(&'a str, Value<'a>)) -> bool {
        let needs_escapes = any_byte(text.as_bytes(), is_special);
        let is_one_line = !needs_escapes || !text.contains('\n');
        let parts = self.groups.parts.as_ref().filter(|_| is_one_line);
        let end = parts.and_then(|parts| parts.find(text, 0, &mut self.found));
        let end = end.or_else(|| self.search(text, is_one_line));
        if end.is_none_or(|end| end < least_end) {
            return false;
        }
        for (index, key) in &self.groups.names {
            if let Some(value) = self.found[*index].clone().and_then(|range| text.get(range)) {
                field(key, if needs_escapes { Value::Text(value) } else { Value::Escaped(value) });
            }
        }
        true
    }

    /// Asks the whole regex, and says where the match ends.
    fn search(&mut self, text: &str, is_one_line: bool) -> Option<usize> {
        let ascii = self.groups.ascii.as_ref().filter(|_| is_one_line && is_ascii(text));
        let (shared, own) = (ascii.unwrap_or(&self.groups.regex), &mut self.wholes[usize::from(ascii.is_some())]);
        let (regex, locations) = own.get_or_insert_with(|| (shared.clone(), shared.capture_locations()));
        if let Some(parts) = self.groups.parts.as_ref().filter(|parts| is_one_line && !parts.is_anchored)
            && let Some(end) = parts.find(text, regex.find(text.as_bytes())?.start(), &mut self.found)
        {
            return Some(end);
        }
        let mut end = regex.captures_read(locations, text.as_bytes())?.end();
        for (index, _) in &self.groups.names {
            self.found[*index] = locations.get(*index).map(|(start, end)| start..end);
        }
        if let Some(rest) = self.found.get_mut(locations.len()) {
            *rest = Some(std::mem::replace(&mut end, text.len())..end);
        }
        Some(end)
    }

    #[inline]
    pub fn parse(&mut self, line: &'a str, record: &mut Record<'a>) -> bool {
        self.capture(line, 0, |key, value| record.push(key, value))
    }

    /// For a regex that was written to span the lines of a record.
    pub fn parse_whole(&mut self, lines: &'a str, record: &mut Record<'a>) -> bool {
        self.capture(lines, lines.len(), |key, value| record.push(key, value))
    }
}

#[cfg(test)]
mod tests;
