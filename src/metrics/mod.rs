//! Counters and gauges. They move once a block, and their only label is a sink's name.

mod serve;

use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub use serve::serve;

type BySink<Metric> = Family<[(&'static str, String); 1], Metric>;

#[derive(Debug, Default)]
pub struct Metrics {
    pub records_read: Counter,
    pub bytes_read: Counter,
    pub lag_bytes: Gauge,
    pub abandoned_bytes: Counter,
    pub files: Gauge,
    pub unreadable_inputs: Counter,
    pub bad_reloads: Counter,
    /// One while the state directory cannot be written.
    pub state_stalled: Gauge,
    sinks: Families,
}

/// Declares a sink's metrics once, for the handles, the families and the registry.
macro_rules! sink_metrics {
    ($($field:ident: $kind:ty, $name:literal, $help:literal;)*) => {
        #[derive(Clone, Debug, Default)]
        pub struct SinkMetrics {
            $(pub $field: $kind,)*
        }

        #[derive(Debug, Default)]
        struct Families {
            $($field: BySink<$kind>,)*
            known: std::sync::Mutex<std::collections::BTreeMap<String, SinkMetrics>>,
        }

        impl Families {
            fn of(&self, label: &[(&'static str, String); 1]) -> SinkMetrics {
                SinkMetrics { $($field: self.$field.get_or_create_owned(label),)* }
            }

            fn register(&self, registry: &mut Registry) {
                $(registry.register($name, $help, self.$field.clone());)*
            }
        }
    };
}

sink_metrics! {
    delivered: Counter, "records_delivered", "Records that reached the sink";
    folded: Counter, "records_folded", "Records that were counted into a group";
    filtered: Counter, "records_filtered", "Records left out by a condition, max_age or min_count";
    too_old: Counter, "records_too_old", "Records left out by max_age";
    dead_lettered: Counter, "records_dead_lettered", "Records that the receiver refused for good";
    dropped: Counter, "records_dropped", "Records dropped from a full or damaged outbox";
    failures: Counter, "delivery_failures", "Attempts that failed and will be made again";
    stalled: Gauge, "sink_stalled", "One while delivery makes no progress";
    groups: Gauge, "fold_groups", "Open groups";
    outbox_records: Gauge, "outbox_records", "Records that wait for delivery";
    outbox_bytes: Gauge, "outbox_bytes", "Bytes that wait for delivery";
    outbox_age: Gauge, "outbox_age_seconds", "How long the oldest waiting record has waited";
}

impl Metrics {
    pub fn sink(&self, name: &str) -> SinkMetrics {
        let metrics = self.sinks.of(&[("sink", name.to_owned())]);
        self.known_sinks().insert(name.to_owned(), metrics.clone());
        metrics
    }

    pub fn known_sinks(&self) -> std::sync::MutexGuard<'_, std::collections::BTreeMap<String, SinkMetrics>> {
        self.sinks.known.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn registry(self: &Arc<Self>) -> Registry {
        let mut registry = Registry::with_prefix("tailfold");
        registry.register("records_read", "Records read from all sources", self.records_read.clone());
        registry.register("source_read_bytes", "Bytes read from all sources, as stored", self.bytes_read.clone());
        registry.register("source_lag_bytes", "Bytes in known files that are still to be read", self.lag_bytes.clone());
        registry.register(
            "source_abandoned_bytes",
            "Bytes that vanished before they were read",
            self.abandoned_bytes.clone(),
        );
        registry.register("source_files", "Files being followed", self.files.clone());
        registry.register("source_errors", "Inputs that could not be read", self.unreadable_inputs.clone());
        registry.register("reload_failures", "Reloads that were refused", self.bad_reloads.clone());
        registry.register(
            "state_stalled",
            "One while the state directory cannot be written",
            self.state_stalled.clone(),
        );
        self.sinks.register(&mut registry);
        registry
    }
}
