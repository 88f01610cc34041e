//! Finds where records begin and end. This is the only part of parsing that remembers earlier input.
//!
//! ```text
//! Lines (one a file) ─▶ Framer (one a stream) ─▶ Lane (stdout, stderr or bare) ─▶ Frames
//! newlines              container envelopes      documents, tables, CSV, traces
//! ```
//!
//! All of it can be serialised, and the frames do not depend on where reads are cut.

mod csv;
mod document;
mod envelope;
mod frames;
mod lane;
mod lines;
mod marks;
mod partial;
mod trace;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Dialect, Format};
use envelope::{Stream, Wrapped};
pub use frames::{Frame, Frames, Output, Shape, Texts};
use lane::Lane;
pub use lines::Lines;

/// The longest record. Anything longer leaves in marked pieces.
pub const MAX_RECORD: usize = if cfg!(test) { 1 << 20 } else { 16 << 20 };

/// How long held input may wait for its sequel once the source has nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Patience {
    /// Text that a trace may follow.
    Short,
    /// Something known to be incomplete: a container's piece, a document, a quoted cell.
    Long,
}

impl Patience {
    pub fn duration(self) -> Duration {
        Duration::from_millis(if self == Self::Short { 100 } else { 5000 })
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Framer {
    /// The lane that was fed last is the last.
    lanes: Vec<Lane>,
    /// The file's name says that it is CSV.
    named_csv: bool,
}

impl Framer {
    pub fn for_file(name: &std::path::Path) -> Self {
        let name = name.to_string_lossy().to_ascii_lowercase();
        let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        Self { lanes: Vec::new(), named_csv: name.ends_with(".csv") || name.ends_with(".tsv") }
    }

    fn is_csv(&self, dialect: &Dialect) -> bool {
        dialect.format == Format::Csv || (self.named_csv && dialect.allows(Format::Csv))
    }

    #[inline]
    fn lane(&mut self, stream: Option<Stream>) -> (&mut Lane, &mut [Lane]) {
        if self.lanes.last().is_none_or(|lane| lane.stream != stream) {
            let known = self.lanes.iter().position(|lane| lane.stream == stream);
            let lane = known.map_or_else(|| Lane::new(stream), |index| self.lanes.remove(index));
            self.lanes.reserve_exact(1);
            self.lanes.push(lane);
        }
        let last = self.lanes.len() - 1;
        let (others, lane) = self.lanes.split_at_mut(last);
        (&mut lane[0], others)
    }

    /// Takes one line without its line end.
    #[inline(always)]
    fn line(&mut self, line: &[u8], dialect: &Dialect, out: &mut Output<'_>) {
        if self.is_csv(dialect) {
            return self.lane(None).0.csv_line(line, out);
        }
        match (Wrapped::read(line), &mut self.lanes[..]) {
            (None, [lane]) if lane.stream.is_none() => lane.line(line, None, dialect, out),
            (wrapped, _) => self.line_among_lanes(line, wrapped, dialect, out),
        }
    }

    #[inline(never)]
    fn line_among_lanes(&mut self, line: &[u8], wrapped: Option<Wrapped<'_>>, dialect: &Dialect, out: &mut Output<'_>) {
        let stream = wrapped.as_ref().map(|wrapped| wrapped.envelope.stream);
        let switched = self.lanes.last().is_some_and(|lane| lane.stream != stream);
        let (lane, others) = self.lane(stream);
        // Text that waits in another lane came first, so it leaves first, unless it has already grown into a trace.
        let mut waiting = others.iter_mut().filter(|other| other.holds_single_line()).peekable();
        let mark = waiting.peek().is_some().then(|| (out.len(), switched && lane.holds_text()));
        match wrapped {
            Some(wrapped) => lane.piece(&wrapped, dialect, out),
            None => lane.line(line, None, dialect, out),
        }
        if let Some((before, held_earlier)) = mark
            && out.len() > before + usize::from(held_earlier)
        {
            let after = out.len();
            waiting.for_each(|other| other.flush(Patience::Short, dialect, out));
            out.move_back(after, before + usize::from(held_earlier));
        }
    }

    /// Copies what still waits out of the block.
    fn end_block(&mut self, out: &mut Output<'_>) {
        self.lanes.iter_mut().for_each(|lane| lane.end_block(out));
    }

    /// How long the framer will wait before it wants [`Self::flush`]; `None` if it holds nothing.
    pub fn patience(&self) -> Option<Patience> {
        self.lanes.iter().filter_map(Lane::patience).min()
    }

    /// Lets go of everything that has waited as long as `waited`. With `Long`, that is everything.
    pub fn flush(&mut self, waited: Patience, dialect: &Dialect, out: &mut Output<'_>) {
        for lane in &mut self.lanes {
            lane.flush(waited, dialect, out);
        }
    }

    /// A new generation of the stream begins, with a header of its own if it is CSV.
    pub fn next_file(&mut self, out: &mut Output<'_>) {
        self.lanes.iter_mut().for_each(|lane| lane.end_csv(out));
    }

    /// How many bytes of input are held.
    pub fn held(&self) -> usize {
        self.lanes.iter().map(Lane::held).sum()
    }
}
