//! Files, read to their end or followed through rotation.
//!
//! [`discovery`] lists them, the [`tailer`] sorts them into streams, and a [`stream`] reads its [`generation`]s in
//! order. This module only decides when to scan and when to read.

mod content;
mod discovery;
mod fingerprint;
mod generation;
mod lineage;
mod names;
mod stream;
mod tailer;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_stream::stream;
use futures_util::Stream;
use rustix::process::{Resource, getrlimit};
use tokio::time::sleep_until;
use tracing::warn;

use super::{Block, Context, Farewell, Phase};
use crate::state::Saved;
pub use discovery::{Globs, Root, Selection};
use tailer::Tailer;
use watch::Watch;

#[derive(Clone, Debug, Default)]
pub struct Files {
    /// A file that several select belongs to the first.
    pub selections: Vec<Selection>,
    pub follow: bool,
    /// Positions are kept for a later run.
    pub resumes: bool,
    /// The output and the state.
    pub own: Vec<PathBuf>,
    /// Use no notifications.
    pub poll: bool,
}

/// Scans take a bounded share of a core, so the more files there are, the longer the pause between them.
struct Schedule {
    last: Instant,
    cost: Duration,
    is_hinted: bool,
}

impl Schedule {
    fn next(&self, is_watched: bool, is_stopping: bool) -> Instant {
        let milliseconds = Duration::from_millis;
        self.last
            + match () {
                () if self.is_hinted => (self.cost * 3).max(milliseconds(2)),
                () if is_stopping => (self.cost * 3).max(milliseconds(100)),
                () if is_watched => (self.cost * 500).clamp(milliseconds(1000), milliseconds(30_000)),
                () => (self.cost * 50).clamp(milliseconds(100), milliseconds(5000)),
            }
    }
}

/// Leaves descriptors for the sinks, the state and the program that embeds the library.
fn most_open_files() -> usize {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(usize::MAX));
    (limit / 4 * 3).saturating_sub(48).clamp(4, 16_384)
}

/// Once a process has threads, the kernel pauses for milliseconds each time that its table of descriptors doubles.
pub fn make_room_for_descriptors() {
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), most_open_files() as i32);
}

pub fn blocks(
    mut settings: tokio::sync::watch::Receiver<Arc<Files>>,
    saved: &Saved,
    was_damaged: bool,
    mut context: Context,
) -> impl Stream<Item = Block> + use<> {
    let files = Arc::clone(&settings.borrow_and_update());
    let mut tailer = Tailer::new(
        Arc::clone(&files),
        saved,
        was_damaged,
        most_open_files(),
        Arc::clone(&context.metrics),
        Instant::now(),
    );
    stream! {
        let (mut watch, mut farewell) = (Watch::new(files.follow && !files.poll), Farewell::default());
        let mut schedule = Schedule { last: Instant::now(), cost: Duration::ZERO, is_hinted: true };
        let (alarm, mut bytes_read) = (sleep_until(Instant::now().into()), 0);
        tokio::pin!(alarm);
        schedule.is_hinted = watch.cover(tailer.scan(schedule.last));
        loop {
            let (hints, now, phase) = (watch.take(), Instant::now(), *context.phase.borrow_and_update());
            hints.written.iter().for_each(|path| tailer.stir(path));
            schedule.is_hinted |= hints.wants_scan || tailer.wants_scan();
            let next_scan = |schedule: &Schedule, watch: &Watch| schedule.next(watch.is_complete(), phase != Phase::Running);
            if (files.follow || schedule.is_hinted) && now >= next_scan(&schedule, &watch) {
                let directories = tailer.scan(now);
                let cost = now.elapsed();
                schedule = Schedule { cost, is_hinted: watch.cover(directories), last: Instant::now() };
            }
            let has_work = tailer.has_work(now);
            let has_read = std::mem::replace(&mut bytes_read, context.metrics.bytes_read.get()) != bytes_read;
            if !files.follow && phase != Phase::Running && has_work {
                warn!("stopped before the end of the input");
                context.metrics.unreadable_inputs.inc();
                break;
            }
            let is_busy = has_read || context.metrics.lag_bytes.get() > 0 && has_work;
            let is_over = if files.follow { farewell.is_over(phase, is_busy, now) } else { !has_work && !tailer.wants_scan() };
            if is_over {
                break;
            }
            // Setting a timer is dear, and one that rings too early does no harm.
            let wake = tailer.next_timer().into_iter().fold(next_scan(&schedule, &watch), Instant::min).into();
            if wake < alarm.deadline() || alarm.is_elapsed() {
                alarm.as_mut().reset(wake);
            }
            tokio::select! {
                biased;
                Ok(()) = settings.changed() => tailer.reconfigure(Arc::clone(&settings.borrow_and_update())),
                mut block = context.pool.take(), if has_work => {
                    tailer.fill(&mut block, Instant::now());
                    yield block;
                }
                () = watch.arrived() => {}
                () = &mut alarm, if files.follow || !has_work => {}
                Ok(()) = context.phase.changed() => {}
            }
        }
        if !files.follow {
            tailer.report_binary_files();
        }
        let keeps_live_lines = files.resumes && *context.phase.borrow() != Phase::Finishing;
        loop {
            let mut block = context.pool.take().await;
            let is_closed = tailer.close(keeps_live_lines, &mut block, Instant::now());
            yield block;
            if is_closed {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests;
