//! What the framer hands to the workers: spans of a block, each with a note on its shape.

use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;

use super::envelope::{Envelope, Wrapping};
use super::marks::{Lookout, Mark};
use crate::parse::csv::Header;
use crate::parse::dump::{Cell, Layout};

/// Bytes of the block as it was read or, counting on from `SPILLED`, of what the framer had to put together.
/// Start and length share one word, since a processor stalls when it reads two fresh halves as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span(u64);

const SPILLED: usize = 1 << 30;

impl Span {
    #[inline(always)]
    fn new(start: usize, length: usize) -> Self {
        Self(start as u64 | (length as u64) << 32)
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        let (start, length) = (self.0 as u32 as usize, (self.0 >> 32) as usize);
        start..start + length
    }

    pub fn is_empty(self) -> bool {
        self.range().is_empty()
    }

    #[inline(always)]
    fn of(self, raw: &[u8]) -> &[u8] {
        raw.get(self.range()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Line,
    /// A line and those that continue it.
    Lines,
    /// A JSON value, perhaps pretty-printed.
    Document,
    Row {
        layout: u32,
        first_cell: u32,
    },
    Csv {
        header: u32,
    },
    /// A part of a record that is too long, counted from 1.
    Piece {
        number: u32,
        last: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub text: Span,
    pub shape: Shape,
    /// Counted from 1 among the block's. They stand apart, since most frames have none and all cross between cores.
    envelope: Option<NonZeroU32>,
}

/// A line in the block that is being framed. It means nothing once that is done.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lent {
    text: Span,
    envelope: Option<NonZeroU32>,
}

#[derive(Debug, Default)]
pub struct Frames {
    frames: Vec<Frame>,
    envelopes: Vec<Envelope<Span>>,
    spill: Vec<u8>,
    scratch: Vec<u8>,
    cells: Vec<Cell>,
    layouts: Vec<Arc<Layout>>,
    headers: Vec<Arc<Header>>,
}

impl Frames {
    pub fn all(&self) -> &[Frame] {
        &self.frames
    }

    #[inline]
    fn envelope(&self, number: Option<NonZeroU32>) -> Option<Envelope<Span>> {
        Some(self.envelopes[number?.get() as usize - 1])
    }

    /// The bytes held beside the block's own.
    pub fn weight(&self) -> usize {
        self.spill.len()
            + size_of_val(self.frames.as_slice())
            + size_of_val(self.envelopes.as_slice())
            + size_of_val(self.cells.as_slice())
    }

    /// Empties it, and gives back what an unusually large record made it allocate.
    pub fn recycle(&mut self, usual_bytes: usize) {
        self.frames.clear();
        self.frames.shrink_to(usual_bytes / 16);
        self.envelopes.clear();
        self.envelopes.shrink_to(usual_bytes / 16);
        self.spill.clear();
        self.spill.shrink_to(usual_bytes * 2);
        self.scratch.clear();
        self.scratch.shrink_to(usual_bytes);
        self.cells.clear();
        self.cells.shrink_to(usual_bytes / 4);
        self.layouts.clear();
        self.headers.clear();
    }

    pub fn output<'b>(&'b mut self, raw: &'b [u8]) -> Output<'b> {
        Output { raw, frames: self, lookout: Lookout::default() }
    }

    /// Checks the encoding once for the whole block.
    pub fn texts<'b>(&'b self, raw: &'b [u8]) -> Texts<'b> {
        let has_escape_byte = [raw, &self.spill].iter().any(|bytes| memchr::memchr(0x1b, bytes).is_some());
        Texts { has_escape_byte, raw: Checked::new(raw), spill: Checked::new(&self.spill), frames: self }
    }
}

/// Where frames go. Text that lies in `raw` is referred to, and any other is copied.
pub struct Output<'b> {
    raw: &'b [u8],
    frames: &'b mut Frames,
    lookout: Lookout,
}

impl<'b> Output<'b> {
    /// Where `text` begins, if it is a part of the block.
    #[inline(always)]
    fn offset(&self, text: &[u8]) -> Option<usize> {
        Some(text.as_ptr().addr().wrapping_sub(self.raw.as_ptr().addr())).filter(|&start| start < self.raw.len())
    }

    #[inline(always)]
    fn span(&mut self, text: &[u8]) -> Span {
        Span::new(self.offset(text).unwrap_or_else(|| self.spill(text)), text.len())
    }

    fn spill(&mut self, text: &[u8]) -> usize {
        self.frames.spill.extend_from_slice(text);
        SPILLED + self.frames.spill.len() - text.len()
    }

    #[inline(always)]
    fn envelope(&mut self, envelope: Wrapping<'_>) -> Option<NonZeroU32> {
        let envelope = envelope?.map(|part| self.span(part));
        self.frames.envelopes.push(envelope);
        NonZeroU32::new(self.frames.envelopes.len() as u32)
    }

    #[inline(always)]
    pub fn push(&mut self, text: &[u8], shape: Shape, envelope: Wrapping<'_>) {
        let (text, envelope) = (self.span(text), self.envelope(envelope));
        self.frames.frames.push(Frame { text, shape, envelope });
    }

    /// Notes a line that lies in the block with its envelope, so that it can wait without being copied.
    #[inline(always)]
    pub(super) fn lend(&mut self, line: &[u8], envelope: Wrapping<'_>) -> Option<Lent> {
        let is_inside = |text: &[u8]| text.is_empty() || self.offset(text).is_some();
        (is_inside(line) && envelope.is_none_or(|it| is_inside(it.time) && is_inside(it.attrs)))
            .then(|| Lent { text: self.span(line), envelope: self.envelope(envelope) })
    }

    #[inline(always)]
    pub(super) fn lent_line(&self, lent: Lent) -> &'b [u8] {
        lent.text.of(self.raw)
    }

    pub(super) fn lent_envelope(&self, lent: Lent) -> Option<Envelope<&'b [u8]>> {
        self.frames.envelope(lent.envelope).map(|envelope| envelope.map(|span| span.of(self.raw)))
    }

    #[inline(always)]
    pub(super) fn push_lent(&mut self, Lent { text, envelope }: Lent) {
        self.frames.frames.push(Frame { text, shape: Shape::Line, envelope });
    }

    /// Lends `work` at least `length` bytes to write to.
    #[inline(always)]
    pub(super) fn with_room(&mut self, length: usize, work: impl FnOnce(&mut [u8], &mut Self)) {
        let mut room = std::mem::take(&mut self.frames.scratch);
        room.resize(room.len().max(length), 0);
        work(&mut room, self);
        self.frames.scratch = room;
    }

    /// Where the first `mark` in `line` is.
    #[inline(always)]
    pub(super) fn find(&mut self, mark: Mark, line: &[u8]) -> Option<usize> {
        self.lookout.find(mark, self.raw, line)
    }

    pub(super) fn push_row(&mut self, text: &str, layout: &Arc<Layout>, cells: &[Cell], envelope: Wrapping<'_>) {
        let first_cell = self.frames.cells.len() as u32;
        self.frames.cells.extend_from_slice(cells);
        let layout = index_of(layout, &mut self.frames.layouts);
        self.push(text.as_bytes(), Shape::Row { layout, first_cell }, envelope);
    }

    pub(super) fn csv_shape(&mut self, header: &Arc<Header>) -> Shape {
        Shape::Csv { header: index_of(header, &mut self.frames.headers) }
    }

    pub(super) fn len(&self) -> usize {
        self.frames.frames.len()
    }

    /// Moves the frames from `from` onward back to the index `to`.
    pub(super) fn move_back(&mut self, from: usize, to: usize) {
        self.frames.frames[to..].rotate_left(from - to);
    }
}

fn index_of<T>(shared: &Arc<T>, list: &mut Vec<Arc<T>>) -> u32 {
    if list.last().is_none_or(|last| !Arc::ptr_eq(last, shared)) {
        list.push(Arc::clone(shared));
    }
    list.len() as u32 - 1
}

/// Bytes, and the stretch of them that is known to be UTF-8: all but a character cut at either end, as a rule.
struct Checked<'b> {
    bytes: &'b [u8],
    valid: &'b str,
    valid_start: usize,
}

impl<'b> Checked<'b> {
    fn new(bytes: &'b [u8]) -> Self {
        let start = bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        let mut last_four = (start..bytes.len()).rev().take(4);
        let end = match last_four.find(|&at| bytes[at] & 0xc0 != 0x80) {
            Some(at) if str::from_utf8(&bytes[at..]).is_err() => at,
            _ => bytes.len(),
        };
        Self { bytes, valid: simdutf8::basic::from_utf8(&bytes[start..end]).unwrap_or(""), valid_start: start }
    }

    #[inline(always)]
    fn text(&self, range: Range<usize>, arena: &'b Bump) -> &'b str {
        let inside = range.start.checked_sub(self.valid_start).and_then(|at| self.valid.get(at..at + range.len()));
        inside.unwrap_or_else(|| mended(&self.bytes[range], arena))
    }
}

#[cold]
fn mended<'b>(bytes: &'b [u8], arena: &'b Bump) -> &'b str {
    simdutf8::basic::from_utf8(bytes).unwrap_or_else(|_| ArenaString::from_utf8_lossy_in(bytes, arena).into_bump_str())
}

/// A worker's view of a block.
pub struct Texts<'b> {
    /// Without one, no line needs to be searched for colours.
    pub has_escape_byte: bool,
    raw: Checked<'b>,
    spill: Checked<'b>,
    frames: &'b Frames,
}

impl<'b> Texts<'b> {
    /// Bad bytes are replaced.
    #[inline(always)]
    pub fn text(&self, span: Span, arena: &'b Bump) -> &'b str {
        match span.range() {
            Range { start: start @ SPILLED.., end } => self.spill.text(start - SPILLED..end - SPILLED, arena),
            range => self.raw.text(range, arena),
        }
    }

    #[inline]
    pub(in crate::parse) fn envelope(&self, frame: &Frame) -> Option<Envelope<Span>> {
        self.frames.envelope(frame.envelope)
    }

    pub(in crate::parse) fn row(&self, layout: u32, first_cell: u32) -> (&'b Layout, &'b [Cell]) {
        let layout = &self.frames.layouts[layout as usize];
        (layout, &self.frames.cells[first_cell as usize..][..layout.columns.len()])
    }

    pub(in crate::parse) fn csv_header(&self, header: u32) -> &'b Header {
        &self.frames.headers[header as usize]
    }
}
