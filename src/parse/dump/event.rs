//! The fields of a Kubernetes event, which are the same whether it came as a row or as JSON.

use crate::parse::scan;
use crate::record::{Level, Record, Time, Value, workload};

/// Empty text and `None` are facts that the dump does not show.
#[derive(Default)]
pub struct Event<'a> {
    /// `Normal` or `Warning`.
    pub kind_of_event: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    pub count: Option<u64>,
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
    pub subobject: &'a str,
    pub component: &'a str,
    pub host: &'a str,
    pub age: Option<u64>,
    pub first_age: Option<u64>,
    pub first_seen: Option<Time>,
    pub last_seen: Option<Time>,
    /// The Event object's own name and UID, as opposed to those of the object that it is about.
    pub own_name: &'a str,
    pub uid: &'a str,
}

/// An event's own name is its object's name and, in hex, the nanosecond of its creation.
pub fn split_name(own_name: &str) -> Option<(&str, Time)> {
    let (front, hex) = own_name.split_at_checked(own_name.len().checked_sub(16)?)?;
    let object = front.strip_suffix('.').filter(|_| hex.starts_with(['1', '2']))?;
    Some((object, Time::from_second((u64::from_str_radix(hex, 16).ok()? / 1_000_000_000) as i64)?))
}

impl<'a> Event<'a> {
    pub fn fill(self, record: &mut Record<'a>) {
        let mut kind = self.kind;
        if kind.bytes().any(|byte| byte.is_ascii_uppercase()) {
            let copy = record.arena.alloc_str(kind);
            copy.make_ascii_lowercase();
            kind = copy;
        }
        record.push("resource", Value::Escaped("event"));
        record.push_text("type", self.kind_of_event);
        record.push_text("reason", self.reason);
        record.push_text("message", self.message);
        self.count.inspect(|&count| record.push_integer("count", count));
        record.push_text("namespace", self.namespace);
        record.push_text("kind", kind);
        record.push_text("name", self.name);
        record.push_text("subobject", self.subobject);
        record.push_text("component", self.component);
        record.push_text("host", self.host);
        self.age.inspect(|&age| record.push_integer("age_seconds", age));
        self.first_age.inspect(|&age| record.push_integer("first_age_seconds", age));
        for (key, time) in ["first_seen", "last_seen"].into_iter().zip(self.times(record)) {
            time.inspect(|&time| record.push_time(key, time));
        }
        record.push_level(match self.kind_of_event {
            "Warning" => Level::Warn,
            _ => Level::Info,
        });
        let workload = match kind {
            "pod" => workload::of_pod(self.name),
            "" => workload::of_generated(self.name),
            _ => None,
        };
        record.push_text("workload", workload.unwrap_or(""));
        push_stated_facts(self.message, record);
        record.push_text("_event", if self.uid.is_empty() { self.own_name } else { self.uid });
    }

    fn times(&self, record: &Record<'_>) -> [Option<Time>; 2] {
        let real = |time: Option<Time>| time.filter(|time| time.second > 0);
        let ago =
            |age: Option<u64>| Time::from_second(record.calendar.clock.taken?.as_second() - i64::try_from(age?).ok()?);
        let last = real(self.last_seen).or(ago(self.age));
        let only = last.filter(|_| self.count == Some(1));
        let created = || split_name(self.own_name).map(|(_, created)| created);
        let first = real(self.first_seen).or(ago(self.first_age)).or(only).or_else(created);
        // Where an age is shown, the last time is known to be another, although it takes `--now` to say which.
        [first, last.or(first.filter(|_| self.age.is_none() && self.first_age.is_none()))]
    }
}

/// The image, the volume and the figures of a pull, as the kubelet words them.
fn push_stated_facts<'a>(message: &'a str, record: &mut Record<'a>) {
    let mut quotes = memchr::memchr_iter(b'"', message.as_bytes());
    let (mut image, mut volume) = (None, None);
    while let Some((open, close)) = quotes.next().zip(quotes.next()) {
        let (before, quoted) =
            (message[..open].trim_end_matches('\\'), message[open + 1..close].trim_end_matches('\\'));
        if before.ends_with("mage ") {
            image = image.or(Some((quoted, &message[close + 1..])));
        } else if before.ends_with("olume ") {
            volume = volume.or(Some(quoted));
        }
    }
    if let Some((image, rest)) = image {
        record.push_text("image", image);
        let took = rest.strip_prefix(" in ").and_then(|rest| scan::word(rest).0.trim_end_matches('.').parse().ok());
        if let Some(took) = took.filter(|took: &jiff::SignedDuration| !took.is_negative()) {
            let seconds = bumpalo::format!(in record.arena, "{}.{:09}", took.as_secs(), took.subsec_nanos());
            record
                .push("pull_seconds", Value::Json(seconds.into_bump_str().trim_end_matches('0').trim_end_matches('.')));
        }
        if let Some((size, _)) = rest.split_once("Image size: ").and_then(|(_, size)| scan::integer(size)) {
            record.push("image_bytes", size);
        }
    }
    record.push_text("volume", volume.unwrap_or(""));
}

/// Replaces `record`, the fields of `json`, by an event row if it is an Event of either API, bare or from a watch.
pub fn fill_from_event_json<'a>(json: Value<'a>, record: &mut Record<'a>) {
    let is_watch = record.fields().len() == 2 && record.field("type").is_some();
    let Some(json) = (if is_watch { record.field("object") } else { Some(json) }) else { return };
    let fields = bumpalo::collections::Vec::from_iter_in(json.members(), record.arena);
    let get = |path: &str| {
        let (key, inner) = path.split_once('.').map_or((path, None), |(key, inner)| (key, Some(inner)));
        let value = fields.iter().find(|field| field.key == key)?.value;
        inner
            .map_or(Some(value), |inner| value.member(inner))
            .filter(|value| !value.is_null() && !value.raw().is_empty())
    };
    let text = |paths: &[&str]| paths.iter().find_map(|path| get(path)).map_or("", |value| value.text(record.arena));
    let time = |paths: &[&str]| {
        paths.iter().find_map(|path| record.calendar.read_field(get(path)?.raw()).filter(|time| time.second > 0))
    };
    let Some(object) = get("involvedObject").or(get("regarding")).filter(|object| object.is_object()) else { return };
    if !matches!(text(&["kind"]), "Event" | "") || get("metadata").is_none() {
        return;
    }
    let about = |key| object.member(key).filter(|value| value.is_string()).map_or("", |value| value.text(record.arena));
    let first_seen = time(&["firstTimestamp", "deprecatedFirstTimestamp", "eventTime"]);
    let last_seen = time(&["series.lastObservedTime", "lastTimestamp", "deprecatedLastTimestamp"]).or(first_seen);
    let created = time(&["metadata.creationTimestamp"]);
    let counts = ["series.count", "count", "deprecatedCount"].into_iter().filter_map(|path| get(path)?.integer());
    let event = Event {
        kind_of_event: text(&["type"]),
        reason: text(&["reason"]),
        message: text(&["message", "note"]),
        count: counts.chain([1]).find(|&count| count > 0),
        namespace: text(&["metadata.namespace"]),
        kind: about("kind"),
        name: about("name"),
        subobject: about("fieldPath"),
        component: text(&[
            "source.component",
            "deprecatedSource.component",
            "reportingComponent",
            "reportingController",
        ]),
        host: text(&["source.host", "deprecatedSource.host", "reportingInstance"]),
        first_seen: first_seen.or(created),
        last_seen: last_seen.or(created),
        own_name: text(&["metadata.name"]),
        uid: text(&["metadata.uid"]),
        ..Event::default()
    };
    record.clear();
    event.fill(record);
}
