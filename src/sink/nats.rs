//! Publishes folded records to JetStream, partitioned by fold key, and holds what agents and aggregators agree on.
//!
//! A message carries its agent's id and a sequence that only grows. An aggregator skips whatever is not past the
//! highest that it has counted, so a batch may be published any number of times, however long apart.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ConnectOptions, HeaderMap, ServerAddr};
use futures_util::future::join_all;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::delivery::{self, Outcome, Sender};
use super::outbox::{Capacity, Span};
use crate::fold::Key;
use crate::parse::json::read_object;
use crate::record::{Clock, Field, Record, Value, cut};

pub const AGENT_HEADER: &str = "Tailfold-Agent";
pub const SEQUENCE_HEADER: &str = "Tailfold-Sequence";
/// The server's limit on a message includes its headers.
const ROOM_FOR_HEADERS: usize = 512;

/// How a stream is reached.
#[derive(Clone, PartialEq)]
pub struct Link {
    pub servers: Vec<ServerAddr>,
    pub stream: String,
    pub replicas: usize,
    pub token: Option<String>,
    pub user: Option<(String, String)>,
    /// The content of a `.creds` file.
    pub credentials: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl fmt::Debug for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Link").field("stream", &self.stream).finish_non_exhaustive()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// It may pass by itself.
    #[error("{0}")]
    Unavailable(String),
    /// The fleet's settings contradict each other.
    #[error("{0}")]
    Conflict(String),
}

pub fn unavailable(error: impl fmt::Display) -> LinkError {
    LinkError::Unavailable(format!("NATS: {error}"))
}

impl Link {
    pub async fn connect(&self) -> Result<(Client, jetstream::Context), LinkError> {
        let mut options = ConnectOptions::new().name("tailfold").connection_timeout(Duration::from_secs(3));
        if let Some(token) = &self.token {
            options = options.token(token.clone());
        }
        if let Some((user, password)) = &self.user {
            options = options.user_and_password(user.clone(), password.clone());
        }
        if let Some(credentials) = &self.credentials {
            options = options
                .credentials(credentials)
                .map_err(|_| LinkError::Conflict("credentials_file holds no NATS credentials".into()))?;
        }
        if let Some(path) = &self.ca_file {
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some((certificate, key)) = &self.identity {
            options = options.add_client_certificate(certificate.clone(), key.clone()).require_tls(true);
        }
        let client = options.connect(&self.servers[..]).await.map_err(unavailable)?;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(Duration::from_secs(3));
        Ok((client, context))
    }

    /// The subject names the number of partitions, so those who disagree about it cannot write to one stream.
    pub fn subject(&self, partitions: u32, partition: impl fmt::Display) -> String {
        format!("tailfold.{}.{partitions}.{partition}", self.stream)
    }

    /// The stream and its number of partitions. With `partitions` given, it is made if absent and checked if not.
    pub async fn open(
        &self,
        context: &jetstream::Context,
        partitions: Option<u32>,
    ) -> Result<(Stream, u32), LinkError> {
        let name = &self.stream;
        let is_absent = |kind| matches!(kind, GetStreamErrorKind::JetStream(error) if error.error_code() == ErrorCode::STREAM_NOT_FOUND);
        let stream = match (context.get_stream(name).await, partitions) {
            (Err(error), None) if is_absent(error.kind()) => {
                return Err(unavailable(format!("no agent has made stream {name} yet")));
            }
            (Err(error), Some(partitions)) if is_absent(error.kind()) => {
                let config = stream::Config {
                    name: name.clone(),
                    subjects: vec![self.subject(partitions, "*")],
                    retention: RetentionPolicy::WorkQueue,
                    num_replicas: self.replicas,
                    ..stream::Config::default()
                };
                context.create_stream(config).await.map_err(unavailable)?
            }
            (found, _) => found.map_err(unavailable)?,
        };
        let config = &stream.cached_info().config;
        let count = |subject: &String| {
            subject.split('.').nth(2)?.parse().ok().filter(|&count| count > 0 && *subject == self.subject(count, "*"))
        };
        match (
            config.subjects.iter().find_map(count).filter(|_| config.retention == RetentionPolicy::WorkQueue),
            partitions,
        ) {
            (Some(found), Some(wanted)) if found != wanted => Err(LinkError::Conflict(format!(
                "stream {name} has {found} partitions, but `partitions` is {wanted} here: make them equal, or use another stream"
            ))),
            (Some(found), _) => Ok((stream, found)),
            (None, _) => Err(LinkError::Conflict(format!(
                "stream {name} exists but was not made for tailfold: use another name"
            ))),
        }
    }
}

#[derive(Debug)]
pub struct Publisher {
    pub link: Link,
    pub partitions: u32,
}

pub struct Courier {
    publisher: Arc<Publisher>,
    agent: String,
    connection: Option<(Client, jetstream::Context)>,
}

impl Courier {
    pub fn new(publisher: Arc<Publisher>, sender: &Sender) -> Self {
        Self { publisher, agent: format!("{}/{}", sender.state_id, sender.sink), connection: None }
    }

    async fn publish(&mut self, mut batches: Vec<Vec<u8>>, span: &Span) -> Result<Outcome, LinkError> {
        let Publisher { link, partitions } = &*self.publisher;
        // After any failure the connection is made anew, and the stream is checked with it.
        let (client, context) = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let connection = link.connect().await?;
                link.open(&connection.1, Some(*partitions)).await?;
                connection
            }
        };
        let room = client.server_info().max_payload.saturating_sub(ROOM_FOR_HEADERS);
        for batch in batches.iter_mut().filter(|batch| batch.len() > room) {
            *batch = if span.records == 1 { shortened(batch, room) } else { std::mem::take(batch) };
            if batch.len() > room {
                self.connection = Some((client, context));
                return Ok(Outcome::TooLarge("over the server's max_payload".into()));
            }
        }
        let sequence = span.end.number();
        let sendings =
            batches.into_iter().enumerate().filter(|(_, batch)| !batch.is_empty()).map(async |(partition, batch)| {
                let mut headers = HeaderMap::new();
                headers.insert(AGENT_HEADER, self.agent.as_str());
                headers.insert(SEQUENCE_HEADER, sequence.to_string());
                headers.insert(async_nats::header::NATS_MESSAGE_ID, format!("{}/{partition}/{sequence}", self.agent));
                context.publish_with_headers(link.subject(*partitions, partition), headers, batch.into()).await?.await
            });
        join_all(sendings).await.into_iter().try_for_each(|ack| ack.map(drop)).map_err(unavailable)?;
        self.connection = Some((client, context));
        Ok(Outcome::Delivered)
    }
}

impl delivery::Courier for Courier {
    /// Lines, by partition.
    type Load = Vec<Vec<u8>>;

    fn capacity(&self) -> Capacity {
        Capacity { bytes: 256 << 10, records: u64::MAX }
    }

    fn ready_at(&self) -> Option<Instant> {
        None
    }

    fn pack(&self, load: &mut Self::Load, lines: &[u8]) {
        const KEY_START: &[u8] = b"\"_fold\":{\"key\":\"";
        let partitions = self.publisher.partitions;
        load.resize_with(partitions as usize, Vec::new);
        for line in super::lines(lines) {
            // `_fold` is the last field, and inside a string its quotes would be escaped.
            let hex = memchr::memmem::rfind(line, KEY_START).and_then(|at| line[at + KEY_START.len()..].get(..32));
            let key = hex.and_then(|hex| Key::parse(str::from_utf8(hex).ok()?));
            let batch = &mut load
                [key.map_or_else(|| xxh3_64(line) as u32 % partitions, |key| key.partition(partitions)) as usize];
            batch.extend_from_slice(line);
            batch.push(b'\n');
        }
    }

    async fn send(&mut self, load: Self::Load, span: &Span) -> Outcome {
        self.publish(load, span).await.unwrap_or_else(|error| Outcome::failed(error.to_string()))
    }
}

/// A record that no message has room for still has to be counted, so it goes with its long values cut.
fn shortened(line: &[u8], room: usize) -> Vec<u8> {
    let (line, arena, clock, mut out) =
        (String::from_utf8_lossy(line), bumpalo::Bump::new(), Clock::default(), Vec::new());
    let mut record = Record::new(&arena, &clock);
    read_object(line.trim_end(), &mut record);
    let share = room / (8 * record.fields().len().max(1));
    record.edit(|field| match field.value.raw().len() > share && field.key != "_fold" {
        true => Some(Field { value: Value::Text(arena.alloc_str(&cut(field.value.text(&arena), share))), ..field }),
        false => Some(field),
    });
    record.write_line(&mut out);
    out
}
