//! Wires the stages together, and is the only place that starts tasks.

mod commit;
mod engine;
mod outlet;
mod records;
mod supervise;
mod work;
mod workers;

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::error;

use crate::config::Config;
use crate::metrics::{self, Metrics};
use crate::record::grouped;
use crate::sink::Destination;
use crate::source::{self, Block, Phase, Pool};
use crate::state::{Changes, OpenError, Recovered, Store, new_id};
use commit::{Committer, Halt, Patience};
use engine::Engine;
use outlet::Outlets;
pub use records::{Record, convert_in_memory};
use supervise::Supervisor;
use work::Plan;
use workers::Workers;

/// Why a pipeline could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The state directory cannot be used.
    #[error(transparent)]
    State(Box<dyn std::error::Error + Send + Sync>),
    /// The address for metrics cannot be bound.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, #[source] io::Error),
    /// The settings contradict those of the rest of the fleet.
    #[error("{0}")]
    Fleet(String),
    /// A sink cannot be opened.
    #[error("sink {name}: {source}")]
    Sink {
        /// The sink's name.
        name: String,
        /// What went wrong.
        source: io::Error,
    },
    /// An output or the state cannot be written, in a pipeline that does not wait for that to pass.
    #[error("cannot write {what}: {source}")]
    Write {
        /// The file or directory.
        what: String,
        /// What went wrong.
        source: io::Error,
    },
    /// A stream of records ended, but not all input had been read or delivered.
    #[error("{} input(s) could not be read, and {} record(s) were not delivered", .0.unreadable_inputs, .0.undelivered)]
    Incomplete(Report),
    /// A fault in tailfold itself.
    #[error("internal error: {0}")]
    Internal(String),
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        Self::State(error.into())
    }
}

/// How a run went. The details have been logged through `tracing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Records read from all sources.
    pub records_read: u64,
    /// Inputs that could not be read, or not to their end.
    pub unreadable_inputs: u64,
    /// Records that are left in an outbox, were refused, or were dropped.
    pub undelivered: u64,
    /// The time for shutting down ran out before all was committed.
    pub timed_out: bool,
}

impl Report {
    /// Whether everything was read and delivered.
    pub fn is_complete(&self) -> bool {
        self.unreadable_inputs == 0 && self.undelivered == 0 && !self.timed_out
    }
}

/// Steers a running pipeline.
#[derive(Clone, Default)]
pub struct Control {
    stop: CancellationToken,
    reload: Arc<Notify>,
}

impl Control {
    /// Reads until the input is quiet, emits open counts, delivers and saves, all within `drain_timeout`.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Reads the configuration file again, if there is one, and reopens the outputs.
    pub fn reload(&self) {
        self.reload.notify_one();
    }
}

/// Sources, stages and sinks, ready to run on any tokio runtime that has I/O and time enabled.
pub struct Pipeline {
    config: Config,
    control: Control,
    metrics: Arc<Metrics>,
}

#[derive(Clone, Default)]
struct Tasks {
    tracker: TaskTracker,
    /// Ends every task at its next await.
    abort: CancellationToken,
    panicked: CancellationToken,
    kept: Arc<Mutex<Vec<Box<dyn Any + Send>>>>,
}

impl Tasks {
    /// Gives `task` a thread of its own, on which it may block for files.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (runtime, abort, panicked) = (Handle::current(), self.abort.clone(), self.panicked.clone());
        self.tracker.spawn_blocking(move || {
            // A source that has panicked must not pass for one that has ended.
            if runtime.block_on(AssertUnwindSafe(abort.run_until_cancelled(task)).catch_unwind()).is_err() {
                panicked.cancel();
                abort.cancel();
            }
        });
    }

    /// Holds `value` until the last task has ended.
    fn keep(&self, value: impl Any + Send) {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(value));
    }

    fn feed(
        &self,
        blocks: impl Stream<Item = Block> + Send + 'static,
        pool: &Arc<Pool>,
        engine: &mpsc::UnboundedSender<Block>,
    ) {
        let (pool, engine) = (Arc::clone(pool), engine.clone());
        // The channel needs no bound of its own: a source cannot get a block from the pool beyond its budget.
        self.spawn(blocks.for_each(move |block| {
            pool.send(&block);
            if block.is_empty() {
                pool.recycle(block)
            } else {
                drop(engine.send(block))
            }
            std::future::ready(())
        }));
    }
}

impl Pipeline {
    /// Nothing is opened until it runs.
    pub fn new(config: Config) -> Self {
        Self { config, control: Control::default(), metrics: Arc::default() }
    }

    /// A handle that can stop or reload it from elsewhere.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    pub(crate) fn metrics(&self) -> Arc<Metrics> {
        Arc::clone(&self.metrics)
    }

    /// Runs until the input ends or [`Control::stop`] has been carried out. Dropping the future ends it as a crash would.
    pub async fn run(self) -> Result<Report, Error> {
        let (Self { config, control, metrics }, tasks) = (self, Tasks::default());
        let _ends_with_us = tasks.abort.clone().drop_guard();
        let (store, Recovered { saved, was_damaged, is_exact }) = match &config.state_dir {
            Some(directory) => Store::open(directory).map(|(store, recovered)| (Some(store), recovered))?,
            None => (None, Recovered::default()),
        };
        if let Some(address) = config.listen {
            let listener =
                tokio::net::TcpListener::bind(address).await.map_err(|source| Error::Listen(address, source))?;
            tokio::spawn(tasks.abort.clone().run_until_cancelled_owned(metrics::serve(listener, Arc::clone(&metrics))));
        }
        let needs_home =
            store.is_none() && config.routes.iter().any(|route| matches!(route.destination, Destination::Remote(..)));
        let temporary = needs_home.then(|| tempfile::Builder::new().prefix("tailfold-").tempdir()).transpose();
        let temporary = temporary.map_err(|source| OpenError::Unusable { path: std::env::temp_dir(), source })?;
        let home = store
            .as_ref()
            .map(Store::directory)
            .or(temporary.as_ref().map(|it| it.path()))
            .map(ToOwned::to_owned)
            .unwrap_or_default();
        let state_id = store.as_ref().map_or_else(new_id, |store| store.id().to_owned());

        // More blocks than workers keep the cores busy. A daemon would rather be small.
        let blocks_in_flight = (Workers::count() + if config.follow { 2 } else { 4 }).min(10);
        let pool = Arc::new(Pool::new(blocks_in_flight, store.is_some()));
        let (phase, (to_engine, blocks), (reloads, reload_requests)) =
            (watch::Sender::new(Phase::Running), mpsc::unbounded_channel(), mpsc::channel(1));
        let context =
            source::Context { pool: Arc::clone(&pool), phase: phase.subscribe(), metrics: Arc::clone(&metrics) };
        let files = watch::Sender::new(Arc::new(config.sources.files.clone()));
        let pipes: Vec<_> = config.sources.pipes.iter().cloned().map(watch::Sender::new).collect();
        let mut sources: Vec<_> =
            pipes.iter().map(|pipe| source::pipe::blocks(pipe.subscribe(), context.clone()).boxed()).collect();
        if !config.sources.files.selections.is_empty() {
            sources.insert(0, source::file::blocks(files.subscribe(), &saved, was_damaged, context.clone()).boxed());
        }
        let conflict = Arc::new(std::sync::OnceLock::new());
        #[cfg(feature = "nats")]
        if let Some(subscription) = config.sources.nats.clone() {
            let dead_letters = crate::sink::dead_letters::DeadLetters::new(&home, "nats-source");
            let (conflict, control) = (Arc::clone(&conflict), control.clone());
            let blocks = source::nats::Aggregator::new(subscription, &state_id, dead_letters, &saved).blocks(context);
            let note = move |problem| conflict.set(problem).map(|()| control.stop());
            sources.push(blocks.filter_map(move |block| std::future::ready(block.map_err(&note).ok())).boxed());
        }

        let patience = Patience { waits: config.follow, abort: tasks.abort.clone() };
        let committer = Committer {
            changes: Changes::kept_if(store.is_some()),
            store,
            saved,
            patience,
            metrics: Arc::clone(&metrics),
        };
        let outlets = Outlets {
            home: home.clone(),
            state_id,
            follow: config.follow,
            patience: config.drain_timeout,
            metrics: Arc::clone(&metrics),
            tasks: tasks.clone(),
            closing: CancellationToken::new(),
            drained: Arc::default(),
            remotes: Vec::new(),
        };
        let engine = Engine::new(Plan::new(&config), committer, outlets, Arc::clone(&pool), is_exact)?;
        let (finished, outcome) = oneshot::channel();
        tasks.spawn(async move { drop(finished.send(engine.run(blocks, reload_requests).await)) });
        if config.follow {
            sources.into_iter().for_each(|source| tasks.feed(source, &pool, &to_engine));
        } else {
            // One after another, so that the output is the same every time.
            tasks.feed(futures_util::stream::iter(sources).flatten(), &pool, &to_engine);
        }
        drop(to_engine);

        let timed_out =
            match (Supervisor { config, control, metrics: &metrics, tasks: &tasks, phase, files, pipes, reloads })
                .run(outcome)
                .await
            {
                _ if tasks.panicked.is_cancelled() => return Err(Error::Internal("a task has panicked".into())),
                Err(Halt::Closed) => {
                    return Ok(Report { records_read: metrics.records_read.get(), ..Report::default() });
                }
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Aborted) => true,
                Ok(()) => false,
            };
        let report = report(&metrics, &home, timed_out);
        if report.undelivered > 0 {
            temporary.map(tempfile::TempDir::keep);
        }
        conflict.get().cloned().map_or(Ok(report), |conflict| Err(Error::Fleet(conflict)))
    }
}

fn report(metrics: &Metrics, home: &std::path::Path, timed_out: bool) -> Report {
    if timed_out {
        error!(
            "gave up before all input was committed, because an output took nothing; files are read on from their saved positions, if there is a state directory"
        );
    }
    let mut undelivered = 0;
    for (name, sink) in metrics.known_sinks().iter() {
        let waiting = sink.outbox_records.get().cast_unsigned();
        if waiting > 0 {
            error!(
                "{} record(s) for sink {name} were not delivered: they stay in the outbox, and a run with the state directory {} sends them",
                grouped(waiting),
                home.display()
            );
        }
        undelivered += waiting + sink.dead_lettered.get() + sink.dropped.get();
    }
    Report {
        records_read: metrics.records_read.get(),
        unreadable_inputs: metrics.unreadable_inputs.get(),
        undelivered,
        timed_out,
    }
}
