//! Reads a condition by recursive descent, and points at the place of a mistake.

use std::str::FromStr;

use regex::Regex;
use unicode_width::UnicodeWidthStr;

use super::{Condition, Literal, Number, Operator};
use crate::record::{Calendar, Clock, FieldPath, Level, Role};

const DEEPEST: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("{problem}\n  {text}\n  {:column$}^", "")]
pub struct SyntaxError {
    problem: String,
    text: String,
    column: usize,
}

type Parsed<T> = Result<T, SyntaxError>;

impl FromStr for Condition {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser { text, rest: text.trim_start(), depth: 0 };
        let condition = parser.any()?;
        if parser.rest.is_empty() { Ok(condition) } else { Err(parser.error("expected `and`, `or` or the end")) }
    }
}

#[derive(Clone, Copy)]
struct Parser<'t> {
    text: &'t str,
    /// Never starts with white space.
    rest: &'t str,
    depth: usize,
}

impl<'t> Parser<'t> {
    fn error(&self, problem: impl Into<String>) -> SyntaxError {
        let on_one_line = |text: &str| text.replace(char::is_control, " ");
        // The formatter cannot pad any further.
        let column = on_one_line(&self.text[..self.text.len() - self.rest.len()]).width().min(u16::MAX.into());
        SyntaxError { problem: problem.into(), text: on_one_line(self.text), column }
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start();
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        self.rest.starts_with(symbol).then(|| self.advance(symbol.len())).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.error(format!("expected `{symbol}`"))) }
    }

    fn next_word(&self) -> &'t str {
        let ends = |c: char| c.is_whitespace() || "()[],=!<>~\"'`&|".contains(c);
        &self.rest[..self.rest.find(ends).unwrap_or(self.rest.len())]
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.next_word().eq_ignore_ascii_case(keyword).then(|| self.advance(keyword.len())).is_some()
    }

    fn any(&mut self) -> Parsed<Condition> {
        self.series("or", Self::all, Condition::Any)
    }

    fn all(&mut self) -> Parsed<Condition> {
        self.series("and", Self::term, Condition::All)
    }

    fn series(
        &mut self,
        keyword: &str,
        part: fn(&mut Self) -> Parsed<Condition>,
        join: fn(Vec<Condition>) -> Condition,
    ) -> Parsed<Condition> {
        let mut parts = vec![part(self)?];
        while self.keyword(keyword) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn term(&mut self) -> Parsed<Condition> {
        if self.depth == DEEPEST {
            return Err(self.error(format!("nested more than {DEEPEST} deep")));
        }
        self.depth += 1;
        let mut ahead = *self;
        let term = if self.keyword("not") {
            Condition::Not(Box::new(self.term()?))
        } else if self.symbol("(") {
            let inner = self.any()?;
            self.expect(")")?;
            inner
        } else if ahead.keyword("exists") && ahead.symbol("(") {
            *self = ahead;
            let field = self.field()?;
            self.expect(")")?;
            Condition::Exists(field)
        } else {
            self.comparison()?
        };
        self.depth -= 1;
        Ok(term)
    }

    fn comparison(&mut self) -> Parsed<Condition> {
        use Operator::{AtLeast, AtMost, Equal, Greater, Less, NotEqual};
        let field = self.field()?;
        if let Some((_, found)) = [("=~", true), ("!~", false)].into_iter().find(|(symbol, _)| self.symbol(symbol)) {
            let start = *self;
            let pattern = Regex::new(&self.value()?).map_err(|error| {
                let report = error.to_string();
                start.error(format!("bad regex: {}", report.lines().last().unwrap_or("").trim_start_matches("error: ")))
            })?;
            return Ok(Condition::Search { field, pattern, found });
        }
        let operators = [("==", Equal), ("!=", NotEqual), ("<=", AtMost), (">=", AtLeast), ("<", Less), (">", Greater)];
        if let Some((_, operator)) = operators.into_iter().find(|(symbol, _)| self.symbol(symbol)) {
            return self.compare(&field, operator);
        }
        let mut ahead = *self;
        if self.keyword("in") {
            self.list(&field, Equal).map(Condition::Any)
        } else if ahead.keyword("not") && ahead.keyword("in") {
            *self = ahead;
            self.list(&field, NotEqual).map(Condition::All)
        } else {
            Err(self.error("expected one of == != < <= > >= =~ !~ in"))
        }
    }

    fn list(&mut self, field: &FieldPath, operator: Operator) -> Parsed<Vec<Condition>> {
        self.expect("[")?;
        let mut items = Vec::new();
        while !self.symbol("]") {
            items.push(self.compare(field, operator)?);
            if !self.symbol(",") && !self.rest.starts_with(']') {
                return Err(self.error("expected `,` or `]`"));
            }
        }
        Ok(items)
    }

    fn compare(&mut self, field: &FieldPath, operator: Operator) -> Parsed<Condition> {
        let start = *self;
        let text = self.value()?;
        let quoted = start.next_word().is_empty();
        let orders = !matches!(operator, Operator::Equal | Operator::NotEqual);
        let literal = match (field.role(), Number::parse(&text).filter(|_| !quoted)) {
            (Some(Role::Level), _) => match Level::from_field(&text) {
                Some(level) => Literal::Level(level),
                None if quoted && !orders => Literal::Text(text),
                None => return Err(start.error("expected a level: trace, debug, info, warn, error or fatal")),
            },
            (Some(Role::Timestamp), _) => {
                let times = [format!("{text}T00:00:00"), text];
                let time = times.into_iter().find(|time| Calendar::new(&Clock::default()).read_field(time).is_some());
                Literal::Time(time.ok_or_else(|| start.error("expected a time such as 2026-11-03T08:00:00Z"))?)
            }
            (_, Some(number)) => Literal::Number(number),
            _ if !quoted && text == "null" => return Err(start.error("a null is a missing field: use exists(...)")),
            _ if orders && Calendar::new(&Clock::default()).read(&text).is_some() => Literal::Time(text),
            _ => Literal::Text(text),
        };
        Ok(Condition::Compare(field.clone(), operator, literal))
    }

    fn field(&mut self) -> Parsed<FieldPath> {
        self.word_or_quoted(&['`'], "expected a field's name").map(|name| FieldPath::new(&name))
    }

    fn value(&mut self) -> Parsed<String> {
        self.word_or_quoted(&['"', '\''], "expected a value")
    }

    fn word_or_quoted(&mut self, quotes: &[char], otherwise: &str) -> Parsed<String> {
        let Some(quote) = self.rest.chars().next().filter(|first| quotes.contains(first)) else {
            let word = Some(self.next_word()).filter(|word| !word.is_empty()).ok_or_else(|| self.error(otherwise))?;
            self.advance(word.len());
            return Ok(word.to_owned());
        };
        let (mut text, mut characters) = (String::new(), self.rest[1..].chars());
        loop {
            match characters.next().ok_or_else(|| self.error("this quote is never closed"))? {
                closing if closing == quote => break,
                // Other escapes are kept whole, so that a regex needs no doubled backslashes.
                '\\' if quote == '"' => match characters.next() {
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some(escaped @ ('"' | '\\')) => text.push(escaped),
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                character => text.push(character),
            }
        }
        self.rest = characters.as_str().trim_start();
        Ok(text)
    }
}
