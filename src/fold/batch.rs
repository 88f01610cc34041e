//! One block's records, folded by a worker.

use std::io::Write;
use std::ops::Range;

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::tally::{Tally, Timeline};
use super::{Folding, Key, Mode, pattern};
use crate::record::{Record, Role, Time, Value, cut, write_fields, write_key, write_string};

pub const MOST_EXAMPLES: usize = 3;
const LONGEST_EXAMPLE: usize = 1000;

/// What folding a record takes besides the record.
pub struct Context<'c, 'a> {
    pub folding: &'c Folding,
    /// Turns a copy of a record into what the sink may see. All that a group keeps is taken from such a copy.
    pub present: &'c dyn Fn(&mut Record<'a>),
    pub spare: &'c mut Record<'a>,
    /// Who reported the record, on an aggregator.
    pub agent: Option<u64>,
}

impl<'a> Context<'_, 'a> {
    fn presented(&mut self, record: &Record<'a>) -> &mut Record<'a> {
        (self.present)(self.spare.copy_from(record));
        self.spare
    }
}

#[derive(Debug, Default)]
pub struct Batch {
    pub(super) entries: Vec<Entry>,
    /// What the entries' ranges point into.
    pub(super) text: Vec<u8>,
    index: HashMap<(u128, Option<u64>), usize>,
    scratch: Vec<u8>,
    pattern: String,
}

#[derive(Debug)]
pub(super) struct Entry {
    /// The key, varied by the window where windows go by event time.
    pub slot: u128,
    pub key: Key,
    /// The identity of a Kubernetes event, whose count includes what was seen before. It has an entry to itself.
    pub event: Option<u64>,
    pub agent: Option<u64>,
    pub first: Tally,
    pub repeats: Tally,
    pub timeline: Timeline,
    /// The record as JSON without its closing brace; the pattern and examples as JSON strings.
    pub record: Range<usize>,
    pub pattern: Range<usize>,
    /// Each with a hash of the message that it was made from.
    pub examples: [Option<(u64, Range<usize>)>; MOST_EXAMPLES],
}

/// What a record says about its own weight.
struct Weighed {
    tally: Tally,
    /// From an earlier fold under the same rule.
    key: Option<Key>,
    event: Option<u64>,
}

#[inline]
fn weigh(record: &Record<'_>, time: Option<Time>, folding: &Folding) -> Weighed {
    let time_in = |value: Option<Value<'_>>| record.calendar.read_field(value?.raw());
    let mut weighed =
        Weighed { tally: Tally { count: 1, seen: time.map(|time| [time, time]) }, key: None, event: None };
    let earlier = record.field("_fold");
    if let Some(earlier) = earlier {
        weighed.key = earlier.member("key").and_then(|key| Key::parse(key.raw())).filter(|&key| folding.rule.made(key));
    }
    if let Some((earlier, count)) = earlier.and_then(|earlier| Some((earlier, earlier.member("count")?.integer()?))) {
        let seen = time_in(earlier.member("first_seen")).zip(time_in(earlier.member("last_seen")));
        weighed.tally = Tally { count, seen: seen.map(Into::into).or(weighed.tally.seen) };
    } else if record.is_event() {
        let (first, count) = (time_in(record.field("first_seen")), record.field("count").and_then(Value::integer));
        weighed.tally = Tally { count: count.unwrap_or(1), seen: first.or(time).zip(time.or(first)).map(Into::into) };
        let namespace = xxh3_64(record.field("namespace").map_or("", Value::raw).as_bytes());
        weighed.event = count.and(record.field("_event")).map(|id| xxh3_64_with_seed(id.raw().as_bytes(), namespace));
    }
    weighed
}

impl Batch {
    pub fn recycle(&mut self, usual_bytes: usize) {
        self.entries.clear();
        self.index.clear();
        self.text.clear();
        self.text.shrink_to(usual_bytes * 4);
    }

    #[inline]
    pub fn add<'a>(&mut self, record: &Record<'a>, mut context: Context<'_, 'a>) {
        let (folding, time) = (context.folding, record.time());
        let Weighed { tally, key, event } = weigh(record, time, folding);
        let is_refolded = key.is_some();
        let key = key.unwrap_or_else(|| folding.rule.key(record, time, &mut self.scratch));
        let window = folding.pace.window.filter(|_| !folding.pace.live).zip(tally.seen).map(|(window, [_, last])| {
            let millisecond = last.second * 1000 + i64::from(last.nanos / 1_000_000);
            millisecond.div_euclid(window.as_millis().max(1) as i64)
        });
        let slot = key.0 ^ window.map_or(0, |window| u128::from(window.cast_unsigned()) << 1 | 1);

        let next = self.entries.len();
        let index = if event.is_some() { next } else { *self.index.entry((slot, context.agent)).or_insert(next) };
        if index == next {
            let agent = context.agent;
            let (record, pattern) = self.write_sample(context.presented(record), is_refolded, folding);
            let (repeats, timeline, examples) = Default::default();
            self.entries.push(Entry {
                slot,
                key,
                event,
                agent,
                first: tally,
                repeats,
                timeline,
                record,
                pattern,
                examples,
            });
        } else {
            self.entries[index].repeats.merge(&tally);
        }
        if let Some([_, last]) = tally.seen.filter(|_| folding.timeline && event.is_none()) {
            self.entries[index].timeline.add(last.second, tally.count);
        }
        if folding.rule.mode == Mode::Pattern && self.entries[index].examples[MOST_EXAMPLES - 1].is_none() {
            self.note_examples(index, record, &mut context);
        }
    }

    fn write_sample(
        &mut self,
        record: &mut Record<'_>,
        is_refolded: bool,
        folding: &Folding,
    ) -> (Range<usize>, Range<usize>) {
        let start = self.text.len();
        let earlier = take_fold(record).filter(|_| is_refolded);
        record.write_open(&mut self.text);
        let middle = self.text.len();
        write_pattern(record, earlier, folding, &mut self.pattern, &mut self.text);
        (start..middle, middle..self.text.len())
    }

    fn note_examples<'a>(&mut self, index: usize, record: &Record<'a>, context: &mut Context<'_, 'a>) {
        let examples_of = |record: &Record<'a>| {
            let earlier = record.field("_fold").and_then(|earlier| earlier.member("examples"));
            let own = record.role(Role::Message).or_else(|| record.field("path")).filter(|_| earlier.is_none());
            earlier.into_iter().flat_map(Value::items).chain(own).take(MOST_EXAMPLES)
        };
        let known = &mut self.entries[index].examples;
        for (number, example) in examples_of(record).enumerate() {
            let hash = xxh3_64(example.raw().as_bytes());
            let place = known.iter_mut().find(|place| place.as_ref().is_none_or(|(known, _)| *known == hash));
            if let Some(place @ None) = place
                && let Some(shown) = examples_of(context.presented(record)).nth(number)
            {
                let start = self.text.len();
                write_string(&cut(shown.text(record.arena), LONGEST_EXAMPLE), &mut self.text);
                *place = Some((hash, start..self.text.len()));
            }
        }
    }

    /// Writes `record` as a line, with the key and pattern of its group.
    pub fn annotate<'a>(&mut self, record: &Record<'a>, mut context: Context<'_, 'a>, out: &mut Vec<u8>) {
        let (folding, time) = (context.folding, record.time());
        let known = weigh(record, time, folding).key;
        let key = known.unwrap_or_else(|| folding.rule.key(record, time, &mut self.scratch));
        let record = context.presented(record);
        let earlier = take_fold(record);
        record.write_open(out);
        write_fold_start(key, out);
        // A count stays, or the records would lose their weight.
        let counted = earlier.into_iter().flat_map(Value::members);
        counted
            .filter(|field| matches!(field.key, "count" | "first_seen" | "last_seen"))
            .for_each(|field| write_fields(b',', &[field], out));
        if folding.rule.mode == Mode::Pattern {
            write_key("pattern", out);
            write_pattern(record, known.and(earlier), folding, &mut self.pattern, out);
        }
        out.extend_from_slice(b"}}\n");
    }
}

/// Makes room for a new `_fold`, and returns the earlier one.
fn take_fold<'a>(record: &mut Record<'a>) -> Option<Value<'a>> {
    let index = record.position("_fold")?;
    let value = record.fields()[index].value;
    if value.is_object() {
        record.remove(index)
    } else {
        record.set_aside(index)
    }
    Some(value)
}

fn write_pattern(
    record: &Record<'_>,
    earlier: Option<Value<'_>>,
    folding: &Folding,
    scratch: &mut String,
    out: &mut Vec<u8>,
) {
    if let Some(pattern) = earlier.and_then(|earlier| earlier.member("pattern")) {
        out.extend(pattern.spelled(record.arena).iter().flat_map(|piece| piece.bytes()));
    } else if folding.rule.mode == Mode::Pattern {
        scratch.clear();
        pattern::trace(&folding.rule, record, scratch);
        write_string(&cut(scratch, LONGEST_EXAMPLE), out);
    }
}

pub(super) fn write_fold_start(key: Key, out: &mut Vec<u8>) {
    write_key("_fold", out);
    // Writing to a vector cannot fail.
    let _ = write!(out, "{{\"key\":\"{key}\"");
}
