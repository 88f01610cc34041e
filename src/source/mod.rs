//! Sources are streams of [`Block`]s. They read and frame, and leave parsing to the workers.
//!
//! Reads block their thread, so the pipeline gives each source one of its own.

mod block;
mod decode;
pub mod file;
#[cfg(feature = "nats")]
pub mod nats;
pub mod pipe;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::metrics::Metrics;
pub use block::{BLOCK_SIZE, Backlog, Block, Origin, Pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// The application may still be saying its last words, so read on until it is quiet, but no longer than this.
    Stopping {
        until: Instant,
    },
    /// The application is done: read all there is.
    Finishing,
}

/// How long the input must have been quiet before a source that is asked to stop does so.
const QUIET: Duration = Duration::from_secs(1);

/// What every source is given.
#[derive(Clone)]
pub struct Context {
    pub pool: Arc<Pool>,
    pub phase: watch::Receiver<Phase>,
    pub metrics: Arc<Metrics>,
}

/// Decides when a source that has been asked to stop is done.
#[derive(Default)]
struct Farewell {
    quiet_since: Option<Instant>,
}

impl Farewell {
    fn is_over(&mut self, phase: Phase, is_busy: bool, now: Instant) -> bool {
        if phase == Phase::Running || is_busy {
            self.quiet_since = None;
        }
        let mut is_quiet = || !is_busy && now >= *self.quiet_since.get_or_insert(now) + QUIET;
        match phase {
            Phase::Running => false,
            Phase::Stopping { until } => now >= until || is_quiet(),
            Phase::Finishing => is_quiet(),
        }
    }
}
