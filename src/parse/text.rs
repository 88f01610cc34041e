//! The general reader: finds the time and the level in a line of any other layout.
//!
//! Only what has become a field is taken out of the message, and only from its front, so no word is lost.

use super::scan;
use crate::record::bytes::{Class, any_byte, any_pair};
use crate::record::time::Written;
use crate::record::{Level, Record, Time, Value};

const WORDS_SEARCHED: usize = 10;

/// A line that opens with a time.
#[derive(Clone, Copy)]
pub struct Dated<'a> {
    pub time: Time,
    /// The time as it stands, with any brackets.
    pub opening: &'a str,
    /// What follows it and its separator.
    pub rest: &'a str,
}

impl<'a> Dated<'a> {
    #[inline(always)]
    pub fn read(line: &'a str, record: &Record<'_>) -> Option<Self> {
        let (written, rest) = leading_time(line)?;
        let time = record.calendar.resolve(written)?;
        Some(Self { time, opening: &line[..line.len() - rest.len()], rest: without_separator(rest) })
    }
}

/// Always true: any line is text.
#[inline]
pub fn parse<'a>(line: &'a str, dated: Option<Dated<'a>>, record: &mut Record<'a>) -> bool {
    if let Some(dated) = dated {
        record.push_time("timestamp", dated.time);
    }
    let mut message = dated.map_or(line, |dated| dated.rest);
    let found = find_level(message, dated.is_some());
    // A lone `ERROR` or `error:` begins a sentence, unless a time stands beside it.
    let after_level = found.filter(|found| found.start == 0).map(|found| without_separator(&message[found.end..]));
    if dated.is_some() {
        message = after_level.unwrap_or(message);
    } else if let Some(Dated { time, rest, .. }) = after_level.and_then(|text| Dated::read(text, record)) {
        record.push_time("timestamp", time);
        message = rest;
    } else if let Some(time) = inner_time(line, record) {
        record.push_time("timestamp", time);
    }
    if let Some(found) = found {
        record.push_level(found.level);
    }
    // In `[TIME LEVEL module] message`, the bracket that opened the line has yet to be closed.
    if dated.is_some_and(|dated| line.starts_with('[') && !dated.opening.ends_with(']'))
        && let (module, rest) = scan::word(message)
        && let Some(module) = module.strip_suffix(']')
    {
        record.push_text("logger", module);
        message = rest;
    } else if dated.is_some() {
        message = server_heading(message, found.filter(|found| found.start > 0), record).unwrap_or(message);
    }
    record.push("message", Value::Text(message));
    true
}

/// The time that opens `line`, bare or in brackets, and what follows it.
#[inline(always)]
pub fn leading_time(line: &str) -> Option<(Written, &str)> {
    let inner = line.strip_prefix('[');
    let (written, length) = Written::read(inner.unwrap_or(line).as_bytes())?;
    let rest = &inner.unwrap_or(line)[length..];
    Some((written, if inner.is_some() { rest.strip_prefix(']').unwrap_or(rest) } else { rest }))
}

fn inner_time(line: &str, record: &Record<'_>) -> Option<Time> {
    static WORD: Class = Class::all().without(b" [");
    // After a preposition it is a time that the message speaks of.
    let is_own =
        |at: usize| ![" at", " on", " to", " until", " since", " from"].iter().any(|word| line[..at].ends_with(word));
    let mut rest = line.as_bytes();
    for _ in 0..5 {
        rest = rest.get(WORD.run(rest) + 1..)?;
        // What stands before it may well give a year, so none is assumed.
        if let Some((time, _)) = Written::read(rest)
            && time.has_year()
            && is_own(line.len() - rest.len() - 1)
        {
            return record.calendar.resolve(time);
        }
    }
    None
}

#[inline(always)]
fn without_separator(text: &str) -> &str {
    match text.trim_ascii_start().as_bytes() {
        [b'-' | b':' | b',', b' ' | b'\t', ..] | [b'|', ..] => text.trim_ascii_start()[1..].trim_ascii_start(),
        _ => text.trim_ascii_start(),
    }
}

/// Takes the process and client from the headings of nginx, Apache and postgres, and returns the message.
#[inline]
fn server_heading<'a>(message: &'a str, inner_level: Option<Found>, record: &mut Record<'a>) -> Option<&'a str> {
    let (pid, rest) = match message.as_bytes() {
        [b'0'..=b'9', ..] => {
            let (pid, rest) = scan::integer(message)?;
            (pid, scan::integer(rest.strip_prefix('#')?)?.1.strip_prefix(": ")?)
        }
        [b'[', b'p', b'i', b'd', b' ', ..] => {
            let (pid, rest) = scan::integer(&message[5..])?;
            (pid, rest.split_once("] ")?.1)
        }
        [b'[', b'0'..=b'9', ..] => {
            let (pid, rest) = scan::integer(&message[1..])?;
            let (found, rest) = (inner_level?, rest.strip_prefix("] ")?);
            let text = message[found.end..].strip_prefix("  ")?;
            (pid, if found.start == message.len() - rest.len() { text } else { rest })
        }
        _ => return None,
    };
    record.push("pid", pid);
    let Some((client, rest)) = rest.strip_prefix("[client ").and_then(|rest| rest.split_once("] ")) else {
        return Some(rest);
    };
    record.push("client", Value::Text(client));
    Some(rest)
}

/// A level, and the place of the word that shows it with its brackets or colon.
#[derive(Clone, Copy)]
pub struct Found {
    pub level: Level,
    start: usize,
    end: usize,
}

#[inline]
pub fn level_word(word: &[u8]) -> Option<Level> {
    Level::from_word(word).or((word == b"LOG").then_some(Level::Info))
}

/// Looks through the first words. One in capitals or brackets counts anywhere; one in small letters could be prose,
/// so it counts only as the first.
#[inline(always)]
pub fn find_level(text: &str, after_time: bool) -> Option<Found> {
    let bytes = &text.as_bytes()[..text.len().min(400)];
    // One range holds the capitals and all the marks that set a level off from prose.
    let may_hold_level = after_time || any_byte(bytes, |byte| byte.wrapping_sub(b':') <= b'[' - b':');
    may_hold_level.then(|| search_words(bytes, after_time))?
}

fn search_words(bytes: &[u8], after_time: bool) -> Option<Found> {
    let mut rest = bytes;
    let found = |text: &[u8], (level, length)| {
        let start = bytes.len() - text.len();
        Some(Found { level, start, end: start + length })
    };
    let (text, word) = next_word(&mut rest)?;
    if let Some(shown) = level_at(text, word, Spot { first: true, after_time, after_numbers: after_time }) {
        return found(text, shown);
    }
    let mut after_numbers = text[0].is_ascii_digit();
    if !after_numbers && !any_pair(rest, may_mark_level) {
        return None;
    }
    for _ in 1..WORDS_SEARCHED {
        let (text, word) = next_word(&mut rest)?;
        if may_show_level(word)
            && let Some(shown) = level_at(text, word, Spot { first: false, after_time, after_numbers })
        {
            return found(text, shown);
        }
        after_numbers &= text[0].is_ascii_digit();
    }
    None
}

/// Steps over a word, and returns the text from its start on and the word itself.
#[inline(always)]
fn next_word<'t>(rest: &mut &'t [u8]) -> Option<(&'t [u8], &'t [u8])> {
    static WORD: Class = Class::all().without(b" \t|]\n");
    while !WORD.has(*rest.first()?) {
        *rest = &rest[1..];
    }
    let (text, length) = (*rest, 1 + WORD.run(&rest[1..]));
    *rest = text.get(length + 1..).unwrap_or_default();
    Some((text, &text[..length]))
}

/// Past the first word, a level is in capitals or brackets, or follows `level=`, `lvl=` or `severity=`.
#[inline(always)]
fn may_show_level(word: &[u8]) -> bool {
    matches!(
        word,
        [b'[' | b'<' | b'(', ..]
            | [b'A'..=b'Z']
            | [b'A'..=b'Z', b'A'..=b'Z', _, ..]
            | [b'l' | b's', _, b'v' | b'l', ..]
            | [.., b'A'..=b'Z', b':']
    )
}

/// Every such word has one of these pairs, and vector instructions can look for those.
#[inline(always)]
fn may_mark_level(byte: u8, next: u8) -> bool {
    let (opens, is_capital) = ((byte == b'[') | (byte == b'<'), |byte: u8| byte.wrapping_sub(b'A') < 26);
    opens
        | ((is_capital(byte) | (byte == b'(')) & is_capital(next))
        | (((byte == b'l') | (byte == b'y')) & (next == b'='))
}

#[derive(Clone, Copy)]
struct Spot {
    first: bool,
    after_time: bool,
    after_numbers: bool,
}

/// The level that `word`, at the start of `text`, shows, and how much of the text does no more than show it.
#[inline(always)]
fn level_at(text: &[u8], word: &[u8], spot: Spot) -> Option<(Level, usize)> {
    static LETTER: Class = Class::alphanumeric_and(b"").without(b"0123456789");
    if let [open @ (b'[' | b'<' | b'('), inner @ ..] = text {
        let close = inner.iter().take(32).position(|byte| matches!(byte, b']' | b'>' | b')'))?;
        // Apache names the module too: `[core:error]`.
        let name = inner[..close].rsplit(|&byte| byte == b':').next()?.trim_ascii();
        let level = match name {
            [letter] if *open == b'[' => Level::from_letter(*letter),
            _ => Level::from_word(name).filter(|_| *open != b'(' || name[0].is_ascii_uppercase()),
        };
        return Some((level?, close + 2));
    }
    let length = LETTER.run(word);
    let (name, after) = word.split_at(length);
    match (name, after) {
        ([letter], []) if spot.after_numbers && (!spot.first || text[1..].starts_with(b"  ")) => {
            Some((Level::from_letter(*letter)?, 1))
        }
        ([letter], [b'/', _, ..])
            if spot.first && (spot.after_time || word.contains(&b'(') || word.ends_with(b":")) =>
        {
            Some((Level::from_letter(*letter)?, 2))
        }
        (b"level" | b"lvl" | b"severity", [b'=', value @ ..]) => Some((Level::from_word(value)?, word.len())),
        // Monolog's `channel.LEVEL:`.
        (_, [b'.', level @ .., b':']) if level.iter().all(u8::is_ascii_uppercase) => {
            Some((Level::from_word(level)?, 0))
        }
        ([_, _, _, ..], [] | [b':' | b',' | b'[', ..]) => {
            let has_colon = after.first() == Some(&b':');
            let padded = text[length..].starts_with(b"  ") || text[length..].starts_with(b"\t");
            let is_label = spot.first && (has_colon || (spot.after_time && padded));
            let level = match name {
                b"LOG" => level_word(name).filter(|_| has_colon)?,
                b"fail" if is_label => Level::Error,
                b"NOTE" | b"FINE" | b"note" | b"Note" if !spot.after_time => return None,
                _ if is_label || name.iter().all(u8::is_ascii_uppercase) => Level::from_word(name)?,
                // `Error opening file`: the level is clear, but the word is a part of the sentence.
                _ if spot.first && matches!(name, b"Error" | b"Warning" | b"Fatal") => {
                    return Some((Level::from_word(name)?, 0));
                }
                _ if spot.first && spot.after_time => return Some((Level::from_word(name)?, 0)),
                _ => return None,
            };
            Some((level, length + usize::from(has_colon)))
        }
        _ => None,
    }
}
