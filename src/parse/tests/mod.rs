//! Every case goes through [`convert`], which also checks that the result does not depend on where reads are cut.

mod dumps;
mod logs;
mod properties;

use bumpalo::Bump;
use jiff::tz::TimeZone;
use serde_json::Value as Json;

use super::frame::{Framer, Frames, Lines, Patience};
use super::*;

pub fn dialect() -> Dialect {
    let clock = Clock { zone: Some(TimeZone::UTC), now: "2026-11-04T00:00:00Z".parse().unwrap(), taken: None };
    Dialect { clock, ..Dialect::default() }
}

/// Hands each record of the input, read in these pieces, to `visit`. The framer is saved and restored between reads.
pub fn each_record<'i>(
    pieces: impl Iterator<Item = &'i [u8]>,
    dialect: &Dialect,
    mut visit: impl for<'a> FnMut(&mut Record<'a>),
) {
    let mut state = (Lines::default(), Framer::default());
    for piece in pieces.map(Some).chain([None]) {
        let (raw, mut frames, arena) = (piece.unwrap_or(&[]), Frames::default(), Bump::new());
        let (lines, framer, out) = (&mut state.0, &mut state.1, &mut frames.output(raw));
        lines.feed(raw, framer, dialect, out);
        if piece.is_none() {
            lines.finish(framer, dialect, out);
            framer.flush(Patience::Long, dialect, out);
            assert_eq!((framer.held(), framer.patience()), (0, None));
        }
        state = postcard::from_bytes(&postcard::to_stdvec(&state).unwrap()).unwrap();
        let (texts, mut parser, mut record) =
            (frames.texts(raw), Parser::new(dialect), Record::new(&arena, &dialect.clock));
        for frame in frames.all() {
            if parser.parse(frame, &texts, &mut record) {
                visit(&mut record);
            }
        }
    }
}

fn ndjson<'i>(pieces: impl Iterator<Item = &'i [u8]>, dialect: &Dialect) -> String {
    let mut out = Vec::new();
    each_record(pieces, dialect, |record| record.write_line(&mut out));
    String::from_utf8(out).unwrap()
}

#[track_caller]
fn convert(input: impl AsRef<[u8]>, dialect: &Dialect) -> Vec<Json> {
    let input = input.as_ref();
    let whole = ndjson([input].into_iter(), dialect);
    for size in [1, 7, 61].map(|size| size * (1 + input.len() / 2000)) {
        assert!(
            ndjson(input.chunks(size), dialect) == whole,
            "differs in reads of {size} bytes: {}",
            input.escape_ascii()
        );
    }
    whole.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

#[track_caller]
fn check(input: impl AsRef<[u8]>, want: Json) {
    check_with(&dialect(), input, want);
}

#[track_caller]
fn check_with(dialect: &Dialect, input: impl AsRef<[u8]>, want: Json) {
    assert_eq!(Json::Array(convert(input, dialect)), want);
}

/// Compares only the fields named in `keys`, with null for one that is absent.
#[track_caller]
fn check_fields(input: &str, keys: &[&str], want: Json) {
    let picked = convert(input, &dialect())
        .into_iter()
        .map(|record| keys.iter().map(|key| record[key].clone()).collect::<Json>());
    assert_eq!(picked.collect::<Json>(), want);
}
