//! An aggregator's input: what agents have published, each batch counted exactly once.
//!
//! The highest sequence of each agent is committed with the counts, and a message is acknowledged only when that commit
//! is on disk. This rests on taking a partition's messages in order, so on any gap its consumer is made anew.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::context::ConsumerInfoErrorKind;
use async_nats::jetstream::{Message, stream};
use async_nats::{Client, Subject};
use async_stream::{stream, try_stream};
use foldhash::HashMap;
use futures_util::stream::{BoxStream, select_all};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::{error, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::{Block, Context, Origin, Phase};
use crate::parse::Dialect;
use crate::parse::frame::Shape;
use crate::record::json::is_object;
use crate::sink::dead_letters::DeadLetters;
use crate::sink::nats::{AGENT_HEADER, Link, LinkError, SEQUENCE_HEADER, unavailable};
use crate::state::Saved;

const SPACE: &str = "fleet";
/// After this long without its aggregator, a partition may be taken by another.
const CLAIM_LAPSES: Duration = Duration::from_secs(120);
/// An agent that has been silent for this many days is forgotten.
const REMEMBERED_DAYS: i64 = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub link: Link,
    pub partitions: Option<u32>,
    /// Empty is all of them.
    pub take: Vec<u32>,
}

type Messages = BoxStream<'static, Result<(u32, Message), LinkError>>;

pub struct Aggregator {
    subscription: Subscription,
    owner: String,
    dead_letters: DeadLetters,
    dialect: Arc<Dialect>,
    /// For each agent and partition, the highest sequence counted and the day on which it was.
    highest: HashMap<(u64, u32), (u64, i64)>,
    pruned_on: i64,
}

impl Aggregator {
    pub fn new(subscription: Subscription, state_id: &str, dead_letters: DeadLetters, saved: &Saved) -> Self {
        let (owner, highest) = (format!("tailfold aggregator {state_id}"), saved.get(SPACE).collect());
        Self { subscription, owner, dead_letters, dialect: Arc::default(), highest, pruned_on: 0 }
    }

    async fn subscribe(&self) -> Result<(Client, Messages), LinkError> {
        let Subscription { link, partitions, take } = &self.subscription;
        let (client, context) = link.connect().await?;
        let (stream, partitions) = link.open(&context, *partitions).await?;
        if let Some(beyond) = take.iter().find(|&&partition| partition >= partitions) {
            let name = &link.stream;
            return Err(LinkError::Conflict(format!(
                "`take` names partition {beyond}, but stream {name} has {partitions} partitions, counted from 0"
            )));
        }
        let mut consumers = Vec::new();
        for partition in (0..partitions).filter(|partition| take.is_empty() || take.contains(partition)) {
            consumers.push(self.claim(&stream, partitions, partition).await?);
        }
        Ok((client, select_all(consumers).boxed()))
    }

    /// A work queue keeps what was not acknowledged, so a new consumer starts with that, in order.
    async fn claim(&self, stream: &stream::Stream, partitions: u32, partition: u32) -> Result<Messages, LinkError> {
        let (name, link) = (format!("tailfold-{partition}"), &self.subscription.link);
        match stream.consumer_info(&name).await {
            Ok(info) if info.config.description.as_ref() == Some(&self.owner) => {
                stream.delete_consumer(&name).await.map_err(unavailable)?;
            }
            Ok(info) => {
                return Err(LinkError::Conflict(format!(
                    "partition {partition} of stream {} already has another aggregator ({}): give each its own `take`; if that one is gone for good, its claim lapses in {} s",
                    link.stream,
                    info.config.description.unwrap_or_default(),
                    CLAIM_LAPSES.as_secs(),
                )));
            }
            Err(error) if error.kind() == ConsumerInfoErrorKind::NotFound => {}
            Err(error) => return Err(unavailable(error)),
        }
        let config = pull::Config {
            durable_name: Some(name),
            description: Some(self.owner.clone()),
            filter_subject: link.subject(partitions, partition),
            ack_policy: AckPolicy::Explicit,
            ack_wait: Duration::from_secs(10),
            max_ack_pending: 20_000,
            inactive_threshold: CLAIM_LAPSES,
            ..pull::Config::default()
        };
        let consumer = stream.create_consumer(config).await.map_err(unavailable)?;
        let owner = self.owner.clone();
        Ok(Box::pin(try_stream! {
            let pull = consumer.stream().max_messages_per_batch(64).expires(Duration::from_secs(2));
            let (mut messages, mut expected) = (pull.messages().await.map_err(unavailable)?, 1);
            loop {
                let Ok(message) = timeout(Duration::from_secs(3), messages.next()).await else {
                    // Silence may also mean that the consumer is gone, or that two aggregators claimed it at once.
                    let info = consumer.get_info().await.map_err(unavailable)?;
                    if info.config.description.as_ref() != Some(&owner) || info.num_pending > 0 && info.num_waiting == 0 {
                        Err(unavailable("a consumer has changed"))?;
                    }
                    continue;
                };
                let message = message.ok_or_else(|| unavailable("a consumer has ended"))?.map_err(unavailable)?;
                if message.info().map_err(unavailable)?.consumer_sequence != expected {
                    Err(unavailable("a message was lost on the way and is fetched again"))?;
                }
                expected += 1;
                yield (partition, message);
            }
        }))
    }

    /// Frames a message's records into `block`, unless they have been counted before.
    fn accept(&mut self, partition: u32, message: &Message, block: &mut Block) -> std::io::Result<()> {
        let header = |name| Some(message.headers.as_ref()?.get(name)?.as_str());
        let sender =
            header(AGENT_HEADER).zip(header(SEQUENCE_HEADER).and_then(|sequence| sequence.parse::<u64>().ok()));
        let lines = simdutf8::basic::from_utf8(&message.payload)
            .ok()
            .filter(|text| text.lines().all(|line| is_object(line.as_bytes())));
        let Some(((agent, sequence), lines)) = sender.zip(lines) else {
            warn!("a malformed message on {} is kept in {}", message.subject, self.dead_letters.path.display());
            return self.dead_letters.add(&message.payload, "not a batch from a tailfold agent");
        };
        let (agent, today) = (xxh3_64(agent.as_bytes()), jiff::Timestamp::now().as_second() / 86_400);
        if self.highest.get(&(agent, partition)).is_some_and(|&(highest, _)| sequence <= highest) {
            return Ok(());
        }
        self.highest.insert((agent, partition), (sequence, today));
        block.changes.put(SPACE, &(agent, partition), &(sequence, today));
        if std::mem::replace(&mut self.pruned_on, today) != today {
            let silent = self.highest.extract_if(|_, (_, day)| *day < today - REMEMBERED_DAYS);
            silent.for_each(|(id, _)| block.changes.delete(SPACE, &id));
        }
        let origin = Arc::new(Origin { dialect: Arc::clone(&self.dialect), agent: Some(agent), ..Origin::default() });
        block.frame(0, &origin, None, |_, out| {
            lines.lines().for_each(|line| out.push(line.as_bytes(), Shape::Line, None))
        });
        Ok(())
    }

    /// Ends with an error only if the fleet's settings contradict each other.
    pub fn blocks(mut self, mut context: Context) -> impl Stream<Item = Result<Block, String>> {
        stream! {
            let (mut receipts, mut failures) = (Receipts::default(), 0_u32);
            'connections: while *context.phase.borrow() == Phase::Running {
                let subscribed = tokio::select! {
                    subscribed = self.subscribe() => subscribed,
                    _ = context.phase.changed() => break,
                };
                let failure = match subscribed {
                    Err(failure) => failure,
                    Ok((client, mut messages)) => 'messages: loop {
                        let mut next = tokio::select! {
                            biased;
                            _ = context.phase.changed() => break 'connections,
                            () = receipts.acknowledge_next(), if !receipts.0.is_empty() => continue,
                            next = messages.next() => next,
                        };
                        let (mut block, mut replies, mut failure) = (context.pool.take().await, Vec::new(), None);
                        while let Some(message) = next.take() {
                            let accepted = message.and_then(|(partition, message)| {
                                context.metrics.bytes_read.inc_by(message.payload.len() as u64);
                                self.accept(partition, &message, &mut block).map(|()| message.reply.clone()).map_err(unavailable)
                            });
                            match accepted {
                                Ok(reply) => replies.extend(reply),
                                Err(error) => failure = Some(error),
                            }
                            next = if failure.is_some() || block.is_full() { None } else { messages.next().now_or_never().flatten() };
                        }
                        let (receipt, synced) = oneshot::channel();
                        block.receipt = Some(receipt);
                        receipts.0.push_back((synced, client.clone(), replies));
                        yield Ok(block);
                        match failure {
                            Some(failure) => break 'messages failure,
                            None => failures = 0,
                        }
                    },
                };
                if let LinkError::Conflict(conflict) = failure {
                    yield Err(conflict);
                    break;
                }
                failures += 1;
                if failures.is_power_of_two() && failures >= 4 {
                    error!("cannot read stream {} and will keep trying: {failure}", self.subscription.link.stream);
                }
                receipts.acknowledge_all().await;
                sleep(Duration::from_millis(100 << failures.min(4))).await;
            }
            receipts.acknowledge_all().await;
        }
    }
}

/// Messages that wait for their commit to reach the disk. One that is never acknowledged comes again and is skipped.
#[derive(Default)]
struct Receipts(VecDeque<(oneshot::Receiver<()>, Client, Vec<Subject>)>);

impl Receipts {
    async fn acknowledge_next(&mut self) {
        let Some((synced, ..)) = self.0.front_mut() else { return };
        let is_synced = synced.await.is_ok();
        let Some((_, client, replies)) = self.0.pop_front().filter(|_| is_synced) else { return };
        for reply in replies {
            let _ = client.publish(reply, "+ACK".into()).await;
        }
    }

    async fn acknowledge_all(&mut self) {
        let client = self.0.back().map(|(_, client, _)| client.clone());
        let all = async {
            while !self.0.is_empty() {
                self.acknowledge_next().await;
            }
            client?.flush().await.ok()
        };
        let _ = timeout(Duration::from_secs(2), all).await;
        self.0.clear();
    }
}
