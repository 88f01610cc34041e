//! Conditions: what `where` says, and whether a record meets it.

mod syntax;

use std::cmp::Ordering;

use regex::Regex;

use crate::record::{FieldPath, Level, Record, Role, Value};

#[derive(Clone, Debug)]
pub enum Condition {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Exists(FieldPath),
    Compare(FieldPath, Operator, Literal),
    /// The pattern is found, or for `!~` is not.
    Search {
        field: FieldPath,
        pattern: Regex,
        found: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Debug)]
pub enum Literal {
    Text(String),
    Number(Number),
    Level(Level),
    /// Kept as text, since the record's source knows the zone.
    Time(String),
}

/// Integers stay exact, so that long ids which differ in their last digit are not equal.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Condition {
    pub fn matches(&self, record: &Record<'_>) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.matches(record)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(record)),
            Self::Not(inner) => !inner.matches(record),
            Self::Exists(field) => look_up(field, record).is_some(),
            Self::Compare(field, operator, literal) => match literal.compared_with(field, record) {
                Some(ordering) => operator.accepts(ordering),
                None => *operator == Operator::NotEqual && look_up(field, record).is_some(),
            },
            Self::Search { field, pattern, found } => {
                look_up(field, record).is_some_and(|value| pattern.is_match(value.text(record.arena)) == *found)
            }
        }
    }

    /// Whether a field named `key` could change the outcome.
    pub fn reads(&self, key: &str) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.reads(key)),
            Self::Not(inner) => inner.reads(key),
            Self::Exists(field) | Self::Compare(field, ..) | Self::Search { field, .. } => field.reads(key),
        }
    }
}

/// Like [`Record::get`], but a level comes under its canonical name.
pub fn look_up<'a>(field: &FieldPath, record: &Record<'a>) -> Option<Value<'a>> {
    let level = (field.role() == Some(Role::Level)).then(|| record.level()).flatten();
    level.map(|level| Value::Escaped(level.name())).or_else(|| record.get(field))
}

impl Operator {
    fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }
}

impl Literal {
    /// How the field's value stands to this one; `None` if it is missing or of another kind.
    fn compared_with(&self, field: &FieldPath, record: &Record<'_>) -> Option<Ordering> {
        match self {
            Self::Text(text) => Some(record.get(field)?.text(record.arena).cmp(text)),
            Self::Number(number) => Number::parse(record.get(field)?.raw())?.compare(*number),
            Self::Level(level) => Some(record.level()?.cmp(level)),
            Self::Time(text) => {
                let time = match field.role() {
                    Some(Role::Timestamp) => record.time(),
                    _ => record.calendar.read_field(record.get(field)?.raw()),
                };
                Some(time?.instant().cmp(&record.calendar.read_field(text)?.instant()))
            }
        }
    }
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let is_numeral = text.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit());
        text.parse().map(Self::Integer).ok().or_else(|| text.parse().map(Self::Float).ok().filter(|_| is_numeral))
    }

    fn compare(self, other: Self) -> Option<Ordering> {
        let float = |number| match number {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        };
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(&right)),
            _ => float(self).partial_cmp(&float(other)),
        }
    }
}

#[cfg(test)]
mod tests;
