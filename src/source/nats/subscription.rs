//! Claims partitions and yields the messages of each in order, through whatever happens to the cluster.
//!
//! Each partition recovers by itself. With a server down, a new consumer may need ten seconds to elect its leader, so
//! partitions that had to be ready all at once would hardly ever be.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{ConsumerInfoError, ConsumerInfoErrorKind};
use async_nats::{Client, Message, jetstream};
use async_stream::{stream, try_stream};
use futures_util::stream::select_all;
use futures_util::{Stream, StreamExt};
use tokio::time::{sleep, timeout};
use tracing::error;

use crate::sink::nats::{Link, LinkError, unavailable};

/// After this long without its aggregator, a partition may be taken by another.
const CLAIM_LAPSES: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub link: Link,
    pub partitions: Option<u32>,
    /// Empty is all of them.
    pub take: Vec<u32>,
}

pub struct Delivery {
    pub partition: u32,
    pub message: Message,
    /// Carries the acknowledgement.
    pub client: Arc<Client>,
}

impl Subscription {
    /// Goes on for ever. An error says how the fleet's settings contradict each other.
    pub fn deliveries(self, owner: String) -> impl Stream<Item = Result<Delivery, String>> {
        try_stream! {
            let mut failures = 0;
            let (client, context, partitions) = loop {
                match self.connect().await {
                    Ok(connected) => break connected,
                    Err(failure) => self.pause_after(failure, &mut failures).await?,
                }
            };
            let session = Session { subscription: &self, owner, client: Arc::new(client), context, partitions };
            let taken = (0..partitions).filter(|partition| self.take.is_empty() || self.take.contains(partition));
            for await delivery in select_all(taken.map(|partition| session.follow(partition).boxed())) {
                yield delivery?;
            }
        }
    }

    async fn connect(&self) -> Result<(Client, jetstream::Context, u32), LinkError> {
        let (client, context) = self.link.connect().await?;
        let (_, partitions) = self.link.open(&context, self.partitions).await?;
        match self.take.iter().find(|&&partition| partition >= partitions) {
            Some(beyond) => Err(LinkError::Conflict(format!(
                "`take` names partition {beyond}, but stream {} has {partitions} partitions, counted from 0",
                self.link.stream
            ))),
            None => Ok((client, context, partitions)),
        }
    }

    /// Waits until the next attempt is due, unless no attempt can succeed.
    async fn pause_after(&self, failure: LinkError, failures: &mut u32) -> Result<(), String> {
        if let LinkError::Conflict(conflict) = failure {
            return Err(conflict);
        }
        *failures += 1;
        if failures.is_power_of_two() && *failures >= 4 {
            error!("cannot read stream {} and will keep trying: {failure}", self.link.stream);
        }
        sleep(Duration::from_millis(100 << (*failures).min(4))).await;
        Ok(())
    }
}

/// A connection, which its client renews whenever it breaks.
struct Session<'s> {
    subscription: &'s Subscription,
    owner: String,
    client: Arc<Client>,
    context: jetstream::Context,
    partitions: u32,
}

impl Session<'_> {
    fn follow(&self, partition: u32) -> impl Stream<Item = Result<Delivery, String>> {
        stream! {
            let mut failures = 0;
            loop {
                let mut messages = pin!(self.until_gap(partition));
                while let Some(message) = messages.next().await {
                    match message {
                        Ok(message) => {
                            failures = 0;
                            yield Ok(Delivery { partition, message, client: Arc::clone(&self.client) });
                        }
                        Err(failure) => if let Err(conflict) = self.subscription.pause_after(failure, &mut failures).await {
                            yield Err(conflict);
                            return;
                        },
                    }
                }
            }
        }
    }

    /// The partition's messages from the oldest that is not acknowledged, up to the first error.
    fn until_gap(&self, partition: u32) -> impl Stream<Item = Result<Message, LinkError>> {
        try_stream! {
            let consumer = self.claim(partition).await?;
            let mut delivered = consumer.cached_info().delivered.consumer_sequence;
            let pull = consumer.stream().max_messages_per_batch(64).expires(Duration::from_secs(2));
            let mut messages = pull.messages().await.map_err(unavailable)?;
            loop {
                let Ok(message) = timeout(Duration::from_secs(3), messages.next()).await else {
                    // Silence may also mean that the consumer is gone, or that two aggregators claimed it at once.
                    let info = consumer.get_info().await.map_err(unavailable)?;
                    let is_neglected = info.num_pending > 0 && info.num_waiting == 0;
                    if is_neglected || info.config.description.as_ref() != Some(&self.owner) {
                        Err(unavailable("a consumer has changed"))?;
                    }
                    continue;
                };
                let message = message.ok_or_else(|| unavailable("a consumer has ended"))?.map_err(unavailable)?;
                delivered += 1;
                if message.info().map_err(unavailable)?.consumer_sequence != delivered {
                    Err(unavailable("a message was lost on the way and is fetched again"))?;
                }
                yield message.message;
            }
        }
    }

    /// A consumer with messages outstanding would bring them again late and out of order, so it is made anew.
    /// A work queue has kept them.
    async fn claim(&self, partition: u32) -> Result<PullConsumer, LinkError> {
        let (name, link) = (format!("tailfold-{partition}"), &self.subscription.link);
        let (stream, partitions) = link.open(&self.context, self.subscription.partitions).await?;
        if partitions != self.partitions {
            return Err(LinkError::Conflict(format!(
                "stream {} was made anew with {partitions} partitions: check `take` and start again",
                link.stream
            )));
        }
        match stream.get_consumer::<pull::Config>(&name).await {
            Ok(consumer) => {
                let info = consumer.cached_info();
                if info.config.description.as_ref() != Some(&self.owner) {
                    return Err(LinkError::Conflict(format!(
                        "partition {partition} of stream {} already has another aggregator ({}): give each its own `take`; if that one is gone for good, its claim lapses in {} s",
                        link.stream,
                        info.config.description.as_deref().unwrap_or_default(),
                        CLAIM_LAPSES.as_secs(),
                    )));
                }
                if info.num_ack_pending == 0 {
                    return Ok(consumer);
                }
                stream.delete_consumer(&name).await.map_err(unavailable)?;
            }
            Err(error)
                if error
                    .downcast_ref::<ConsumerInfoError>()
                    .is_some_and(|error| error.kind() == ConsumerInfoErrorKind::NotFound) => {}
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
        stream.create_consumer(config).await.map_err(unavailable)
    }
}
