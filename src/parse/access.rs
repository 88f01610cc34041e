//! The common and combined log formats of web servers.

use super::scan::{self, word};
use crate::record::json::next_special_or_space;
use crate::record::{Record, Value};

/// A quick look that tells the framer that no further line can belong to this one.
#[inline(always)]
pub fn looks_complete(line: &[u8]) -> bool {
    let after_client = &line[next_special_or_space(line, 0).unwrap_or(0)..];
    after_client.starts_with(b" - ")
        && matches!(line.last(), Some(b'"' | b'0'..=b'9' | b'-'))
        && (after_client.starts_with(b" - - [") || after_client.windows(3).take(90).any(|at| at == b"] \""))
}

#[inline]
pub fn parse<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    fields(line, record).is_some()
}

/// Pushes nothing until the line is known to fit.
#[inline]
fn fields<'a>(line: &'a str, record: &mut Record<'a>) -> Option<()> {
    let bracket = memchr::memchr(b'[', line.as_bytes())?;
    // `[03/Nov/2026`: a cheap way to turn away the other formats.
    let dated = &line[bracket + 1..];
    if !matches!(dated.as_bytes(), [_, _, b'/', _, _, _, b'/', ..]) {
        return None;
    }
    let (time, length) = record.calendar.read(dated)?;
    let (request, rest) = scan::quoted(dated[length..].strip_prefix("] ")?, record.arena)?;
    let (status, rest) = scan::integer(rest.strip_prefix(' ')?)?;
    let rest = rest.strip_prefix(' ')?;
    let (bytes, rest) = scan::integer(rest).or_else(|| Some((Value::Text("-"), rest.strip_prefix('-')?)))?;

    let anonymous = line[..bracket].strip_suffix(" - - ");
    let mut names = anonymous.unwrap_or(&line[..bracket]).split_ascii_whitespace().rev();
    let [user, ident] = if anonymous.is_some() { ["-"; 2] } else { [names.next()?, names.next()?] };
    let client = names.next()?;
    let vhost = names.next();
    if names.next().is_some() || !(rest.is_empty() || rest.starts_with(' ')) {
        return None;
    }
    record.push_time("timestamp", time);
    let arena = record.arena;
    push(record, "vhost", Value::Text(vhost.unwrap_or("")));
    push(record, "client", Value::Text(client));
    push(record, "ident", Value::Text(ident));
    push(record, "user", Value::Text(user));
    let part = |text| if let Value::Escaped(_) = request { Value::Escaped(text) } else { Value::Text(text) };
    let (method, target) = word(request.raw());
    let split = memchr::memrchr(b' ', target.as_bytes()).filter(|&at| target[at..].starts_with(" HTTP/"));
    match split.filter(|_| method.bytes().all(|byte| byte.is_ascii_uppercase())) {
        Some(at) => {
            push(record, "method", part(method));
            push(record, "path", part(&target[..at]));
            push(record, "protocol", part(&target[at + 1..]));
        }
        None => push(record, "request", request),
    }
    push(record, "status", status);
    push(record, "bytes", bytes);
    let next_quoted = |rest: &'a str| scan::quoted(rest.strip_prefix(' ')?, arena);
    let combined = next_quoted(rest).and_then(|(referer, rest)| Some((referer, next_quoted(rest)?)));
    let (referer, (user_agent, rest)) = combined.unwrap_or((Value::Text(""), (Value::Text(""), rest)));
    let extra = Value::Text(Some(rest.trim_ascii()).filter(|&extra| extra != "\"-\"").unwrap_or(""));
    push(record, "referer", referer);
    push(record, "user_agent", user_agent);
    push(record, "extra", extra);
    Some(())
}

#[inline(always)]
fn push<'a>(record: &mut Record<'a>, key: &'a str, value: Value<'a>) {
    if !matches!(value.raw().as_bytes(), [] | [b'-']) {
        record.push(key, value);
    }
}
