//! Watches over a running pipeline: asks it to stop, holds it to its deadline, and reloads its settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until, timeout};
use tracing::{error, info};

use super::commit::Halt;
use super::engine::Reload;
use super::work::Plan;
use super::{Control, Error, Tasks};
use crate::config::Config;
use crate::metrics::Metrics;
use crate::sink::Destination;
use crate::source::Phase;
use crate::source::file::Files;
use crate::source::pipe::Pipe;
use crate::state::FileId;

const LOOK_EVERY: Duration = Duration::from_millis(400);
const LONGEST_LAST_WORDS: Duration = Duration::from_secs(5);
/// The part of `drain_timeout` that is kept for tasks to end in.
const GRACE: Duration = Duration::from_millis(300);

pub struct Supervisor<'s> {
    pub config: Config,
    pub control: Control,
    pub metrics: &'s Metrics,
    pub tasks: &'s Tasks,
    pub phase: watch::Sender<Phase>,
    pub files: watch::Sender<Arc<Files>>,
    pub pipes: Vec<watch::Sender<Pipe>>,
    pub reloads: mpsc::Sender<Reload>,
}

/// Links are followed, so the swap of a ConfigMap's `..data` shows as a change.
type Stamps = Vec<Option<(FileId, u64, SystemTime)>>;

fn stamps(paths: &[PathBuf]) -> Stamps {
    paths
        .iter()
        .map(|path| path.metadata().ok().and_then(|it| Some((FileId::of(&it), it.len(), it.modified().ok()?))))
        .collect()
}

impl Supervisor<'_> {
    pub async fn run(mut self, mut engine: oneshot::Receiver<Result<(), Halt>>) -> Result<(), Halt> {
        let (mut looks, mut deadline, mut outcome) = (interval(LOOK_EVERY), None, None);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut loaded, mut last_seen) = (stamps(&self.config.read_from), Stamps::new());
        let mut reloading = None::<(Option<Config>, oneshot::Receiver<Result<(), Error>>)>;
        self.tasks.tracker.close();
        loop {
            let is_running = outcome.is_none() && *self.phase.borrow() == Phase::Running;
            let has_things_to_watch =
                self.config.until_file.is_some() || (self.config.follow && self.config.file.is_some());
            let mut wants_reload = false;
            tokio::select! {
                ended = &mut engine, if outcome.is_none() => match ended {
                    Ok(Ok(())) => outcome = Some(Ok(())),
                    Ok(Err(halt)) => break self.abort(Err(halt)).await,
                    Err(_) => break self.abort(Err(Halt::Aborted)).await,
                },
                () = self.tasks.tracker.wait(), if outcome.is_some() => break Ok(()),
                () = self.control.stop.cancelled(), if deadline.is_none() => {
                    let (now, drain_timeout) = (Instant::now(), self.config.drain_timeout);
                    self.phase.send_replace(Phase::Stopping { until: (now + LONGEST_LAST_WORDS.min(drain_timeout / 3)).into() });
                    deadline = Some(now + drain_timeout - GRACE.min(drain_timeout / 4));
                }
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => break self.abort(outcome.unwrap_or(Err(Halt::Aborted))).await,
                () = self.control.reload.notified(), if is_running && reloading.is_none() => wants_reload = true,
                Some(done) = OptionFuture::from(reloading.as_mut().map(|(_, done)| done)) => {
                    if let (Some((config, _)), Ok(done)) = (reloading.take(), done) {
                        self.finish_reload(done.map(|()| config).map_err(|error| error.to_string()));
                        loaded = if loaded.len() == self.config.read_from.len() { loaded } else { stamps(&self.config.read_from) };
                    }
                }
                _ = looks.tick(), if is_running && has_things_to_watch => {
                    if self.config.until_file.as_ref().is_some_and(|path| path.exists()) {
                        self.phase.send_replace(Phase::Finishing);
                    }
                    // A file that has changed since the last look may be half written.
                    let seen = stamps(&self.config.read_from);
                    wants_reload = self.config.file.is_some() && reloading.is_none() && seen != loaded && seen == last_seen;
                    last_seen = seen;
                }
            }
            if wants_reload {
                loaded = stamps(&self.config.read_from);
                match self.load() {
                    Ok(config) => {
                        let (done, result) = oneshot::channel();
                        reloading = self
                            .reloads
                            .try_send((config.as_ref().map(Plan::new), done))
                            .ok()
                            .map(|()| (config, result));
                    }
                    Err(problem) => self.finish_reload(Err(problem)),
                }
            }
        }
    }

    /// A task that is blocked in a write cannot be ended, so it is not waited for long.
    async fn abort(&self, outcome: Result<(), Halt>) -> Result<(), Halt> {
        self.tasks.abort.cancel();
        let _ = timeout(GRACE / 2, self.tasks.tracker.wait()).await;
        outcome
    }

    fn load(&self) -> Result<Option<Config>, String> {
        let (old, Some(file)) = (&self.config, &self.config.file) else { return Ok(None) };
        let mut new = Config::load(file).map_err(|error| error.to_string())?;
        if (&new.state_dir, new.listen) != (&old.state_dir, old.listen) || !old.sources.can_become(&new.sources) {
            return Err(
                "a change of state_dir, listen, poll, a nats source or the kinds of sources takes a restart".into()
            );
        }
        if let Some(channel) = old.routes.iter().find(|route| matches!(route.destination, Destination::Channel(_))) {
            super::records::redirect_stdout(&mut new, &channel.destination);
        }
        Ok(Some(new))
    }

    fn finish_reload(&mut self, result: Result<Option<Config>, String>) {
        match result {
            Ok(Some(config)) => {
                self.files.send_replace(Arc::new(config.sources.files.clone()));
                self.pipes
                    .iter()
                    .zip(&config.sources.pipes)
                    .for_each(|(running, pipe)| drop(running.send_replace(pipe.clone())));
                self.config = config;
                info!("reloaded the configuration");
            }
            Ok(None) => {}
            Err(problem) => {
                self.metrics.bad_reloads.inc();
                error!("the configuration was not reloaded, and the running one stays: {problem}");
            }
        }
    }
}
