//! Which parts of a record make its pattern, and the two forms of a pattern: one to hash and one to read.

use xxhash_rust::xxh3::xxh3_64;

use super::key::Rule;
use super::mask::{self, Pieces};
use crate::filter::look_up;
use crate::record::{Level, Record, Role, Value, workload};

pub trait Form: Pieces {
    /// Tells groups apart without being shown.
    fn context(&mut self, text: &str);
    /// Begins the next part of the pattern.
    fn part(&mut self, separator: &str);
}

/// Gives `out` everything that the rule looks at.
#[inline]
pub fn trace(rule: &Rule, record: &Record<'_>, out: &mut impl Form) {
    let masked = |separator, value: Value<'_>, out: &mut _| {
        Form::part(out, separator);
        scan_with(&rule.masks, value.text(record.arena), out);
    };
    if !rule.by.is_empty() {
        for path in &rule.by {
            out.context("");
            look_up(path, record).inspect(|&value| masked(" ", value, out));
        }
        return;
    }
    let (mut reason, mut errors) = (None, [None; 3]);
    let mut origin = Origin::default();
    for field in record.own_fields().iter().filter(|field| !field.value.is_null()) {
        let slot = match field.key {
            "reason" => &mut reason,
            "error" | "err" | "Error" | "error.message" | "error_message" | "errorMessage" => &mut errors[0],
            "exception" | "Exception" | "exc_info" | "@x" | "exception.message" => &mut errors[1],
            "cause" | "error.type" | "error_type" | "error_class" | "exception.type" => &mut errors[2],
            "_k8s" => &mut origin.kubernetes,
            "service" | "service.name" | "service_name" | "app" | "SYSLOG_IDENTIFIER" => &mut origin.service,
            "_file" => &mut origin.file,
            _ => continue,
        };
        slot.get_or_insert(field.value);
    }
    out.context(record.level().map_or("", Level::name));
    origin.trace(record, out);

    let message = record.role(Role::Message);
    if message.is_none() && trace_request(record, out).is_some() {
        return;
    }
    if message.is_none() && !record.is_event() {
        let is_told =
            |key: &str| !key.starts_with('_') && !matches!(Role::of(key), Some((Role::Timestamp | Role::Level, _)));
        for field in record.own_fields().iter().filter(|field| is_told(field.key)) {
            out.part(" ");
            out.word(field.key);
            masked("=", field.value, out);
        }
        return;
    }
    let parts = if record.is_event() { [reason, message] } else { [message, reason] };
    parts.into_iter().chain(errors).flatten().for_each(|value| masked(": ", value, out));
}

fn scan_with(masks: &[regex::Regex], text: &str, out: &mut impl Pieces) {
    let Some((first, others)) = masks.split_first() else { return mask::scan(text, out) };
    let mut start = 0;
    for found in first.find_iter(text).filter(|found| !found.is_empty()) {
        scan_with(others, &text[std::mem::replace(&mut start, found.end())..found.start()], out);
        out.mask("<*>");
    }
    scan_with(others, &text[start..], out);
}

/// Where a record comes from, in terms that all replicas share.
#[derive(Default)]
struct Origin<'a> {
    kubernetes: Option<Value<'a>>,
    service: Option<Value<'a>>,
    file: Option<Value<'a>>,
}

impl Origin<'_> {
    #[inline]
    fn trace(&self, record: &Record<'_>, out: &mut impl Form) {
        if record.fields().first().is_some_and(|first| first.key == "resource") {
            ["namespace", "workload", "subobject"]
                .iter()
                .for_each(|key| out.context(record.field(key).map_or("", Value::raw)));
        } else if let Some(kubernetes) = self.kubernetes {
            let shared =
                kubernetes.members().filter(|field| matches!(field.key, "namespace" | "workload" | "container"));
            shared.for_each(|field| out.context(field.value.raw()));
        } else if let Some(service) = self.service {
            out.context(service.member("name").unwrap_or(service).canonical(record.arena));
        } else if let Some(file) = self.file {
            let name = file.raw().rsplit('/').next().unwrap_or("").trim_end_matches(".log");
            let words = workload::of_generated(name).unwrap_or(name).split(['-', '_', '.']);
            for word in words.map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit())) {
                if !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()) {
                    out.context(word);
                }
            }
        }
    }
}

/// `GET /orders/<id> 502`.
fn trace_request(record: &Record<'_>, out: &mut impl Form) -> Option<()> {
    let (method, path, status) = (record.field("method")?, record.field("path")?, record.field("status")?);
    out.word(method.raw());
    out.filler(" ");
    let path = path.text(record.arena);
    for segment in path.split('?').next()?.split_inclusive('/') {
        let name = segment.trim_end_matches('/');
        let is_version = matches!(name.as_bytes(), [b'v', b'0'..=b'9']);
        if name.contains(|c: char| c.is_ascii_digit()) && !is_version {
            out.mask("<id>")
        } else {
            out.word(name)
        }
        out.filler(&segment[name.len()..]);
    }
    out.filler(" ");
    out.word(status.raw());
    Some(())
}

/// The lasting words alone. Neighbouring masks are one, and the words in square brackets have no order.
pub struct Skeleton<'s> {
    bytes: &'s mut Vec<u8>,
    /// Inside brackets: where in `bytes` the sum of their words' hashes stands, once there is a word.
    list: Option<Option<usize>>,
}

/// Bytes that UTF-8 never uses, so no text can pass for them.
const MASK: u8 = 0xff;
const END: u8 = 0xfe;
const CONTEXT: u8 = 0xfd;

impl<'s> Skeleton<'s> {
    pub fn new(bytes: &'s mut Vec<u8>) -> Self {
        Self { bytes, list: None }
    }
}

impl Pieces for Skeleton<'_> {
    #[inline]
    fn word(&mut self, word: &str) {
        let Some(sum_at) = &mut self.list else {
            self.bytes.extend_from_slice(word.as_bytes());
            return self.bytes.push(END);
        };
        let at = *sum_at.get_or_insert_with(|| {
            self.bytes.extend([0, 0, 0, 0, 0, 0, 0, 0, END]);
            self.bytes.len() - 9
        });
        if let Some(sum) = self.bytes[at..].first_chunk_mut() {
            *sum = u64::from_le_bytes(*sum).wrapping_add(xxh3_64(word.as_bytes())).to_le_bytes();
        }
    }

    #[inline]
    fn filler(&mut self, filler: &str) {
        for byte in filler.bytes() {
            match (byte, self.list) {
                (b'[', None) => self.list = Some(None),
                (b']', Some(sum_at)) => {
                    self.list = None;
                    if sum_at.is_none() {
                        self.mask("");
                    }
                }
                _ => {}
            }
        }
    }

    #[inline]
    fn mask(&mut self, _: &'static str) {
        if self.list.is_none() && self.bytes.last() != Some(&MASK) {
            self.bytes.push(MASK);
        }
    }
}

impl Form for Skeleton<'_> {
    fn context(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(CONTEXT);
    }

    fn part(&mut self, _: &str) {
        self.list = None;
        self.bytes.push(END);
    }
}

/// The pattern as people read it.
impl Pieces for String {
    fn word(&mut self, word: &str) {
        self.push_str(word);
    }

    fn filler(&mut self, filler: &str) {
        self.push_str(filler);
    }

    fn mask(&mut self, placeholder: &'static str) {
        self.push_str(placeholder);
    }
}

impl Form for String {
    fn context(&mut self, _: &str) {}

    fn part(&mut self, separator: &str) {
        if !self.is_empty() {
            self.push_str(separator);
        }
    }
}
