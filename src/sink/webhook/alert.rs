//! What a person wants to know of a folded record: what broke, where, how often and since when.

use bumpalo::Bump;
use xxhash_rust::xxh3::xxh3_128;

use crate::parse::json::read_object;
use crate::record::{Clock, FieldPath, Level, Record, Time, Value, cut, grouped, harmless};

const LONGEST_TEXT: usize = 4000;
const LONGEST_NAME: usize = 200;

/// All its text is cut, and free of control characters other than newlines.
#[derive(Clone, Debug, Default)]
pub struct Alert {
    pub key: String,
    pub level: Option<Level>,
    pub text: String,
    pub pattern: String,
    pub place: String,
    /// What routing rules go by: the same for all replicas.
    pub labels: Vec<(&'static str, String)>,
    /// Occurrences since the last time, and in all.
    pub count: u64,
    pub total: u64,
    pub since: Option<Time>,
    pub agents: u64,
    pub is_resolved: bool,
}

impl Alert {
    pub fn read(line: &[u8], own_host: &str) -> Self {
        let (line, arena, clock) = (String::from_utf8_lossy(line), Bump::new(), Clock::default());
        let mut record = Record::new(&arena, &clock);
        read_object(&line, &mut record);
        let get = |path: &str| record.get(&FieldPath::new(path));
        let any = |paths: &[&str]| {
            paths.iter().find_map(|path| get(path).filter(|value| !value.is_object())).map(|value| value.text(&arena))
        };
        let name = |paths: &[&str]| any(paths).map(|text| harmless(&cut(text, LONGEST_NAME)).into_owned());
        let number = |path| get(path).and_then(Value::integer);

        let request = || Some(format!("{} {} {}", any(&["method"])?, any(&["path"])?, any(&["status"])?));
        let told = [
            any(&["reason"]).filter(|_| record.is_event()),
            record.message(),
            any(&["error", "err", "error.message", "exception"]),
        ];
        let text = Some(told.into_iter().flatten().collect::<Vec<_>>().join(": ")).filter(|text| !text.is_empty());
        let text = text.or_else(request).unwrap_or_else(|| line.split(",\"_fold\":").next().unwrap_or("").to_owned());

        let agents = number("_fold.agents").unwrap_or(0);
        let object = name(&["name"]).filter(|_| get("resource").is_some());
        let source =
            [name(&["_k8s.namespace", "namespace"]), name(&["_k8s.pod"]).or(object), name(&["_k8s.container"])];
        let source =
            Some(source.into_iter().flatten().collect::<Vec<_>>().join("/")).filter(|source| !source.is_empty());
        let host = name(&["host", "hostname", "_HOSTNAME"]).or((agents == 0).then(|| own_host.to_owned()));
        let place = [
            source.or_else(|| name(&["service", "service.name", "app", "_file"])),
            host,
            name(&["cluster"]),
            name(&["env", "environment"]),
        ];
        let labels = [
            ("namespace", &["_k8s.namespace", "namespace"][..]),
            ("workload", &["_k8s.workload", "workload"]),
            ("container", &["_k8s.container"]),
            ("service", &["service", "service.name", "app"]),
            ("cluster", &["cluster"]),
            ("env", &["env", "environment"]),
            ("team", &["team"]),
        ];
        let count = number("_fold.count").unwrap_or(1);
        Self {
            key: name(&["_fold.key"]).unwrap_or_else(|| format!("{:032x}", xxh3_128(text.as_bytes()))),
            level: record.level(),
            pattern: first_line(any(&["_fold.pattern"]).filter(|pattern| !pattern.is_empty()).unwrap_or(&text)),
            text: cut(&text, LONGEST_TEXT)
                .lines()
                .map(|line| harmless(&line.replace('\t', "    ")).into_owned())
                .collect::<Vec<_>>()
                .join("\n"),
            place: place.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", "),
            labels: labels.into_iter().filter_map(|(label, paths)| Some((label, name(paths)?))).collect(),
            count,
            total: number("_fold.total").unwrap_or(count),
            since: any(&["_fold.since", "_fold.first_seen"])
                .and_then(|since| record.calendar.read_field(since))
                .or_else(|| record.time()),
            agents,
            is_resolved: get("_fold.resolved") == Some(Value::Json("true")),
        }
    }

    /// Whether nobody has been told of it before.
    pub fn is_new(&self) -> bool {
        self.count == self.total && !self.is_resolved
    }

    /// `ERROR in shop/cart-0/web, node-1`.
    pub fn title(&self) -> String {
        let level = self.level.map_or("alert", Level::name).to_uppercase();
        let (state, place) = (if self.is_resolved { "Resolved: " } else { "" }, &self.place);
        format!("{state}{level}{}{place}", if place.is_empty() { "" } else { " in " })
    }

    /// `22 more, 23 times since 2026-11-03 08:00:00 UTC, on 3 agents`.
    pub fn frequency(&self) -> String {
        let mut text =
            if self.is_new() || self.count == 0 { String::new() } else { format!("{} more, ", grouped(self.count)) };
        text += &if self.total == 1 { "Once".to_owned() } else { format!("{} times", grouped(self.total)) };
        if let Some(since) = self.since.and_then(|since| jiff::Timestamp::from_second(since.second).ok()) {
            text += &format!(" {} {}", if self.total == 1 { "at" } else { "since" }, since.strftime("%F %T UTC"));
        }
        if self.agents > 1 {
            text += &format!(", on {} agents", grouped(self.agents));
        }
        text
    }
}

fn first_line(text: &str) -> String {
    harmless(&cut(text.lines().next().unwrap_or(""), LONGEST_NAME)).into_owned()
}
