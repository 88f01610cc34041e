//! Makes a block's output and its positions count together, or not at all.
//!
//! 1. The output goes where nobody sees it yet: behind an outbox's end, or into the scratch file.
//! 2. One journal frame records the positions, the touched groups and where each append will go. This is the commit.
//! 3. The outboxes are published and the sinks appended to.
//! 4. A second frame says that the appends are done.
//!
//! A crash before 2 leaves nothing, and the block is read again. After a crash between 2 and 4, the next start compares
//! each file with the scratch file and appends what is missing.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prometheus_client::metrics::gauge::Gauge;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::Error;
use super::outlet::{OUTBOX_ENDS, Outlet, Port};
use super::work::Output;
use crate::metrics::Metrics;
use crate::sink::file::{FileSink, Place};
use crate::sink::{count_lines, stdout};
use crate::state::{Changes, Saved, Snapshot, Store, crash_point};

pub const APPENDS: &str = "appends";

/// An append that has been committed and may not have happened.
#[derive(Clone, Serialize, Deserialize)]
struct Append {
    scratch: Range<u64>,
    /// `None` for a pipe, which cannot be asked what it got.
    place: Option<Place>,
}

/// Why the pipeline ends before its input does.
pub enum Halt {
    /// Whoever read our output has gone.
    Closed,
    Aborted,
    Failed(Error),
}

pub struct Committer {
    pub store: Option<Store>,
    /// The latest value of every entry but the fold tables', for snapshots.
    pub saved: Saved,
    pub changes: Changes,
    pub patience: Patience,
    pub metrics: Arc<Metrics>,
}

/// What to do when a write fails.
#[derive(Clone)]
pub struct Patience {
    /// A daemon waits for a full disk to be cleared. A conversion fails.
    pub waits: bool,
    pub abort: CancellationToken,
}

impl Patience {
    async fn retry<T>(
        &self,
        what: impl Display,
        stalled: &Gauge,
        mut attempt: impl FnMut() -> io::Result<T>,
    ) -> Result<T, Halt> {
        for failures in 0.. {
            match attempt() {
                Ok(done) if failures == 0 => return Ok(done),
                Ok(done) => {
                    stalled.set(0);
                    info!("{what} can be written again");
                    return Ok(done);
                }
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Err(Halt::Closed),
                Err(source) if !self.waits => {
                    return Err(Halt::Failed(Error::Write { what: what.to_string(), source }));
                }
                Err(error) if failures % 1200 == 0 => {
                    warn!("cannot write {what}: {error}; reading is paused until that is mended")
                }
                Err(_) => {}
            }
            stalled.set(1);
            if self.abort.run_until_cancelled(tokio::time::sleep(Duration::from_millis(250))).await.is_none() {
                break;
            }
        }
        Err(Halt::Aborted)
    }
}

impl Committer {
    /// Commits `outputs`, one for each outlet, together with the sources' changes.
    pub async fn commit(
        &mut self,
        outlets: &mut [Outlet],
        outputs: &[Output],
        sources: &Changes,
        now: i64,
    ) -> Result<(), Halt> {
        self.changes.clear();
        self.changes.append(sources);
        let (mut appends, mut scratch_end) = (Vec::new(), 0);
        for (outlet, Output { lines, .. }) in
            outlets.iter_mut().zip(outputs).filter(|(_, output)| !output.lines.is_empty())
        {
            if let Port::Outbox(outbox) = &outlet.port {
                let end = self
                    .patience
                    .retry("the state directory", &self.metrics.state_stalled, || outbox.write(lines, now))
                    .await?;
                self.changes.put(OUTBOX_ENDS, &outlet.name, &end);
                continue;
            }
            let place = match &mut outlet.port {
                Port::File(file) => {
                    Some(self.patience.retry(file.name(), &outlet.metrics.stalled, || file.place()).await?)
                }
                _ => None,
            };
            if let Some(store) = &mut self.store {
                self.patience
                    .retry("the state directory", &self.metrics.state_stalled, || {
                        store.write_scratch(lines, scratch_end)
                    })
                    .await?;
            }
            appends.push(Append { scratch: scratch_end..scratch_end + lines.len() as u64, place });
            scratch_end += lines.len() as u64;
        }
        self.saved.record(&self.changes);
        let is_local = |(outlet, output): &(&mut Outlet, &Output)| {
            !output.lines.is_empty() && !matches!(outlet.port, Port::Outbox(_))
        };
        for ((outlet, _), append) in outlets.iter_mut().zip(outputs).filter(is_local).zip(&appends) {
            self.changes.put(APPENDS, &outlet.name, append);
        }
        outlets.iter_mut().for_each(|outlet| outlet.table.save_changes(&mut self.changes));
        crash_point();
        self.journal().await?;
        crash_point();

        for outlet in outlets.iter() {
            if let Port::Outbox(outbox) = &outlet.port {
                outbox.publish(now);
            }
        }
        for ((outlet, output), append) in outlets.iter_mut().zip(outputs).filter(is_local).zip(appends) {
            self.append(outlet, &output.lines, append, false).await?;
            let is_one_line_each = output.taken > 0 && output.folded == 0;
            outlet.metrics.delivered.inc_by(if is_one_line_each { output.taken } else { count_lines(&output.lines) });
        }
        self.journal().await
    }

    async fn journal(&mut self) -> Result<(), Halt> {
        if let Some(store) = self.store.as_mut().filter(|_| !self.changes.is_empty()) {
            self.patience
                .retry("the state directory", &self.metrics.state_stalled, || store.journal(&mut self.changes))
                .await?;
        }
        self.changes.clear();
        Ok(())
    }

    async fn append(&mut self, outlet: &mut Outlet, lines: &[u8], append: Append, was_begun: bool) -> Result<(), Halt> {
        let (name, stalled) = (&outlet.name, &outlet.metrics.stalled);
        match &mut outlet.port {
            Port::File(file) => {
                let mut progress = Progress { lines, append, was_begun };
                let note = &mut |append: &Append| {
                    self.changes.put(APPENDS, name, append);
                    self.store.as_mut().map_or(Ok(()), |store| store.journal(&mut self.changes))
                };
                self.patience.retry(file.name(), stalled, || progress.finish(file, note)).await?;
            }
            // What a pipe has taken cannot be known, so a failure is never retried.
            Port::Stdout(style) => {
                Patience { waits: false, ..self.patience.clone() }
                    .retry("stdout", stalled, || stdout::write(lines, *style))
                    .await?
            }
            Port::Channel(sender) => sender.send(Bytes::copy_from_slice(lines)).await.map_err(|_| Halt::Closed)?,
            Port::Outbox(_) => {}
        }
        self.changes.delete(APPENDS, name);
        Ok(())
    }

    /// Starts the journal, and completes the appends that a crash has interrupted.
    pub async fn recover(&mut self, outlets: &mut [Outlet]) -> Result<(), Halt> {
        self.snapshot_now(outlets).await?;
        let appends: Vec<(String, Append)> = self.saved.take(APPENDS).collect();
        for (name, append) in &appends {
            let lines = self.store.as_ref().and_then(|store| store.read_scratch(append.scratch.clone()));
            match (outlets.iter_mut().find(|outlet| outlet.name == *name), lines) {
                (Some(outlet), Some(lines)) => self.append(outlet, &lines, append.clone(), true).await?,
                _ => warn!(
                    "the last write to sink {name} before a crash cannot be completed, so up to one block of records may be missing"
                ),
            }
            self.journal().await?;
        }
        for outlet in outlets.iter_mut() {
            if let Port::File(file) = &mut outlet.port {
                // A failure is reported by the first commit, which waits for it to pass.
                let _ = file.place();
            }
        }
        if appends.is_empty() { Ok(()) } else { self.snapshot_now(outlets).await }
    }

    pub fn begin_snapshot(&mut self, outlets: &mut [Outlet]) -> io::Result<Option<(Snapshot, Vec<std::fs::File>)>> {
        let Some(store) = &mut self.store else { return Ok(None) };
        let snapshot = store.begin_snapshot(|snapshot| {
            let mut changes = Changes::default();
            self.saved.save_all(&mut changes, |changes| snapshot.spill(changes));
            outlets.iter().for_each(|outlet| outlet.table.save_all(&mut changes, |changes| snapshot.spill(changes)));
            snapshot.write(&mut changes);
        })?;
        Ok(Some((snapshot, outlets.iter_mut().flat_map(Outlet::take_unsynced).collect())))
    }

    pub async fn snapshot_now(&mut self, outlets: &mut [Outlet]) -> Result<(), Halt> {
        let (patience, metrics) = (self.patience.clone(), Arc::clone(&self.metrics));
        let attempt =
            || self.begin_snapshot(outlets)?.map_or(Ok(()), |(snapshot, outputs)| snapshot.make_durable(&outputs));
        patience.retry("the state directory", &metrics.state_stalled, attempt).await
    }
}

/// An append to a file, which may take several attempts and, if the file is rotated on the way, several files.
struct Progress<'p> {
    /// What is left.
    lines: &'p [u8],
    append: Append,
    /// Some of it may be in the file already.
    was_begun: bool,
}

impl Progress<'_> {
    /// `note` journals where the rest will go, whenever that is not what the journal says.
    fn finish(&mut self, file: &mut FileSink, note: &mut impl FnMut(&Append) -> io::Result<()>) -> io::Result<()> {
        while !self.lines.is_empty() {
            let done = match self.append.place {
                Some(place) if self.was_begun => file.resume(place, self.lines)?,
                Some(place) => {
                    self.was_begun = true;
                    file.append(place, self.lines)?
                }
                None => {
                    let append = Append { place: Some(file.place()?), ..self.append.clone() };
                    note(&append)?;
                    (self.append, self.was_begun) = (append, false);
                    continue;
                }
            };
            self.lines = &self.lines[done..];
            self.append =
                Append { scratch: self.append.scratch.start + done as u64..self.append.scratch.end, place: None };
        }
        Ok(())
    }
}
