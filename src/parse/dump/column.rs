//! The columns that kubectl prints, and the shape of what stands in each.

use serde::{Deserialize, Serialize};

use crate::parse::scan::span;
use crate::record::bytes::Class;
use crate::record::time::Written;

static KIND: Class = Class::alphanumeric_and(b".");
static NAME: Class = Class::alphanumeric_and(b"-.:_/@");
static REASON: Class = Class::alphanumeric_and(b"-.:_");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Column {
    Namespace,
    Name,
    /// `AGE` or `LAST SEEN`.
    Age,
    FirstSeen,
    Count,
    Type,
    Reason,
    Object,
    Kind,
    Subobject,
    Source,
    Message,
    Ready,
    Status,
    Restarts,
    /// One word, under this key.
    Word(String),
    /// Any text, under this key. Only alignment or gaps can bound it.
    Text(String),
}

/// What else is known about a cell that is read by its shape.
#[derive(Clone, Copy)]
pub struct Hints {
    /// Gaps or pipes confirm where cells end, so shapes need not be strict.
    pub delimited: bool,
    /// The row's age was `<unknown>`, and such rows often have no source.
    pub ageless: bool,
}

impl Column {
    /// `name` is in capitals, without spaces or underscores.
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"NAMESPACE" | b"NS" => Self::Namespace,
            b"NAME" => Self::Name,
            b"AGE" | b"LASTSEEN" | b"LASTTIMESTAMP" | b"TIME" | b"TIMESTAMP" => Self::Age,
            b"FIRSTSEEN" | b"FIRSTTIMESTAMP" => Self::FirstSeen,
            b"COUNT" => Self::Count,
            b"TYPE" => Self::Type,
            b"REASON" => Self::Reason,
            b"OBJECT" => Self::Object,
            b"KIND" => Self::Kind,
            b"SUBOBJECT" | b"SUBOBJECTPATH" => Self::Subobject,
            b"SOURCE" | b"FROM" => Self::Source,
            b"MESSAGE" => Self::Message,
            b"READY" => Self::Ready,
            b"STATUS" => Self::Status,
            b"RESTARTS" => Self::Restarts,
            b"IP" => Self::Word("ip".into()),
            b"NODE" => Self::Word("node".into()),
            b"NOMINATEDNODE" => Self::Word("nominated_node".into()),
            b"READINESSGATES" => Self::Word("readiness_gates".into()),
            b"LABELS" => Self::Word("labels".into()),
            b"EVENT" => Self::Word("watch_event".into()),
            _ => return None,
        })
    }

    pub fn may_be_blank(&self) -> bool {
        matches!(self, Self::Type | Self::Subobject | Self::Source | Self::Message | Self::Text(_))
    }

    /// Whether `cell`, whose bounds are known, can stand in this column.
    pub fn admits(&self, cell: &str) -> bool {
        match self {
            Self::Namespace | Self::Reason | Self::Word(_) if cell.is_empty() => true,
            _ if cell.is_empty() => self.may_be_blank(),
            Self::Reason | Self::Subobject | Self::Source | Self::Message | Self::Status | Self::Text(_) => true,
            _ => self.take(cell, Hints { delimited: true, ageless: false }) == Some(cell.len()),
        }
    }

    /// The length of the cell at the start of `text`, if one of this column's shape stands there.
    #[inline(always)]
    pub fn take(&self, text: &str, hints: Hints) -> Option<usize> {
        let first = *text.as_bytes().first()?;
        if first == b'<' || (first == b'-' && hints.delimited) {
            let token = word(text);
            if is_absent(token) && !matches!(self, Self::Age | Self::FirstSeen if token.len() > 6) {
                let identifies_row =
                    matches!(self, Self::Type | Self::Reason | Self::Object | Self::Ready | Self::Name);
                return (hints.delimited || !identifies_row).then_some(token.len());
            }
        }
        let rest = match self {
            Self::Age | Self::FirstSeen => {
                Age::read(text).map(|(_, rest)| rest).or_else(|| Some(&text[Written::length(text.as_bytes())?..]))?
            }
            Self::Count => digits(text)?,
            Self::Ready => digits(digits(text)?.strip_prefix('/')?)?,
            Self::Restarts => restarts(text)?.2,
            Self::Type if hints.delimited => capitalised(text)?,
            Self::Type => text.strip_prefix("Normal").or(text.strip_prefix("Warning")).or(text.strip_prefix("Error"))?,
            Self::Kind => capitalised(text)?,
            Self::Reason if first.is_ascii_alphabetic() => REASON.split(text).1,
            Self::Status if first.is_ascii_uppercase() => &text[word(text).len()..],
            Self::Namespace => span(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-').1,
            Self::Name if first.is_ascii_alphanumeric() => name(text),
            Self::Object if first.is_ascii_alphabetic() => match KIND.split(text) {
                (_, rest) if rest.starts_with('/') => name(rest),
                (kind, _) if hints.delimited || kind == "node" => name(text),
                _ => return None,
            },
            Self::Subobject if text.starts_with("spec.") || word(text).ends_with('}') && first != b'{' => {
                &text[word(text).len()..]
            }
            Self::Source => source(text, hints)?,
            Self::Word(_) => &text[word(text).len()..],
            Self::Text(_) if hints.delimited => &text[until_gap(text)..],
            _ => return None,
        };
        Some(text.len() - rest.len()).filter(|&length| length > 0)
    }
}

/// What kubectl and those who imitate it print for nothing.
pub fn is_absent(cell: &str) -> bool {
    matches!(cell, "" | "<none>" | "<unknown>" | "<invalid>" | "<nil>" | "-")
}

#[inline]
fn word(text: &str) -> &str {
    &text[..memchr::memchr3(b' ', b'\t', b'|', text.as_bytes()).unwrap_or(text.len())]
}

/// Where the first tab or run of spaces begins.
pub fn until_gap(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_gap = |&at: &usize| bytes[at] == b'\t' || matches!(bytes.get(at + 1), None | Some(b' ' | b'\t'));
    memchr::memchr2_iter(b' ', b'\t', bytes).find(is_gap).unwrap_or(text.len())
}

#[inline]
fn digits(text: &str) -> Option<&str> {
    Some(span(text, |byte| byte.is_ascii_digit()))
        .filter(|(digits, _)| (1..20).contains(&digits.len()))
        .map(|(_, rest)| rest)
}

fn capitalised(text: &str) -> Option<&str> {
    text.starts_with(|first: char| first.is_ascii_uppercase())
        .then(|| span(text, |byte| byte.is_ascii_alphanumeric()).1)
}

#[inline]
fn name(text: &str) -> &str {
    NAME.split(text).1
}

/// `kubelet`, `kubelet, node` or `{kubelet node}`. The hard part is to tell it from a message's first word.
fn source(text: &str, hints: Hints) -> Option<&str> {
    if text.starts_with('{') {
        return text.bytes().take(400).position(|byte| byte == b'}').map(|end| &text[end + 1..]);
    }
    let component = word(text);
    if let Some(host) = text[component.len()..].strip_prefix(' ').filter(|_| component.ends_with(',')) {
        return Some(&host[word(host).len()..])
            .filter(|_| !component.starts_with(char::is_uppercase) || hints.delimited);
    }
    let is_compound = component.contains(['-', '/', '_']) || component == "kubelet";
    let plausible = match component.as_bytes() {
        [b'a'..=b'z', .., last] => last.is_ascii_alphanumeric() && (is_compound || !hints.ageless),
        [b'A'..=b'Z', ..] => {
            ["ontroller", "perator", "anager"].iter().any(|end| component.ends_with(end) && component.len() > 10)
        }
        _ => false,
    };
    (plausible || hints.delimited).then(|| &text[component.len()..])
}

/// Reads kubectl's `2d23h`. The seconds are `None` for `<unknown>` and `<invalid>`.
#[inline(always)]
pub fn duration(text: &str) -> Option<(Option<u64>, &str)> {
    if text.starts_with('<') {
        return ["<unknown>", "<invalid>"].iter().find_map(|mark| Some((None, text.strip_prefix(mark)?)));
    }
    let (mut total, mut rest) = (None, text);
    for _ in 0..3 {
        let (mut number, mut length) = (0, 0);
        while length < 7
            && let Some(digit @ b'0'..=b'9') = rest.as_bytes().get(length)
        {
            (number, length) = (number * 10 + u64::from(digit - b'0'), length + 1);
        }
        let unit = match rest.as_bytes().get(length).filter(|_| length > 0) {
            Some(b's') => 1,
            Some(b'm') => 60,
            Some(b'h') => 3600,
            Some(b'd') => 86_400,
            Some(b'y') => 365 * 86_400,
            _ => break,
        };
        (total, rest) = (Some(total.unwrap_or(0) + number * unit), &rest[length + 1..]);
    }
    total.map(|total| (Some(total), rest))
}

/// `49m` or `49m (x156 over 5h55m)`.
#[derive(Clone, Copy, Default)]
pub struct Age {
    pub seconds: Option<u64>,
    pub count: Option<u64>,
    pub first_seconds: Option<u64>,
}

impl Age {
    #[inline(always)]
    pub fn read(text: &str) -> Option<(Self, &str)> {
        let (seconds, rest) = duration(text)?;
        let series = |rest| {
            let (count, rest) = span(rest, |byte| byte.is_ascii_digit());
            let (first_seconds, rest) = duration(rest.strip_prefix(" over ")?)?;
            Some((Self { seconds, count: Some(count.parse().ok()?), first_seconds }, rest.strip_prefix(')')?))
        };
        rest.strip_prefix(" (x").and_then(series).or(Some((Self { seconds, ..Self::default() }, rest)))
    }
}

/// `5` or `5 (3m ago)`: the count, the age of the last restart, and what follows.
pub fn restarts(text: &str) -> Option<(u64, Option<u64>, &str)> {
    let rest = digits(text)?;
    let count = text[..text.len() - rest.len()].parse().ok()?;
    let last =
        rest.strip_prefix(" (").and_then(duration).and_then(|(age, rest)| Some((age, rest.strip_prefix(" ago)")?)));
    let (age, rest) = last.unwrap_or((None, rest));
    Some((count, age, rest))
}
