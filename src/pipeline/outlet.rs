//! The committer's end of each sink: its fold table, and the file, pipe or outbox that it appends to.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::commit::APPENDS;
use super::{Error, Tasks};
use crate::config::Route;
use crate::fold::Table;
use crate::metrics::{Metrics, SinkMetrics};
use crate::sink::dead_letters::DeadLetters;
use crate::sink::delivery::{Delivery, Sender};
use crate::sink::file::{Cached, FileSink};
use crate::sink::{Destination, Outbox, Remote, stdout};
use crate::state::{Saved, numbered_files};

/// Where each outbox ended at the last commit.
pub const OUTBOX_ENDS: &str = "outbox-ends";

pub struct Outlet {
    pub name: String,
    pub table: Table,
    pub port: Port,
    pub metrics: SinkMetrics,
    /// Records that `max_age` has left out since that was last said.
    pub unreported_old: u64,
}

pub enum Port {
    Stdout(stdout::Style),
    File(FileSink),
    Outbox(Arc<Outbox>),
    Channel(mpsc::Sender<Bytes>),
}

impl Outlet {
    pub fn take_cached(&mut self) -> Option<Cached> {
        if let Port::File(file) = &mut self.port { file.take_cached() } else { None }
    }

    pub fn take_unsynced(&mut self) -> Vec<File> {
        match &mut self.port {
            Port::File(file) => file.take_unsynced(),
            Port::Outbox(outbox) => outbox.take_unsynced(),
            Port::Stdout(_) | Port::Channel(_) => Vec::new(),
        }
    }
}

/// Opens outlets, and runs a delivery for every outbox that it has opened.
pub struct Outlets {
    /// The state directory, or a temporary one.
    pub home: PathBuf,
    pub state_id: String,
    pub follow: bool,
    pub patience: Duration,
    pub metrics: Arc<Metrics>,
    pub tasks: Tasks,
    pub closing: CancellationToken,
    pub drained: Arc<Notify>,
    /// A sink that a reload has removed stays here, so its backlog is still delivered.
    pub remotes: Vec<(String, Arc<Outbox>, watch::Sender<Remote>)>,
}

impl Outlets {
    /// Does all that can fail, and changes nothing that a running sink depends on.
    pub fn prepare(&mut self, route: &Route, committed: Option<&Saved>, now: i64) -> Result<Port, Error> {
        let unusable = |source| Error::Sink { name: route.name.clone(), source };
        Ok(match &route.destination {
            Destination::Stdout(style) => Port::Stdout(*style),
            Destination::Channel(sender) => Port::Channel(sender.clone()),
            Destination::File(target) => {
                let mut file = FileSink::new(target.clone());
                // Opening would end a torn line that recovery is about to complete.
                let is_recovering = committed.is_some_and(|saved| saved.has(APPENDS));
                // A daemon that starts waits for its output to become writable.
                let may_wait = self.follow && committed.is_some();
                if !is_recovering
                    && let Err(error) = file.place()
                    && !may_wait
                {
                    return Err(unusable(io::Error::other(format!("cannot open {}: {error}", target.path.display()))));
                }
                Port::File(file)
            }
            Destination::Remote(remote, limit) => {
                if let Some((_, outbox, _)) = self.remotes.iter().find(|(name, ..)| *name == route.name) {
                    return Ok(Port::Outbox(Arc::clone(outbox)));
                }
                let end = committed
                    .and_then(|saved| saved.get::<String, u64>(OUTBOX_ENDS).find(|(name, _)| *name == route.name));
                let (directory, metrics) = (self.home.join("outbox").join(&route.name), self.metrics.sink(&route.name));
                let outbox = Arc::new(
                    Outbox::open(&directory, &route.name, *limit, end.map(|(_, end)| end), now, metrics)
                        .map_err(unusable)?,
                );
                self.deliver(&route.name, &outbox, remote.clone());
                Port::Outbox(outbox)
            }
        })
    }

    fn deliver(&mut self, name: &str, outbox: &Arc<Outbox>, remote: Remote) {
        let (settings, changes) = watch::channel(remote);
        self.remotes.push((name.to_owned(), Arc::clone(outbox), settings));
        let delivery = Delivery {
            sender: Sender { state_id: self.state_id.clone(), sink: name.to_owned() },
            outbox: Arc::clone(outbox),
            dead_letters: DeadLetters::new(&self.home, name),
            drained: Arc::clone(&self.drained),
            closing: self.closing.clone(),
            patience: self.patience,
            waits_when_full: self.follow,
        };
        let (closing, abort) = (self.closing.clone(), self.tasks.abort.clone());
        self.tasks.spawn(async move {
            delivery.run(changes).await;
            // It has given up with a full outbox, so reading could never go on.
            if !closing.is_cancelled() {
                abort.cancel();
            }
        });
    }

    /// Gives a running delivery the route's present settings.
    pub fn update(&self, route: &Route) {
        let running = self.remotes.iter().find(|(name, ..)| *name == route.name);
        if let (Destination::Remote(remote, limit), Some((_, outbox, settings))) = (&route.destination, running) {
            outbox.set_limit(*limit);
            settings.send_replace(remote.clone());
        }
    }

    pub fn report_orphans(&self) {
        for entry in std::fs::read_dir(self.home.join("outbox")).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if self.remotes.iter().all(|(known, ..)| *known != name)
                && !numbered_files(&entry.path(), "segment-").is_empty()
            {
                warn!(
                    "{} may hold undelivered records, but no sink is called `{name}`: give a sink that name, or delete it",
                    entry.path().display()
                );
            }
        }
    }
}
