//! The threads that work on blocks.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

/// A pool of their own has one thread a core and a queue, so the block that is committed next is finished first.
pub struct Workers(Option<Runtime>);

impl Workers {
    pub fn count() -> usize {
        static COUNT: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).min(8));
        *COUNT
    }

    pub fn new() -> io::Result<Self> {
        let pool = Builder::new_current_thread().max_blocking_threads(Self::count()).thread_name("worker").build()?;
        Ok(Self(Some(pool)))
    }

    pub fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        self.0.as_ref().expect("only dropping takes the pool").spawn_blocking(job)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // A runtime that waits for its threads must not be dropped inside another.
        if let Some(pool) = self.0.take() {
            pool.shutdown_background();
        }
    }
}
