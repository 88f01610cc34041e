//! Notifications, as hints of where to look and when. Any of them may be missed.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use notify::event::{EventKind, ModifyKind};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tracing::warn;

use crate::state::FileId;

/// Past this many paths, a scan finds them faster.
const MOST_HINTS: usize = 8192;

#[derive(Default)]
pub struct Hints {
    pub written: Vec<PathBuf>,
    /// Something was made, renamed or removed.
    pub wants_scan: bool,
}

#[derive(Default)]
struct Mailbox {
    hints: Mutex<Hints>,
    arrived: Notify,
}

pub struct Watch {
    watcher: Option<RecommendedWatcher>,
    mailbox: Arc<Mailbox>,
    watched: HashMap<PathBuf, FileId>,
    is_complete: bool,
}

impl Watch {
    pub fn new(is_wanted: bool) -> Self {
        let mailbox = Arc::<Mailbox>::default();
        let (inbox, mut pacer) = (Arc::clone(&mailbox), Pacer::new(Instant::now()));
        let handler = move |event: notify::Result<Event>| {
            std::thread::sleep(pacer.nap(Instant::now()));
            let mut hints = inbox.hints.lock().unwrap_or_else(PoisonError::into_inner);
            let was_empty = hints.written.is_empty() && !hints.wants_scan;
            match event {
                Ok(Event { kind: EventKind::Modify(ModifyKind::Data(_)), paths, .. })
                    if hints.written.len() < MOST_HINTS =>
                {
                    hints.written.extend(paths)
                }
                _ => hints.wants_scan = true,
            }
            drop(hints);
            if was_empty {
                inbox.arrived.notify_one();
            }
            pacer.last_event = Instant::now();
        };
        // Without this mask our own opens would wake us.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = is_wanted.then(|| RecommendedWatcher::new(handler, config).inspect_err(report).ok()).flatten();
        Self { is_complete: watcher.is_some(), watcher, mailbox, watched: HashMap::default() }
    }

    /// Whether every directory is watched.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Watches just these directories. Returns whether any is new, and so may have changed unseen.
    pub fn cover(&mut self, directories: HashMap<PathBuf, (FileId, bool)>) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        for (gone, _) in self.watched.extract_if(|path, id| directories.get(path).is_none_or(|(now, _)| now != id)) {
            // The kernel has dropped the watch already if the directory is gone.
            let _ = watcher.unwatch(&gone);
        }
        let (known, was_complete) = (self.watched.len(), std::mem::replace(&mut self.is_complete, true));
        for (path, (id, _)) in directories {
            if self.is_complete && !self.watched.contains_key(&path) {
                match watcher.watch(&path, RecursiveMode::NonRecursive) {
                    Ok(()) => drop(self.watched.insert(path, id)),
                    Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                        was_complete.then(|| report(&error));
                        self.is_complete = false;
                    }
                    Err(_) => {}
                }
            }
        }
        self.watched.len() > known
    }

    pub async fn arrived(&self) {
        self.mailbox.arrived.notified().await;
    }

    pub fn take(&self) -> Hints {
        std::mem::take(&mut self.mailbox.hints.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn report(error: &notify::Error) {
    warn!(
        "file notifications are not available ({error}), so files are polled: raise the fs.inotify limits for lower latency"
    );
}

/// Waking for every line costs far more than reading it. So while events come thick and fast, the watcher's thread
/// naps when it has emptied its queue, and takes the next ones in a batch.
struct Pacer {
    period_start: Instant,
    /// Events in this period and in the one before.
    events: [u32; 2],
    last_event: Instant,
}

impl Pacer {
    const PERIOD: Duration = Duration::from_millis(100);
    const BUSY_EVENTS: u32 = 150;
    const NAP: Duration = Duration::from_millis(7);
    /// Events that were queued together follow each other faster than this.
    const SAME_BATCH: Duration = Duration::from_micros(30);

    fn new(now: Instant) -> Self {
        Self { period_start: now, events: [0; 2], last_event: now }
    }

    fn nap(&mut self, now: Instant) -> Duration {
        if now >= self.period_start + Self::PERIOD {
            let is_adjacent = now < self.period_start + 2 * Self::PERIOD;
            (self.period_start, self.events) = (now, [0, if is_adjacent { self.events[0] } else { 0 }]);
        }
        self.events[0] += 1;
        let is_busy = self.events[0].max(self.events[1]) > Self::BUSY_EVENTS;
        if is_busy && now > self.last_event + Self::SAME_BATCH { Self::NAP } else { Duration::ZERO }
    }
}
