//! Where records go.
//!
//! Local sinks are appended to by the committer. A remote sink is an [`Outbox`] on disk, from which [`delivery`] feeds
//! a courier at the receiver's pace, so no receiver can hold up another sink.

pub mod dead_letters;
pub mod delivery;
pub mod file;
#[cfg(feature = "nats")]
pub mod nats;
pub mod outbox;
pub mod stdout;
pub mod webhook;

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;

pub use outbox::Outbox;

#[derive(Clone, Debug)]
pub enum Destination {
    Stdout(stdout::Style),
    File(file::Target),
    Remote(Remote, outbox::Limit),
    /// Whole lines, for a program that uses the library.
    Channel(mpsc::Sender<Bytes>),
}

#[derive(Clone, Debug)]
pub enum Remote {
    Webhook(Arc<webhook::Webhook>),
    #[cfg(feature = "nats")]
    Nats(Arc<nats::Publisher>),
}

/// The lines of `bytes`, each without its newline.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', bytes).map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// The innermost cause is the one that says what to mend.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
