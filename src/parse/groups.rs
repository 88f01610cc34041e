//! A user's regex, whose named groups become fields.

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use crate::record::{FieldPath, Record, Value};

#[derive(Clone, Debug)]
pub struct Groups {
    unicode: Regex,
    /// The same pattern with ASCII classes. On ASCII text it finds the same, with a far smaller and faster automaton.
    ascii: Option<Regex>,
    /// Each named group's index and key.
    names: Vec<(usize, String)>,
}

impl Groups {
    pub fn new(pattern: &str) -> Result<Self, String> {
        // As a regex for `str`, it is known to match whole characters.
        regex::Regex::new(pattern).map_err(|error| error.to_string())?;
        let unicode = Regex::new(pattern).map_err(|error| error.to_string())?;
        let named = unicode.capture_names().enumerate();
        let names: Vec<_> =
            named.filter_map(|(index, name)| Some((index, FieldPath::new(name?).name().into()))).collect();
        if names.is_empty() {
            return Err("the regex has no named group, such as (?<level>\\w+)".into());
        }
        Ok(Self { unicode, ascii: RegexBuilder::new(pattern).unicode(false).build().ok(), names })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|(_, key)| key.as_str())
    }

    pub fn matcher(&self) -> Matcher<'_> {
        let engine = |regex| (regex, Regex::capture_locations(regex));
        Matcher { names: &self.names, unicode: engine(&self.unicode), ascii: self.ascii.as_ref().map(engine) }
    }
}

/// A regex with room for its matches.
pub struct Matcher<'a> {
    names: &'a [(usize, String)],
    unicode: (&'a Regex, CaptureLocations),
    ascii: Option<(&'a Regex, CaptureLocations)>,
}

impl<'a> Matcher<'a> {
    /// Hands the groups that took part to `field`, if there is a match and it reaches as far as `least_end`.
    #[inline]
    pub fn capture(&mut self, text: &'a str, least_end: usize, mut field: impl FnMut(&'a str, Value<'a>)) -> bool {
        let (regex, locations) = self.ascii.as_mut().filter(|_| text.is_ascii()).unwrap_or(&mut self.unicode);
        let matched = regex.captures_read(locations, text.as_bytes()).is_some_and(|found| found.end() >= least_end);
        for (index, key) in self.names.iter().filter(|_| matched) {
            if let Some(value) = locations.get(*index).and_then(|(start, end)| text.get(start..end)) {
                field(key, Value::Text(value));
            }
        }
        matched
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
