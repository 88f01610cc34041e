//! A pipeline's output as values, for programs that use the library.

use std::fmt;

use async_stream::stream;
use bytes::Bytes;
use futures_util::Stream;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::work::{Plan, Work};
use super::{Error, Pipeline};
use crate::config::Config;
use crate::parse::frame::{Framer, Lines, Patience};
use crate::sink::{Destination, lines};
use crate::source::{Block, Origin};

/// One record, as a JSON object on one line. It shares its memory with the others of its block.
#[derive(Clone, PartialEq, Eq)]
pub struct Record(Bytes);

impl Record {
    /// The JSON text, without a newline.
    pub fn json(&self) -> &str {
        simdutf8::basic::from_utf8(&self.0).unwrap_or_default()
    }

    /// Reads it into a type of your own.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }

    /// Reads it into a tree. That fails only for what `serde_json` cannot hold, such as the number `1e400`.
    pub fn to_value(&self) -> serde_json::Result<serde_json::Value> {
        self.parse()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.json())
    }
}

pub(super) fn redirect_stdout(config: &mut Config, channel: &Destination) {
    for route in config.routes.iter_mut().filter(|route| matches!(route.destination, Destination::Stdout(_))) {
        route.destination = channel.clone();
    }
}

impl Pipeline {
    /// Runs it, and yields what would go to stdout, which is the sink of settings that name none.
    ///
    /// Reading waits for the stream to be polled. If any input could not be read, the last item is an error.
    pub fn records(mut self) -> impl Stream<Item = Result<Record, Error>> + Send + Unpin {
        let (sender, mut blocks) = mpsc::channel::<Bytes>(2);
        redirect_stdout(&mut self.config, &Destination::Channel(sender));
        Box::pin(stream! {
            let (mut run, mut outcome) = (Box::pin(self.run()), None);
            loop {
                let block = match outcome {
                    Some(_) => blocks.try_recv().ok(),
                    None => tokio::select! {
                        Some(block) = blocks.recv() => Some(block),
                        ended = &mut run => {
                            outcome = Some(ended);
                            continue;
                        }
                    },
                };
                let Some(block) = block else { break };
                for line in lines(&block) {
                    yield Ok(Record(block.slice_ref(line)));
                }
            }
            match outcome {
                Some(Err(error)) => yield Err(error),
                Some(Ok(report)) if !report.is_complete() => yield Err(Error::Incomplete(report)),
                _ => {}
            }
        })
    }
}

/// Frames and works `input` on this thread, in reads of at most `read_size` bytes, as a stdin source would.
/// It returns what the first sink gets without folding. This is for fuzzing and for counting allocations.
pub fn convert_in_memory(config: &Config, input: &[u8], read_size: usize) -> Vec<u8> {
    let dialect = config.sources.pipes.first().map(|pipe| pipe.dialect.clone()).unwrap_or_default();
    let (origin, plan, now) =
        (Origin { dialect, ..Origin::default() }.into(), Plan::new(config), jiff::Timestamp::now());
    let (mut lines, mut framer, mut block, mut work, mut out) =
        (Lines::default(), Framer::default(), Block::new(false), Work::default(), Vec::new());
    for piece in input.chunks(read_size.clamp(1, block.room().len())).chain([&[][..]]) {
        block.clear();
        block.room()[..piece.len()].copy_from_slice(piece);
        block.frame(piece.len(), &origin, None, |bytes, out| {
            lines.feed(bytes, &mut framer, &origin.dialect, out);
            if bytes.is_empty() {
                lines.finish(&mut framer, &origin.dialect, out);
                framer.flush(Patience::Long, &origin.dialect, out);
            }
        });
        plan.run(&block, now, &mut work);
        out.extend_from_slice(&work.outputs[0].lines);
    }
    out
}
