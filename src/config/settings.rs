//! Settings as they are typed. The comments here become the JSON Schema's descriptions.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub use crate::fold::Mode;
pub use crate::parse::Format;
pub use crate::sink::outbox::WhenFull;
pub use crate::sink::webhook::Preset;

/// A whole pipeline.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where positions, open counts and undelivered records are kept.
    pub state_dir: Option<PathBuf>,
    /// The address for /metrics, /healthz and /readyz. Nothing listens without it.
    pub listen: Option<String>,
    /// Shut down once this file exists.
    pub until_file: Option<PathBuf>,
    /// How long a shutdown may take. Default: "15s".
    pub drain_timeout: Option<String>,
    /// Keep only the records that meet this condition.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// What to read.
    pub source: Vec<Source>,
    /// Folding for every sink that has none of its own.
    pub fold: Option<Fold>,
    /// Fields to add, change and mask.
    pub enrich: Enrich,
    /// Where records go. Default: stdout.
    pub sink: Vec<Sink>,
}

impl Settings {
    /// Settings that read these files, directories or globs.
    pub fn for_paths(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { source: vec![Source { paths, ..Source::default() }], ..Self::default() }
    }
}

/// What a source reads.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    /// Files, directories and globs.
    #[default]
    File,
    /// Standard input.
    Stdin,
    /// What agents have published to NATS JetStream.
    Nats,
}

/// Where to begin in the files that are there at the very first start.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// Read all that they hold
    #[serde(alias = "start")]
    #[value(alias = "start")]
    Beginning,
    /// Read only what is added
    End,
}

/// One input.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// What it reads.
    #[serde(rename = "type")]
    pub kind: SourceKind,
    /// file: files, directories (recursive) and globs.
    #[serde(default)]
    pub paths: Vec<PathBuf>,
    /// file: read only the files that match one of these globs.
    #[serde(default)]
    pub include: Vec<String>,
    /// file: pass over the files and directories that match one of these globs.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// file: where to begin at the very first start.
    pub from: Option<Start>,
    /// file: use no notifications and scan more often, as a network file system needs.
    pub poll: Option<bool>,
    /// How lines are read. Default: decided line by line.
    pub format: Option<Format>,
    /// "auto", "off", or a regex for the first line of a record.
    pub multiline: Option<String>,
    /// A regex whose named groups become fields.
    pub regex: Option<String>,
    /// The zone of times that have none, such as "Europe/Berlin" or "+02:00". Default: the system's.
    pub timezone: Option<String>,
    /// The encoding of input that is not UTF-8 and has no BOM, such as "windows-1252".
    pub encoding: Option<String>,
    /// When a dump was taken. It turns ages into times, and supplies a missing year.
    pub now: Option<String>,
    /// nats: the server, or several separated by commas.
    pub url: Option<String>,
    /// nats: the stream's name.
    pub stream: Option<String>,
    /// nats: the number of partitions. If given, it is checked, and the stream is made if absent.
    pub partitions: Option<u32>,
    /// nats: this aggregator's partitions, counted from 0. Default: all.
    #[serde(default)]
    pub take: Vec<Partition>,
    /// nats: how many servers keep a stream that is made here. Default: 1.
    pub replicas: Option<usize>,
    /// nats: a token to sign in with.
    pub token: Option<String>,
    /// nats: a user to sign in as.
    pub user: Option<String>,
    /// nats: that user's password.
    pub password: Option<String>,
    /// nats: a .creds file to sign in with.
    pub credentials_file: Option<PathBuf>,
    /// nats: the authority that signed the server's certificate, as PEM.
    pub ca_file: Option<PathBuf>,
    /// nats: a client certificate, as PEM.
    pub cert_file: Option<PathBuf>,
    /// nats: that certificate's key, as PEM.
    pub key_file: Option<PathBuf>,
}

/// A partition's number.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a partition's number")]
pub enum Partition {
    /// As a number.
    Number(u32),
    /// As text, so that a variable can give it.
    Text(String),
}

/// Deduplication by count.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fold {
    /// What makes two records the same. Default: exact, or pattern for alerts and NATS.
    pub mode: Option<Mode>,
    /// Make the key of these fields alone.
    pub by: Vec<String>,
    /// When following, how often repeats are reported (default "60s"). Otherwise it splits groups by event time.
    pub window: Option<String>,
    /// Keep every record, and only add its group's key and pattern.
    pub annotate: bool,
    /// Regexes for variable parts that the general rules do not mask.
    pub masks: Vec<String>,
    /// The memory for each sink's open groups. Default: "32MiB".
    pub max_bytes: Option<Size>,
}

/// A sink's own folding, or whether it folds at all.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum SinkFold {
    /// `false` turns folding off, and `true` turns it on with the defaults.
    Switch(bool),
    /// Settings in place of the top level's.
    Own(Fold),
}

/// Written out, because an untagged enum would hide which key is wrong, and where.
impl<'de> Deserialize<'de> for SinkFold {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = SinkFold;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("true, false or a table such as { mode = \"pattern\" }")
            }

            fn visit_bool<E>(self, on: bool) -> Result<SinkFold, E> {
                Ok(SinkFold::Switch(on))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<SinkFold, A::Error> {
                Fold::deserialize(MapAccessDeserializer::new(map)).map(SinkFold::Own)
            }
        }

        deserializer.deserialize_any(Either)
    }
}

/// A number of bytes.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a number of bytes, or a size such as \"100MB\"")]
pub enum Size {
    /// As a number.
    Bytes(u64),
    /// With a unit, such as "100MB" or "1GiB".
    Text(String),
}

/// Changes to records, made in the order of these keys.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Enrich {
    /// Fields to add. A different value that a record has under the same key moves to KEY_original.
    pub set: IndexMap<String, serde_json::Value>,
    /// Add this machine's name as _host.
    pub hostname: bool,
    /// Regexes whose named groups become fields.
    pub extract: Vec<Extract>,
    /// Tables that add fields.
    pub lookup: Vec<Lookup>,
    /// New names for fields, by their old ones.
    pub rename: IndexMap<String, String>,
    /// Rename the roles to timestamp, level and message, in canonical form.
    pub normalize: bool,
    /// Fields to remove.
    pub drop: Vec<String>,
    /// Remove all fields but these.
    pub keep: Vec<String>,
    /// Mask credentials.
    pub redact: bool,
    /// Regexes for more to mask. Where one has a group, only that is masked.
    pub redact_patterns: Vec<String>,
}

/// A regex that is run on one field.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extract {
    /// The field to search. Default: the message.
    pub field: Option<String>,
    /// Its named groups become fields.
    pub regex: String,
}

/// A CSV file whose row for a key gives its other columns.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The file, with a header. It is read again when it changes.
    pub file: PathBuf,
    /// The field that is looked for in the first column.
    pub key: String,
}

/// Where a sink writes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SinkKind {
    /// Standard output.
    #[default]
    Stdout,
    /// A file of JSON lines.
    File,
    /// An HTTP receiver.
    Webhook,
    /// A NATS JetStream stream, for aggregators.
    Nats,
}

/// One output.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sink {
    /// Where it writes.
    #[serde(rename = "type")]
    pub kind: SinkKind,
    /// What its state and metrics go by. Default: its preset or type.
    pub name: Option<String>,
    /// Send only the records that meet this condition. Alert presets default to "level >= warn".
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Its own folding.
    pub fold: Option<SinkFold>,
    /// Whether credentials are masked. Default: yes for alert presets, else as enrich.redact says.
    pub redact: Option<bool>,
    /// stdout: aligned lines rather than NDJSON. Default: on a terminal.
    pub pretty: Option<bool>,
    /// file: the file to append to.
    pub path: Option<PathBuf>,
    /// file: rotate it before it grows past this size.
    pub max_size: Option<Size>,
    /// file: how many rotated files stay. Default: 5.
    pub keep: Option<u32>,
    /// webhook: the address. nats: the server, or several separated by commas.
    pub url: Option<String>,
    /// webhook: a file that holds the address.
    pub url_file: Option<PathBuf>,
    /// webhook: the service that the body is made for. Default: as a well-known host suggests, else json.
    pub preset: Option<Preset>,
    /// webhook: a template for a JSON body, sent once a record.
    pub body: Option<String>,
    /// webhook: headers to add.
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// webhook: sign requests with this Standard Webhooks secret.
    pub secret: Option<String>,
    /// webhook: PagerDuty's integration key.
    pub routing_key: Option<String>,
    /// webhook: what tells this sender's incidents from another's. Default: the state directory's id.
    pub instance: Option<String>,
    /// webhook: the deadline of a whole request. Default: "15s".
    pub timeout: Option<String>,
    /// webhook: compress bodies.
    pub gzip: Option<bool>,
    /// webhook: the most requests in a period, such as "20/m", or "off".
    pub rate_limit: Option<String>,
    /// webhook: a proxy, in place of the one in the environment.
    pub proxy: Option<String>,
    /// Leave out what is older than this in the files of the very first start, or "off". Alert presets: "15m".
    pub max_age: Option<String>,
    /// Stay silent until a group has this many occurrences within a window.
    pub min_count: Option<u64>,
    /// Announce that a group has been quiet for this long, or "off". Alertmanager: "5m".
    pub resolve_after: Option<String>,
    /// webhook, nats: the most that may wait on disk. Default: "1GiB".
    pub max_bytes: Option<Size>,
    /// webhook, nats: what happens at max_bytes.
    pub when_full: Option<WhenFull>,
    /// webhook, nats: the authority that signed the server's certificate, as PEM.
    pub ca_file: Option<PathBuf>,
    /// webhook, nats: a client certificate, as PEM.
    pub cert_file: Option<PathBuf>,
    /// webhook, nats: that certificate's key, as PEM.
    pub key_file: Option<PathBuf>,
    /// nats: the stream's name. It is made if absent.
    pub stream: Option<String>,
    /// nats: the number of partitions, the same on all agents. Default: 1.
    pub partitions: Option<u32>,
    /// nats: how many servers keep a stream that is made here. Default: 1.
    pub replicas: Option<usize>,
    /// nats: a token to sign in with.
    pub token: Option<String>,
    /// nats: a user to sign in as.
    pub user: Option<String>,
    /// nats: that user's password.
    pub password: Option<String>,
    /// nats: a .creds file to sign in with.
    pub credentials_file: Option<PathBuf>,
}
