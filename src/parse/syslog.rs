//! RFC 5424, RFC 3164, and the files that syslog daemons write, which lack the priority.

use super::scan::{self, word};
use super::text::{self, Dated};
use crate::record::bytes::Class;
use crate::record::{Field, Level, Record, Value, escape, object};

#[inline(always)]
pub fn parse<'a>(line: &'a str, dated: Option<Dated<'a>>, record: &mut Record<'a>) -> bool {
    match dated {
        Some(dated) => without_priority(dated, record),
        None => with_priority(line, record),
    }
}

/// After a time in syslog's own layouts, two words and a colon are host and program. After any other, only with a pid.
#[inline(always)]
fn without_priority<'a>(Dated { time, opening, rest }: Dated<'a>, record: &mut Record<'a>) -> bool {
    let is_traditional = matches!(opening.as_bytes(), [b'A'..=b'Z', ..]) && opening.len() <= 22;
    let is_rsyslog =
        || matches!(opening.as_bytes(), [_, _, _, _, _, _, _, _, _, _, b'T', .., b'+' | b'-', _, _, b':', _, _]);
    if !is_traditional && !matches!(rest.as_bytes(), [b'a'..=b'z' | b'0'..=b'9', ..]) {
        return false;
    }
    let Some(heading) = Heading::read(rest).filter(|heading| is_traditional || heading.pid.is_some() || is_rsyslog())
    else {
        return false;
    };
    record.push_time("timestamp", time);
    if let Some(found) = text::find_level(heading.message, false) {
        record.push_level(found.level);
    }
    let message = heading.push(record);
    record.push("message", Value::Text(message));
    true
}

#[inline]
fn with_priority<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    let plausible = line.starts_with('<');
    let parsed = plausible && prioritised(line, record).is_some();
    if plausible && !parsed {
        record.clear();
    }
    parsed
}

fn prioritised<'a>(line: &'a str, record: &mut Record<'a>) -> Option<()> {
    let (priority, rest) = scan::integer(&line[1..])?;
    let (priority, rest) = (priority.integer().filter(|&priority| priority < 192)?, rest.strip_prefix('>')?);
    let level = Level::from_number(priority % 8)?;
    if let Some(rest) = rest.strip_prefix("1 ") {
        return rfc5424(level, rest, record);
    }
    let time = record.calendar.read(rest);
    time.inspect(|&(time, _)| record.push_time("timestamp", time));
    record.push_level(level);
    let rest = rest[time.map_or(0, |(_, length)| length)..].trim_ascii_start();
    let message = Heading::read(rest).filter(|_| time.is_some()).map_or(rest, |heading| heading.push(record));
    record.push("message", Value::Text(message));
    Some(())
}

fn rfc5424<'a>(level: Level, mut rest: &'a str, record: &mut Record<'a>) -> Option<()> {
    let [time, host, app, process, kind] = [(); 5].map(|()| {
        let part;
        (part, rest) = word(rest);
        if part == "-" { "" } else { part }
    });
    if !time.is_empty() {
        record.push_time("timestamp", record.calendar.read_field(time)?);
    }
    record.push_level(level);
    record.push_text("host", host);
    record.push_text("app", app);
    match scan::integer(process) {
        Some((pid, "")) => record.push("pid", pid),
        _ => record.push_text("procid", process),
    }
    record.push_text("msgid", kind);
    let message = match structured_data(rest, record) {
        Some((data, message)) => {
            record.push("structured_data", data);
            message
        }
        None => rest.strip_prefix('-').unwrap_or(rest),
    };
    let message = message.strip_prefix(' ').unwrap_or(message);
    record.push("message", Value::Text(message.trim_start_matches('\u{feff}')));
    Some(())
}

/// `[id key="value"][id]` as an object of objects.
fn structured_data<'a>(mut rest: &'a str, record: &Record<'a>) -> Option<(Value<'a>, &'a str)> {
    let arena = record.arena;
    let name = |text| scan::span(text, |byte| byte.is_ascii_graphic() && !b"=]\"".contains(&byte));
    let unique = |fields: &[Field<'a>], key| fields.len() < 256 && fields.iter().all(|field| field.key != key);
    let mut elements = bumpalo::vec![in arena];
    while let Some(element) = rest.strip_prefix('[') {
        let id;
        (id, rest) = name(element);
        let mut parameters = bumpalo::vec![in arena];
        while let Some(parameter) = rest.strip_prefix(' ') {
            let (key, after) = name(parameter);
            let (mut value, key) = (bumpalo::collections::String::new_in(arena), escape(key, arena));
            let mut characters = after.strip_prefix("=\"")?.chars();
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' if characters.as_str().starts_with(['"', '\\', ']']) => value.extend(characters.next()),
                    character => value.push(character),
                }
            }
            rest = characters.as_str();
            unique(&parameters, key)
                .then(|| parameters.push(Field { key, value: Value::Text(value.into_bump_str()) }))?;
        }
        rest = rest.strip_prefix(']')?;
        let key = escape(id, arena);
        unique(&elements, key).then(|| elements.push(Field { key, value: object(parameters, arena) }))?;
    }
    (!elements.is_empty()).then(|| (object(elements, arena), rest))
}

/// `host app[pid]: `, as it follows the time.
struct Heading<'a> {
    host: &'a str,
    app: &'a str,
    pid: Option<Value<'a>>,
    message: &'a str,
}

impl<'a> Heading<'a> {
    #[inline(always)]
    fn read(text: &'a str) -> Option<Self> {
        static HOST: Class = Class::alphanumeric_and(b"-._:/");
        static APP: Class = Class::graphic().without(b"[:\"=");
        let (host, rest) = HOST.split(text);
        let rest = rest.strip_prefix(' ').filter(|_| !host.is_empty() && !host.ends_with(':'))?.trim_ascii_start();
        let (app, rest) = APP.split(rest);
        let (pid, rest) = match rest.strip_prefix('[').and_then(scan::integer) {
            Some((pid, rest)) => (Some(pid), rest.strip_prefix(']')?),
            None => (None, rest),
        };
        let message = match rest.strip_prefix(':') {
            Some("") => "",
            Some(rest) => rest.strip_prefix(' ')?,
            None => rest.strip_prefix(' ').filter(|_| pid.is_some())?,
        };
        let is_level = |word: &str| text::level_word(word.as_bytes()).is_some();
        (!app.is_empty() && !is_level(host) && (pid.is_some() || !is_level(app))).then_some(Self {
            host,
            app,
            pid,
            message,
        })
    }

    /// Pushes the heading's fields and returns the message.
    #[inline(always)]
    fn push(self, record: &mut Record<'a>) -> &'a str {
        record.push("host", Value::Escaped(self.host));
        record.push("app", Value::Text(self.app));
        if let Some(pid) = self.pid {
            record.push("pid", pid);
        }
        self.message
    }
}
