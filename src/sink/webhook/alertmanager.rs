//! Prometheus Alertmanager. Labels are an alert's identity, so log text and counts go into annotations.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::alert::Alert;
use crate::record::Level;

pub const PATH: &str = "/api/v2/alerts";

/// A firing alert has no `endsAt`: it lasts for as long as it keeps being sent.
pub fn entry(alert: &Alert, instance: &str, committed: i64) -> Value {
    let severity = match alert.level {
        Some(Level::Fatal) => "critical",
        Some(Level::Warn) => "warning",
        level => level.map_or("error", Level::name),
    };
    let own = [("alertname", "LogPattern"), ("severity", severity), ("instance", instance), ("fold_key", &alert.key)];
    let labels = own.into_iter().chain(alert.labels.iter().map(|(name, text)| (*name, text.as_str())));
    let committed = Timestamp::from_millisecond(committed).unwrap_or_default();
    // A log's clock may be ahead, and an alert that ends before it starts is refused.
    let since = alert
        .since
        .and_then(|since| Timestamp::from_second(since.second).ok())
        .map_or(committed, |since| since.min(committed));
    let mut entry = json!({
        "labels": labels.map(|(name, text)| (name.into(), text.into())).collect::<Map<_, _>>(),
        "annotations": { "summary": alert.pattern, "description": alert.text, "where": alert.place, "occurrences": alert.frequency() },
        "startsAt": since.to_string(),
    });
    if alert.is_resolved {
        entry["endsAt"] = committed.to_string().into();
    }
    entry
}
