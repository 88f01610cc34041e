//! A user's regex, whose named groups become fields.

use regex::bytes::{CaptureLocations, Regex, RegexBuilder};
use regex_syntax::hir::{HirKind, Look};

use crate::record::bytes::{any_byte, is_special};
use crate::record::{FieldPath, Record, Value};

#[derive(Clone, Debug)]
pub struct Groups {
    general: Regex,
    /// Finds the same in one line of ASCII, several times faster: its classes are ASCII, and it may leave out
    /// a last group that takes the rest of the line.
    plain: Option<Regex>,
    /// Each named group's index and key.
    names: Vec<(usize, String)>,
}

/// `pattern` without an ending such as `(?<message>.*)$`, which matches whatever is left.
fn without_rest(pattern: &str) -> Option<&str> {
    let (front, name) = pattern.strip_suffix('$').unwrap_or(pattern).strip_suffix(">.*)")?.rsplit_once("(?")?;
    // Only the syntax tree shows that the group is greedy, and no part of an alternative.
    let HirKind::Concat(parts) = regex_syntax::parse(pattern).ok()?.into_kind() else { return None };
    let HirKind::Capture(last) = parts.iter().rfind(|part| *part.kind() != HirKind::Look(Look::End))?.kind() else {
        return None;
    };
    let is_greedy = matches!(last.sub.kind(), HirKind::Repetition(repetition) if repetition.greedy);
    (is_greedy && last.name.as_deref() == name.trim_start_matches('P').strip_prefix('<')).then_some(front)
}

impl Groups {
    pub fn new(pattern: &str) -> Result<Self, String> {
        // As a regex for `str`, it is known to match whole characters.
        regex_syntax::parse(pattern).map_err(|error| error.to_string())?;
        let general = Regex::new(pattern).map_err(|error| error.to_string())?;
        let named = general.capture_names().enumerate();
        let names: Vec<_> =
            named.filter_map(|(index, name)| Some((index, FieldPath::new(name?).name().into()))).collect();
        if names.is_empty() {
            return Err("the regex has no named group, such as (?<level>\\w+)".into());
        }
        let plain = RegexBuilder::new(without_rest(pattern).unwrap_or(pattern)).unicode(false).build().ok();
        Ok(Self { general, plain, names })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|(_, key)| key.as_str())
    }

    pub fn matcher(&self) -> Matcher<'_> {
        // A clone has a cache of its own, so workers do not contend for one.
        let engine = |regex: &Regex| (regex.clone(), regex.capture_locations());
        Matcher { names: &self.names, general: engine(&self.general), plain: self.plain.as_ref().map(engine) }
    }
}

/// A regex with room for its matches.
pub struct Matcher<'a> {
    names: &'a [(usize, String)],
    general: (Regex, CaptureLocations),
    plain: Option<(Regex, CaptureLocations)>,
}

impl<'a> Matcher<'a> {
    /// Hands the groups that took part to `field`, if there is a match and it reaches as far as `least_end`.
    #[inline(always)]
    pub fn capture(&mut self, text: &'a str, least_end: usize, mut field: impl FnMut(&'a str, Value<'a>)) -> bool {
        let bytes = text.as_bytes();
        let needs_no_escape = !any_byte(bytes, |byte| is_special(byte) | !byte.is_ascii());
        let is_ascii_line =
            needs_no_escape || !any_byte(bytes, |byte| (byte == b'\n') | (byte == b'\r') | !byte.is_ascii());
        let (regex, locations) = self.plain.as_mut().filter(|_| is_ascii_line).unwrap_or(&mut self.general);
        let Some(end) = regex.captures_read(locations, bytes).map(|found| found.end()).filter(|&end| end >= least_end)
        else {
            return false;
        };
        for (index, key) in self.names {
            let range = if *index < locations.len() { locations.get(*index) } else { Some((end, text.len())) };
            if let Some(value) = range.and_then(|(start, end)| text.get(start..end)) {
                field(key, if needs_no_escape { Value::Escaped(value) } else { Value::Text(value) });
            }
        }
        true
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
mod tests {
    #[test]
    fn only_a_group_that_surely_takes_the_rest_is_left_out() {
        let patterns =
            [r"^(?<a>\w+) (?P<rest>.*)$", "a|b(?<rest>.*)", "(?U)a(?<rest>.*)", "a(?<rest>.+)", r"a\(?<rest>.*\)"];
        assert_eq!(patterns.map(super::without_rest), [Some(r"^(?<a>\w+) "), None, None, None, None]);
    }
}
