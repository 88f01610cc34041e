//! The loop in the middle: deals blocks to workers, commits their results in order, and runs the timers.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, FutureExt, OptionFuture, ready};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::Error;
use super::commit::{Committer, Halt};
use super::outlet::{OUTBOX_ENDS, Outlet, Outlets, Port};
use super::work::{Plan, Work};
use super::workers::Workers;
use crate::fold::Table;
use crate::record::grouped;
use crate::sink::file::Cached;
use crate::source::{BLOCK_SIZE, Block, Pool};
use crate::state::Changes;

/// Handing a block smaller than this to another thread costs more than it saves.
const WORTH_A_WORKER: usize = 32 << 10;
/// The most that a power loss repeats, unless the state is large.
const SNAPSHOT_EVERY: Duration = Duration::from_secs(5);
const SNAPSHOT_FOR_RECEIPT: Duration = Duration::from_millis(200);
const LONGEST_JOURNAL: u64 = 16 << 20;

/// A new plan, or `None` only to reopen the outputs; and where to say how it went.
pub type Reload = (Option<Plan>, oneshot::Sender<Result<(), Error>>);
type Job = Either<JoinHandle<(Block, Work)>, futures_util::future::Ready<Result<(Block, Work), JoinError>>>;

pub struct Engine {
    plan: Arc<Plan>,
    committer: Committer,
    opener: Outlets,
    outlets: Vec<Outlet>,
    pool: Arc<Pool>,
    workers: Workers,
    jobs: VecDeque<Job>,
    spare: Vec<Work>,
    snapshots: Snapshots,
    releasing: Option<JoinHandle<()>>,
    /// Timers wait a moment after the start, so that no alert resolves before its backlog has been looked at.
    timers_from: Instant,
    next_report: Option<Instant>,
    has_warned_of_eviction: bool,
}

type Receipts = Vec<oneshot::Sender<()>>;

struct Snapshots {
    last: Instant,
    size: u64,
    is_due: bool,
    /// Those who wait for the next snapshot, and for the one that is being synced.
    receipts: Receipts,
    syncing: Option<(JoinHandle<io::Result<()>>, Receipts)>,
}

fn millis() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Engine {
    /// `is_exact` says whether the saved entries are those of the very last commit.
    pub fn new(
        plan: Plan,
        mut committer: Committer,
        mut opener: Outlets,
        pool: Arc<Pool>,
        is_exact: bool,
    ) -> Result<Self, Error> {
        if !is_exact {
            committer.saved.take::<String, u64>(OUTBOX_ENDS).for_each(drop);
        }
        let ports = plan
            .routes
            .iter()
            .map(|route| opener.prepare(route, Some(&committer.saved), millis()))
            .collect::<Result<_, _>>()?;
        opener.report_orphans();
        let now = Instant::now();
        let mut engine = Self {
            plan: Arc::new(plan),
            committer,
            opener,
            outlets: Vec::new(),
            pool,
            workers: Workers::new().map_err(|error| Error::Internal(error.to_string()))?,
            jobs: VecDeque::new(),
            spare: Vec::new(),
            snapshots: Snapshots { last: now, size: 0, is_due: false, receipts: Vec::new(), syncing: None },
            releasing: None,
            timers_from: now + Duration::from_millis(300),
            next_report: None,
            has_warned_of_eviction: false,
        };
        engine.connect(ports);
        Ok(engine)
    }

    /// Makes an outlet of each of the plan's routes. One that had the same name passes on its open groups.
    fn connect(&mut self, ports: Vec<Port>) {
        let (mut earlier, mut ends) = (std::mem::take(&mut self.outlets), Changes::default());
        for (route, port) in self.plan.routes.iter().zip(ports) {
            let kept =
                earlier.iter().position(|outlet| outlet.name == route.name).map(|index| earlier.swap_remove(index));
            let mut table =
                kept.map_or_else(|| Table::restore(&route.name, &mut self.committer.saved), |outlet| outlet.table);
            table.configure(route.folding.as_ref(), self.opener.follow);
            if let Port::Outbox(outbox) = &port {
                ends.put(OUTBOX_ENDS, &route.name, &outbox.end());
            }
            self.outlets.push(Outlet {
                name: route.name.clone(),
                table,
                port,
                metrics: self.opener.metrics.sink(&route.name),
                unreported_old: 0,
            });
        }
        self.committer.saved.record(&ends);
    }

    /// Runs until every source has ended.
    pub async fn run(
        mut self,
        mut blocks: mpsc::UnboundedReceiver<Block>,
        mut reloads: mpsc::Receiver<Reload>,
    ) -> Result<(), Halt> {
        self.committer.recover(&mut self.outlets).await?;
        let (mut has_sources, alarm) = (true, sleep_until(Instant::now()));
        tokio::pin!(alarm);
        while has_sources || !self.jobs.is_empty() {
            let is_paused =
                self.outlets.iter().any(|outlet| matches!(&outlet.port, Port::Outbox(outbox) if outbox.is_full()));
            let due = self.next_due();
            // Setting a timer is dear, and one that rings too early does no harm.
            if let Some(due) = due.filter(|&due| due < alarm.deadline() || alarm.is_elapsed()) {
                alarm.as_mut().reset(due);
            }
            tokio::select! {
                biased;
                () = &mut alarm, if due.is_some() => self.tick(is_paused).await?,
                Some((plan, done)) = reloads.recv() => drop(done.send(self.reload(plan).await?)),
                block = blocks.recv(), if has_sources => match block {
                    Some(block) => self.deal(block),
                    None => has_sources = false,
                },
                Some(finished) = OptionFuture::from(self.jobs.front_mut()), if !is_paused => self.commit(finished).await?,
                () = self.opener.drained.notified(), if is_paused => {}
                Some(synced) = OptionFuture::from(self.snapshots.syncing.as_mut().map(|(job, _)| job)) => self.snapshots.finish(synced),
            }
        }
        self.flush(|_| true).await?;
        self.report();
        self.opener.closing.cancel();
        self.snapshot_now().await?;
        if let Some(store) = &mut self.committer.store {
            store.clear_scratch();
        }
        // The deliveries go on, under the lock on the state directory.
        self.opener.tasks.keep((self.committer.store, self.opener.remotes));
        Ok(())
    }

    fn deal(&mut self, block: Block) {
        let (plan, mut work) = (Arc::clone(&self.plan), self.spare.pop().unwrap_or_default());
        let is_small = block.weight() < WORTH_A_WORKER || Workers::count() == 1;
        let job = move || {
            plan.run(&block, Timestamp::now(), &mut work);
            (block, work)
        };
        self.jobs.push_back(if is_small {
            ready(Ok(job())).right_future()
        } else {
            self.workers.spawn(job).left_future()
        });
    }

    async fn commit(&mut self, finished: Result<(Block, Work), JoinError>) -> Result<(), Halt> {
        self.jobs.pop_front();
        let (mut block, mut work) = finished.map_err(|panic| Halt::Failed(Error::Internal(panic.to_string())))?;
        let now = millis();
        self.opener.metrics.records_read.inc_by(work.records);
        for (outlet, output) in self.outlets.iter_mut().zip(&mut work.outputs) {
            outlet.table.merge(&output.batch, now, &mut output.lines);
            outlet.metrics.folded.inc_by(output.folded);
            outlet.metrics.filtered.inc_by(work.records - output.taken);
            outlet.metrics.too_old.inc_by(output.too_old);
            outlet.unreported_old += output.too_old;
            if output.too_old > 0 {
                self.next_report = Some(Instant::now() + Duration::from_millis(300));
            }
        }
        self.write(work, &block.changes, now).await?;
        self.snapshots.receipts.extend(block.receipt.take());
        self.pool.recycle(block);
        self.release_cached_output();
        Ok(())
    }

    /// Only with state, when the output is synced in any case. Nothing waits for it, so a slow disk holds up no commit.
    fn release_cached_output(&mut self) {
        if self.committer.store.is_none() || self.releasing.as_ref().is_some_and(|job| !job.is_finished()) {
            return;
        }
        let cached: Vec<_> = self.outlets.iter_mut().filter_map(Outlet::take_cached).collect();
        self.releasing = (!cached.is_empty()).then(|| spawn_blocking(|| cached.into_iter().for_each(Cached::release)));
    }

    async fn write(&mut self, work: Work, sources: &Changes, now: i64) -> Result<(), Halt> {
        let journalled = |committer: &Committer| committer.store.as_ref().map(|store| store.journal_length());
        let before = journalled(&self.committer);
        self.committer.commit(&mut self.outlets, &work.outputs, sources, now).await?;
        self.snapshots.is_due |= journalled(&self.committer) != before;
        self.spare.push(work);
        for outlet in &mut self.outlets {
            let activity = outlet.table.take_activity();
            outlet.metrics.filtered.inc_by(activity.silenced);
            outlet.metrics.groups.set(outlet.table.groups() as i64);
            if activity.evicted > 0 && !std::mem::replace(&mut self.has_warned_of_eviction, true) {
                warn!(
                    "the fold table is full, so a group may come out more than once; the counts still add up, and fold.max_bytes or --fold-memory gives it more room"
                );
            }
        }
        Ok(())
    }

    /// Commits whatever `emit` has each table put out.
    async fn emit(&mut self, mut emit: impl FnMut(&mut Outlet, i64, &mut Vec<u8>)) -> Result<(), Halt> {
        let (mut work, now) = (self.spare.pop().unwrap_or_default(), millis());
        work.reset(self.outlets.len());
        self.outlets
            .iter_mut()
            .zip(&mut work.outputs)
            .for_each(|(outlet, output)| emit(outlet, now, &mut output.lines));
        self.write(work, &Changes::kept_if(false), now).await
    }

    /// Lets out the open counts of the chosen sinks, a block's worth at a time.
    async fn flush(&mut self, is_chosen: impl Fn(&str) -> bool) -> Result<(), Halt> {
        let mut is_done = false;
        while !std::mem::replace(&mut is_done, true) {
            self.emit(|outlet, now, lines| {
                is_done &= !is_chosen(&outlet.name) || outlet.table.flush(now, BLOCK_SIZE, lines)
            })
            .await?;
        }
        Ok(())
    }

    fn fold_due(&self, now: Instant) -> Option<Instant> {
        let due = self.outlets.iter().filter_map(|outlet| outlet.table.next_due()).min()?;
        Some(
            (now + Duration::from_millis(due.saturating_sub(millis()).clamp(0, 60_000).cast_unsigned()))
                .max(self.timers_from),
        )
    }

    fn snapshot_due(&self) -> Option<Instant> {
        let (Snapshots { last, size, is_due, receipts, syncing }, store) =
            (&self.snapshots, self.committer.store.as_ref()?);
        // Writing a snapshot takes time in step with its size, so a large one is taken less often.
        let pause = match () {
            () if syncing.is_some() || (!is_due && receipts.is_empty()) => return None,
            () if store.journal_length() > LONGEST_JOURNAL.max(4 * size) => Duration::from_millis(100),
            () if !receipts.is_empty() => SNAPSHOT_FOR_RECEIPT + Duration::from_micros(size / 16),
            () => SNAPSHOT_EVERY + Duration::from_micros(*size),
        };
        Some(*last + pause)
    }

    fn next_due(&self) -> Option<Instant> {
        let (now, is_waiting) = (
            Instant::now(),
            self.opener
                .remotes
                .iter()
                .any(|(_, outbox, _)| outbox.metrics.outbox_records.get() > 0 || outbox.metrics.outbox_age.get() > 0),
        );
        let ages = is_waiting.then(|| now + Duration::from_secs(1));
        [self.fold_due(now), self.snapshot_due(), self.next_report, ages].into_iter().flatten().min()
    }

    async fn tick(&mut self, is_paused: bool) -> Result<(), Halt> {
        let now = Instant::now();
        self.opener.remotes.iter().for_each(|(_, outbox, _)| outbox.update_age(millis()));
        if is_paused {
            // While nothing is read, silence says nothing about an alert.
            self.timers_from = now + Duration::from_secs(1);
        } else if self.fold_due(now).is_some_and(|due| due <= now) {
            self.emit(|outlet, now, lines| outlet.table.tick(now, BLOCK_SIZE, lines)).await?;
        }
        if self.next_report.take_if(|due| *due <= now).is_some() {
            self.report();
        }
        if self.snapshot_due().is_some_and(|due| due <= now) {
            self.snapshots.last = now;
            match self.committer.begin_snapshot(&mut self.outlets) {
                Ok(Some((snapshot, outputs))) => {
                    (self.snapshots.size, self.snapshots.is_due) = (snapshot.length(), false);
                    self.snapshots.syncing = Some((
                        spawn_blocking(move || snapshot.make_durable(&outputs)),
                        std::mem::take(&mut self.snapshots.receipts),
                    ));
                }
                failed => self.snapshots.finish(Ok(failed.map(drop))),
            }
        }
        Ok(())
    }

    fn report(&mut self) {
        for outlet in self.outlets.iter_mut().filter(|outlet| outlet.unreported_old > 0) {
            info!(
                "sink {} left out {} record(s) older than max_age in files that were there at the first start",
                outlet.name,
                grouped(std::mem::take(&mut outlet.unreported_old))
            );
        }
    }

    async fn snapshot_now(&mut self) -> Result<(), Halt> {
        if let Some(synced) = OptionFuture::from(self.snapshots.syncing.as_mut().map(|(job, _)| job)).await {
            self.snapshots.finish(synced);
        }
        self.committer.snapshot_now(&mut self.outlets).await
    }

    /// The inner error is one that leaves everything as it was.
    async fn reload(&mut self, plan: Option<Plan>) -> Result<Result<(), Error>, Halt> {
        while let Some(finished) = OptionFuture::from(self.jobs.front_mut()).await {
            self.commit(finished).await?;
        }
        let is_new = plan.is_some();
        let plan = plan.map_or_else(|| Arc::clone(&self.plan), Arc::new);
        let ports = match plan.routes.iter().map(|route| self.opener.prepare(route, None, millis())).collect() {
            Ok(ports) => ports,
            Err(error) => return Ok(Err(error)),
        };
        self.flush(|name| plan.routes.iter().all(|route| route.name != name)).await?;
        // What the files that are about to be closed hold must be on disk before any later snapshot counts.
        self.snapshot_now().await?;
        self.plan = plan;
        self.plan.routes.iter().filter(|_| is_new).for_each(|route| self.opener.update(route));
        self.connect(ports);
        self.snapshot_now().await.map(Ok)
    }
}

impl Snapshots {
    fn finish(&mut self, synced: Result<io::Result<()>, JoinError>) {
        let receipts = self.syncing.take().map(|(_, receipts)| receipts).unwrap_or_default();
        match synced.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(()) => receipts.into_iter().for_each(|receipt| _ = receipt.send(())),
            Err(error) => {
                warn!(
                    "cannot write a snapshot of the state: {error}; it is tried again, and until then a power loss repeats more"
                );
                self.receipts.extend(receipts);
                self.is_due = true;
            }
        }
    }
}
