//! Empties an outbox: one request at a time, in order, each retried unchanged until it is taken or refused for good.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::dead_letters::DeadLetters;
use super::outbox::{Capacity, Span};
use super::{Outbox, Remote, webhook};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A receiver that asks for more is taken to be mistaken.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A sink that has failed for this long is reported as stalled, which a passing error is not.
const STALLED_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Delivered,
    /// These records will never be taken.
    Refused(String),
    /// Fewer at once may be.
    TooLarge(String),
    Failed {
        reason: String,
        retry_after: Option<Duration>,
    },
}

impl Outcome {
    pub fn failed(reason: impl Into<String>) -> Self {
        Self::Failed { reason: reason.into(), retry_after: None }
    }
}

/// Who sends. It is the same after a restart.
#[derive(Clone, Debug)]
pub struct Sender {
    pub state_id: String,
    pub sink: String,
}

/// Carries records to one kind of receiver.
pub trait Courier {
    type Load: Default;

    fn capacity(&self) -> Capacity;

    /// When the next request may be made.
    fn ready_at(&self) -> Option<Instant>;

    fn pack(&self, load: &mut Self::Load, lines: &[u8]);

    /// The same span must give the same request.
    async fn send(&mut self, load: Self::Load, span: &Span) -> Outcome;
}

pub struct Delivery {
    pub sender: Sender,
    pub outbox: Arc<Outbox>,
    pub dead_letters: DeadLetters,
    /// Tells the committer that there is room again.
    pub drained: Arc<Notify>,
    /// Nothing more will be put into the outbox.
    pub closing: CancellationToken,
    /// How long to go without progress before giving up, once no more input can be taken.
    pub patience: Duration,
    /// A daemon waits for as long as it takes when its outbox is full; a conversion does not.
    pub waits_when_full: bool,
}

#[derive(Default)]
struct Trouble {
    since: Option<Instant>,
    attempts: u32,
    was_reported: bool,
}

impl Delivery {
    /// Runs until the outbox is closed and empty, or until it gives up. A reload changes `remote` between requests.
    pub async fn run(self, mut remote: watch::Receiver<Remote>) {
        loop {
            let current = remote.borrow_and_update().clone();
            let is_done = match current {
                Remote::Webhook(webhook) => {
                    self.deliver(webhook::Poster::new(webhook, self.sender.clone()), &mut remote).await
                }
                #[cfg(feature = "nats")]
                Remote::Nats(publisher) => {
                    self.deliver(super::nats::Courier::new(publisher, &self.sender), &mut remote).await
                }
            };
            if is_done {
                return;
            }
        }
    }

    /// Returns false if the settings have changed.
    async fn deliver(&self, mut courier: impl Courier, remote: &mut watch::Receiver<Remote>) -> bool {
        let (mut capacity, mut trouble, mut is_closing) = (courier.capacity(), Trouble::default(), false);
        let mut retry_at = Instant::now();
        loop {
            let gives_up = is_closing || (!self.waits_when_full && self.outbox.is_full());
            let asked = Duration::from_millis(
                (self.outbox.not_before() - Timestamp::now().as_millisecond()).try_into().unwrap_or(0),
            );
            let due = retry_at.max(Instant::now() + asked).max(courier.ready_at().unwrap_or(retry_at));
            let deadline = trouble.since.filter(|_| gives_up).map(|since| since + self.patience);
            let has_work = self.outbox.waiting() > 0;
            if is_closing && !has_work {
                return true;
            }
            tokio::select! {
                biased;
                changed = remote.changed() => return changed.is_err(),
                () = self.closing.cancelled(), if !is_closing => (is_closing, retry_at, trouble.attempts) = (true, Instant::now(), 0),
                () = sleep_until(deadline.unwrap_or(due)), if deadline.is_some() => return true,
                () = self.outbox.arrived.notified(), if !has_work => {}
                () = async { if due > Instant::now() { sleep_until(due).await } }, if has_work => {
                    let began = Instant::now();
                    let attempt = self.attempt(&mut courier, &mut capacity);
                    let outcome = tokio::select! {
                        outcome = attempt => outcome.unwrap_or_else(|error| Outcome::failed(format!("its outbox cannot be used: {error}"))),
                        () = self.report_stall(trouble.since) => continue,
                    };
                    retry_at = Instant::now() + self.note(outcome, began, &mut trouble);
                }
            }
        }
    }

    /// Marks the sink as stalled while a request hangs. Never ends.
    async fn report_stall(&self, failing_since: Option<Instant>) {
        sleep(if failing_since.is_some() { STALLED_AFTER } else { 10 * STALLED_AFTER }).await;
        self.outbox.metrics.stalled.set(1);
        std::future::pending().await
    }

    async fn attempt<C: Courier>(&self, courier: &mut C, capacity: &mut Capacity) -> io::Result<Outcome> {
        let (mut load, metrics) = (C::Load::default(), &self.outbox.metrics);
        let span = self.outbox.walk(*capacity, |lines| courier.pack(&mut load, lines))?;
        self.outbox.seal(Some(&span))?;
        crate::state::crash_point();
        let outcome = if span.records == 0 { Outcome::Delivered } else { courier.send(load, &span).await };
        crate::state::crash_point();
        match &outcome {
            Outcome::Failed { retry_after, .. } => {
                if let Some(wait) = retry_after {
                    let wait = (*wait).min(LONGEST_RETRY_AFTER).as_millis() as i64;
                    self.outbox.wait_until(Timestamp::now().as_millisecond() + wait + 1)?;
                }
                return Ok(outcome);
            }
            Outcome::TooLarge(_) if span.records > 1 => {
                capacity.bytes = span.bytes / 2;
                return self.outbox.seal(None).map(|()| outcome);
            }
            Outcome::TooLarge(reason) | Outcome::Refused(reason) => {
                let mut written = Ok(());
                self.outbox.walk(*capacity, |lines| {
                    written =
                        std::mem::replace(&mut written, Ok(())).and_then(|()| self.dead_letters.add(lines, reason))
                })?;
                written?;
                metrics.dead_lettered.inc_by(span.records);
                let (sink, path) = (&self.sender.sink, self.dead_letters.path.display());
                error!("sink {sink} refused {} record(s) ({reason}): they are kept in {path}", span.records);
                // One oversize record says nothing about how many ordinary ones fit.
                *capacity = courier.capacity();
            }
            Outcome::Delivered => drop(metrics.delivered.inc_by(span.records)),
        }
        self.outbox.settle(&span)?;
        self.drained.notify_one();
        Ok(outcome)
    }

    /// Reports on an attempt, and says how long to wait before the next.
    fn note(&self, outcome: Outcome, began: Instant, trouble: &mut Trouble) -> Duration {
        let (sink, metrics) = (&self.sender.sink, &self.outbox.metrics);
        let Outcome::Failed { reason, retry_after } = outcome else {
            if std::mem::take(trouble).was_reported {
                info!("sink {sink} is delivering again");
            }
            metrics.stalled.set(0);
            return Duration::ZERO;
        };
        let failing_for = trouble.since.get_or_insert(began).elapsed();
        metrics.failures.inc();
        metrics
            .stalled
            .set((failing_for + retry_after.unwrap_or_default() >= STALLED_AFTER || trouble.attempts >= 2).into());
        // A single failure is what retries are for. After that, report less and less often.
        trouble.attempts += 1;
        if trouble.attempts > 1
            && (trouble.attempts.is_power_of_two() && (!trouble.was_reported || trouble.attempts > 8))
        {
            trouble.was_reported = true;
            warn!(
                "sink {sink} is failing ({reason}): its {} record(s) are kept and retried; check its address and credentials",
                self.outbox.waiting()
            );
        }
        backoff(trouble.attempts, fastrand::f64())
    }
}

/// Between half and all of a delay that doubles with each attempt.
fn backoff(attempts: u32, chance: f64) -> Duration {
    (FIRST_RETRY * (1 << (attempts - 1).min(16))).min(LONGEST_RETRY).mul_f64(0.5 + chance / 2.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn retries_double_from_a_quarter_of_a_second_to_a_minute() {
        let delays = |chance| [1, 2, 3, 9, 1000].map(|attempts| super::backoff(attempts, chance).as_millis());
        assert_eq!([delays(0.0), delays(1.0)], [[125, 250, 500, 30_000, 30_000], [250, 500, 1000, 60_000, 60_000]]);
    }
}
