//! `W1103 08:00:00.000000    1234 kubelet.go:88] message`.

use super::scan;
use crate::record::bytes::Class;
use crate::record::time::Written;
use crate::record::{Level, Record, Value};

#[inline(always)]
pub fn parse<'a>(line: &'a str, record: &mut Record<'a>) -> bool {
    matches!(line.as_bytes(), [b'A'..=b'Z', b'0' | b'1', ..]) && fields(line, record).is_some()
}

#[inline]
fn fields<'a>(line: &'a str, record: &mut Record<'a>) -> Option<()> {
    static BLANK: Class = Class::of(b" \t");
    let level = Level::from_letter(*line.as_bytes().first()?)?;
    let (written, length) = Written::read_klog(&line.as_bytes()[1..])?;
    let (pid, rest) = scan::integer(BLANK.split(&line[1 + length..]).1)?;
    let (caller, message) = scan::word(rest.strip_prefix(' ')?);
    let caller = caller.strip_suffix(']')?;
    record.push_time("timestamp", record.calendar.resolve(written)?);
    record.push_level(level);
    record.push("pid", pid);
    record.push("caller", Value::Text(caller));
    record.push("message", Value::Text(message));
    Some(())
}
