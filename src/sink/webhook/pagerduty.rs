//! PagerDuty's Events API v2. A group is one alert, which its repeats update and its silence resolves.

use serde_json::{Map, Value, json};

use super::alert::Alert;
use crate::record::{Level, cut};

pub fn body(alert: &Alert, routing_key: &str, instance: &str) -> Value {
    let dedup_key = format!("{}/{}", cut(instance, 200), cut(&alert.key, 54));
    if alert.is_resolved {
        return json!({ "routing_key": routing_key, "event_action": "resolve", "dedup_key": dedup_key });
    }
    let severity = match alert.level {
        Some(Level::Fatal) => "critical",
        Some(Level::Error) | None => "error",
        Some(Level::Warn) => "warning",
        Some(Level::Info | Level::Debug | Level::Trace) => "info",
    };
    let told =
        [("message", alert.text.clone()), ("pattern", alert.pattern.clone()), ("occurrences", alert.frequency())];
    let details: Map<_, _> =
        told.into_iter().chain(alert.labels.clone()).map(|(key, text)| (key.into(), text.into())).collect();
    let summary = format!("{}: {}", cut(&alert.title(), 300), alert.text.lines().next().unwrap_or(""));
    let source = if alert.place.is_empty() { instance } else { &alert.place };
    let payload = json!({ "summary": cut(&summary, 1024), "source": cut(source, 255), "severity": severity, "custom_details": details });
    json!({ "routing_key": routing_key, "event_action": "trigger", "dedup_key": dedup_key, "client": "tailfold", "payload": payload })
}
