//! Recognises a table's header and turns it into a list of columns.

use serde::{Deserialize, Serialize};

use super::column::{Column, until_gap};
use super::row::Spacing;
use crate::parse::scan;
use crate::record::{Level, Words};

const MOST_COLUMNS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    Event,
    Pod,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub resource: Resource,
    pub columns: Vec<Column>,
    /// From the heading of `describe`, whose rows name no object. Empty if it was not shown.
    pub namespace: String,
    pub name: String,
}

impl Layout {
    pub fn new(resource: Resource, columns: Vec<Column>) -> Self {
        Self { resource, columns, namespace: String::new(), name: String::new() }
    }

    /// An event or pod table, if these are the columns of one.
    fn known(columns: Vec<Column>) -> Option<Self> {
        use Column::{Age, Count, FirstSeen, Message, Name, Ready, Reason, Restarts, Status, Type};
        let has_all = |wanted: &[Column]| wanted.iter().all(|column| columns.contains(column));
        let is_unique = columns.iter().enumerate().all(|(index, column)| !columns[..index].contains(column));
        let resource = if has_all(&[Name, Ready, Status, Restarts]) {
            Resource::Pod
        } else if has_all(&[Reason, Message])
            && !has_all(&[Status])
            && columns.iter().any(|c| [Age, FirstSeen, Count, Type].contains(c))
        {
            Resource::Event
        } else {
            return None;
        };
        is_unique.then(|| Self::new(resource, columns))
    }

    #[inline(always)]
    pub fn has(&self, column: &Column) -> bool {
        self.columns.contains(column)
    }

    pub fn is_describe(&self) -> bool {
        self.has(&Column::Source) && ![Column::Object, Column::Name, Column::Kind].iter().any(|column| self.has(column))
    }
}

pub struct Header {
    pub layout: Layout,
    pub spacing: Spacing,
    /// Where in its line it begins and ends, and where each column begins.
    pub start: usize,
    pub end: usize,
    pub column_starts: Vec<usize>,
}

impl Header {
    /// A header that runs to the end of `line`. Only an event's or a pod's may have other words before it.
    pub fn of_line(line: &str, margin: usize) -> Option<Self> {
        let ends_line = |header: &Self| line[header.end..].trim_matches([' ', '\t', '|']).is_empty();
        if line.len() > 4096 {
            return None;
        }
        Self::delimited(line, margin).or_else(|| Self::find(line, margin).filter(ends_line))
    }

    /// Names in capitals with gaps or pipes between them.
    fn delimited(line: &str, margin: usize) -> Option<Self> {
        let text = line[margin..].trim_start_matches([' ', '\t', '|']);
        if !text.starts_with(|first: char| first.is_ascii_uppercase())
            || text.bytes().any(|byte| byte.is_ascii_lowercase())
        {
            return None;
        }
        let spacing = if text.contains('|') { Spacing::Pipes } else { Spacing::Gaps };
        let (mut names, mut column_starts, mut rest) = (Vec::new(), Vec::new(), text);
        while !rest.is_empty() && names.len() < MOST_COLUMNS {
            let length = if spacing == Spacing::Pipes { rest.find('|').unwrap_or(rest.len()) } else { until_gap(rest) };
            names.push(rest[..length].trim_end());
            column_starts.push(line.len() - rest.len());
            rest = rest[length..].trim_start_matches([' ', '\t', '|']);
        }
        let is_name = |name: &&str| {
            name.starts_with(|first: char| first.is_ascii_uppercase() || first == '%')
                && name.split(' ').count() <= 4
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -_/().%#".contains(&byte))
        };
        if !rest.is_empty()
            || names.len() < 2
            || !names.iter().all(is_name)
            || Level::from_word(names[0].as_bytes()).is_some()
        {
            return None;
        }
        let other = |name: &str| Column::Text(snake_case(name));
        let known = names.iter().map(|name| column_named(&[name]).unwrap_or_else(|| other(name))).collect();
        let layout = Layout::known(known)
            .unwrap_or_else(|| Layout::new(Resource::Other, names.into_iter().map(other).collect()));
        Some(Self { layout, spacing, start: column_starts[0], end: line.len(), column_starts })
    }

    /// The first run of known names, from `from` on, that makes an event or pod table.
    pub fn find(line: &str, from: usize) -> Option<Self> {
        static ANCHORS: Words = Words::new(&["REASON", "Reason", "RESTARTS"]);
        const LOOK_BACK: usize = 700;
        let (bytes, mut tried) = (line.as_bytes(), from);
        let next_anchor = |from: usize| ANCHORS.find(&bytes[from..]).map(|at| from + at);
        std::iter::successors(next_anchor(from), |&anchor| next_anchor(anchor + 1)).find_map(|anchor| {
            let starts = std::mem::replace(&mut tried, anchor + 1).max(anchor.saturating_sub(LOOK_BACK))..=anchor;
            let opens_word =
                |&at: &usize| bytes[at].is_ascii_uppercase() && (at == from || b" \t|`".contains(&bytes[at - 1]));
            starts.filter(opens_word).find_map(|start| Self::known_at(line, start))
        })
    }

    fn known_at(line: &str, start: usize) -> Option<Self> {
        let word = |text| scan::span(text, |byte| byte.is_ascii_alphabetic() || byte == b'_');
        let in_capitals = |name: &str| !name.bytes().any(|byte| byte.is_ascii_lowercase());
        let (mut columns, mut column_starts, mut end) = (Vec::new(), Vec::new(), start);
        let (mut rest, style) = (&line[start..], in_capitals(word(&line[start..]).0));
        loop {
            let (first, after_first) = word(rest);
            let (second, after_second) = word(after_first.strip_prefix(' ').unwrap_or(""));
            let pair =
                column_named(&[first, second]).filter(|_| !second.is_empty()).map(|column| (column, after_second));
            let Some((column, after)) = pair.or_else(|| Some((column_named(&[first])?, after_first))) else { break };
            let is_whole = after.is_empty() || after.starts_with([' ', '\t', '|']);
            if !is_whole
                || in_capitals(first) != style
                || !first.starts_with(char::is_uppercase)
                || columns.contains(&column)
            {
                break;
            }
            columns.push(column);
            column_starts.push(line.len() - rest.len());
            end = line.len() - after.len();
            rest = after.trim_start_matches([' ', '\t', '|']);
        }
        let text = &line[start..end];
        let has_gaps = until_gap(text) < text.len();
        let spacing = if text.contains('|') {
            Spacing::Pipes
        } else if has_gaps {
            Spacing::Gaps
        } else {
            Spacing::Spaces
        };
        // In small letters the names are common words, so it takes all of `describe`'s to make a header.
        let layout = Layout::known(columns).filter(|layout| style || layout.columns.len() >= 4)?;
        Some(Self { layout, spacing, start, end, column_starts })
    }
}

fn column_named(words: &[&str]) -> Option<Column> {
    let (mut name, mut length) = ([0; 16], 0);
    for byte in words.iter().flat_map(|word| word.bytes()).filter(|byte| !b" _-".contains(byte)) {
        *name.get_mut(length)? = byte.to_ascii_uppercase();
        length += 1;
    }
    Column::named(&name[..length])
}

/// `PORT(S)` gives `ports`, and `CPU(%)` gives `cpu_percent`.
fn snake_case(name: &str) -> String {
    let name = name.replace("(S)", "S").replace('%', " PERCENT ").to_ascii_lowercase();
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub fn is_ruler(line: &str) -> bool {
    line.bytes().all(|byte| b" \t-=+|:".contains(&byte)) && (line.contains("--") || line.contains("=="))
}
