//! An aggregator's input: what agents have published, each batch counted exactly once.
//!
//! The highest sequence of each agent is committed with the counts, and a message is acknowledged only when that commit
//! is on disk. This rests on taking each partition's messages in order, which [`subscription`] sees to.

mod subscription;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, Message, Subject};
use async_stream::stream;
use foldhash::HashMap;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::{error, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::{Block, Context, Origin, Phase};
use crate::parse::Dialect;
use crate::parse::frame::Shape;
use crate::record::json::is_object;
use crate::sink::dead_letters::DeadLetters;
use crate::sink::nats::{AGENT_HEADER, SEQUENCE_HEADER};
use crate::state::Saved;
use subscription::Delivery;
pub use subscription::Subscription;

const SPACE: &str = "fleet";
/// An agent that has been silent for this many days is forgotten.
const REMEMBERED_DAYS: i64 = 30;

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
            let mut deliveries = self.subscription.clone().deliveries(self.owner.clone()).boxed();
            let (mut receipts, mut conflict) = (Receipts::default(), None);
            while conflict.is_none() && *context.phase.borrow() == Phase::Running {
                let mut next = tokio::select! {
                    biased;
                    _ = context.phase.changed() => break,
                    () = receipts.acknowledge_next(), if !receipts.0.is_empty() => continue,
                    next = deliveries.next() => next,
                };
                let (mut block, mut replies) = (context.pool.take().await, Vec::new());
                while let Some(delivery) = next.take() {
                    let Ok(Delivery { partition, message, client }) = delivery.map_err(|text| conflict = Some(text)) else { break };
                    context.metrics.bytes_read.inc_by(message.payload.len() as u64);
                    match self.accept(partition, &message, &mut block) {
                        Ok(()) => replies.extend(message.reply.map(|reply| (client, reply))),
                        // It comes again, and the place of a malformed message in the order does not matter.
                        Err(error) => error!("cannot write {} and will keep trying: {error}", self.dead_letters.path.display()),
                    }
                    next = if block.is_full() { None } else { deliveries.next().now_or_never().flatten() };
                }
                let (receipt, synced) = oneshot::channel();
                block.receipt = Some(receipt);
                receipts.0.push_back((synced, replies));
                yield Ok(block);
            }
            receipts.acknowledge_all().await;
            if let Some(conflict) = conflict {
                yield Err(conflict);
            }
        }
    }
}

/// Messages that wait for their commit to reach the disk. One that is never acknowledged comes again and is skipped.
#[derive(Default)]
struct Receipts(VecDeque<(oneshot::Receiver<()>, Vec<Reply>)>);

type Reply = (Arc<Client>, Subject);

impl Receipts {
    async fn acknowledge_next(&mut self) {
        let Some((synced, ..)) = self.0.front_mut() else { return };
        let is_synced = synced.await.is_ok();
        let Some((_, replies)) = self.0.pop_front().filter(|_| is_synced) else { return };
        for (client, reply) in replies {
            let _ = client.publish(reply, "+ACK".into()).await;
        }
    }

    async fn acknowledge_all(mut self) {
        let client = self.0.iter().find_map(|(_, replies)| replies.first()).map(|(client, _)| Arc::clone(client));
        let all = async {
            while !self.0.is_empty() {
                self.acknowledge_next().await;
            }
            client?.flush().await.ok()
        };
        let _ = timeout(Duration::from_secs(2), all).await;
    }
}
