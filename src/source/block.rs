//! The unit that moves through the pipeline, and the pool that bounds how many bytes are on the move.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use crate::parse::Dialect;
use crate::parse::frame::{Frames, Output};
use crate::state::Changes;

/// Large enough that the costs of a block vanish, and small enough to stay in a core's cache with its output.
pub const BLOCK_SIZE: usize = 512 << 10;

/// What all records of a stream share.
#[derive(Debug, Default)]
pub struct Origin {
    pub dialect: Arc<Dialect>,
    /// `_file`, escaped.
    pub file: Option<String>,
    /// `_k8s`, as JSON.
    pub kubernetes: Option<String>,
    /// The agent that sent them to this aggregator.
    pub agent: Option<u64>,
}

/// Marks what a file held at the very first start. Both times are seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    pub started: i64,
    pub modified: i64,
}

/// A run of frames from one stream.
#[derive(Debug)]
pub struct Segment {
    pub frames: Range<usize>,
    pub origin: Arc<Origin>,
    pub backlog: Option<Backlog>,
}

/// One or more reads, with the records found in them and the positions after them.
#[derive(Debug)]
pub struct Block {
    raw: Box<[u8]>,
    filled: usize,
    pub frames: Frames,
    pub segments: Vec<Segment>,
    /// Committed together with the block's output.
    pub changes: Changes,
    /// Is sent once the commit would survive a power loss.
    pub receipt: Option<oneshot::Sender<()>>,
}

impl Block {
    pub fn new(keeps_state: bool) -> Self {
        let (raw, changes) = (vec![0; BLOCK_SIZE].into(), Changes::kept_if(keeps_state));
        Self { raw, filled: 0, frames: Frames::default(), segments: Vec::new(), changes, receipt: None }
    }

    pub fn clear(&mut self) {
        self.filled = 0;
        self.frames.recycle(BLOCK_SIZE);
        self.segments.clear();
        self.changes.clear();
    }

    pub fn raw(&self) -> &[u8] {
        &self.raw[..self.filled]
    }

    /// Where the next read goes.
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.raw[self.filled..]
    }

    pub fn is_full(&self) -> bool {
        self.weight() + self.changes.len() > BLOCK_SIZE - BLOCK_SIZE / 16
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty() && self.changes.is_empty() && self.receipt.is_none()
    }

    pub fn weight(&self) -> usize {
        self.filled + self.frames.weight()
    }

    /// Takes the `length` bytes that were just read into [`Self::room`], and lets `frame` find the records in them.
    /// Returns whether it found any.
    pub fn frame(
        &mut self,
        length: usize,
        origin: &Arc<Origin>,
        backlog: Option<Backlog>,
        frame: impl FnOnce(&[u8], &mut Output<'_>),
    ) -> bool {
        let (start, first) = (self.filled, self.frames.all().len());
        self.filled += length;
        frame(&self.raw[start..self.filled], &mut self.frames.output(&self.raw[..self.filled]));
        let frames = first..self.frames.all().len();
        let has_found = !frames.is_empty();
        match self.segments.last_mut() {
            Some(last) if Arc::ptr_eq(&last.origin, origin) && last.backlog == backlog => last.frames.end = frames.end,
            _ if has_found => self.segments.push(Segment { frames, origin: Arc::clone(origin), backlog }),
            _ => {}
        }
        has_found
    }
}

/// A source takes a block before it reads, so backpressure holds it where it can still look after its files.
pub struct Pool {
    spare: Mutex<Vec<Block>>,
    in_flight: watch::Sender<usize>,
    budget: usize,
    keeps_state: bool,
}

impl Pool {
    pub fn new(blocks: usize, keeps_state: bool) -> Self {
        Self { spare: Mutex::default(), in_flight: watch::Sender::new(0), budget: blocks * BLOCK_SIZE, keeps_state }
    }

    pub async fn take(&self) -> Block {
        // It cannot fail while `self` holds the sender.
        let _ = self.in_flight.subscribe().wait_for(|&bytes| bytes < self.budget).await;
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
        spare.unwrap_or_else(|| Block::new(self.keeps_state))
    }

    /// A block counts as full, unless a long record has made it far heavier.
    fn charge(block: &Block) -> usize {
        (block.weight() / BLOCK_SIZE).max(1) * BLOCK_SIZE
    }

    /// Counts a block that enters the pipeline.
    pub fn send(&self, block: &Block) {
        self.in_flight.send_modify(|bytes| *bytes += Self::charge(block));
    }

    /// Takes back a block that [`Self::send`] has counted.
    pub fn recycle(&self, mut block: Block) {
        let charge = Self::charge(&block);
        block.clear();
        self.spare.lock().unwrap_or_else(PoisonError::into_inner).push(block);
        self.in_flight.send_modify(|bytes| *bytes -= charge);
    }
}
