//! A record that is still growing, and the one place where the limit on a record's length is kept.

use serde::{Deserialize, Serialize};

use super::envelope::{Kept, Wrapping};
use super::{MAX_RECORD, Output, Shape};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Partial {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// That of the first part.
    envelope: Kept,
    /// How many pieces have already left because the record is too long.
    pieces: u32,
}

impl Partial {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_oversize(&self) -> bool {
        self.pieces > 0
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], envelope: Wrapping<'_>, out: &mut Output<'_>) {
        if self.bytes.is_empty() {
            self.envelope.set(envelope);
        }
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > MAX_RECORD {
            self.shed_pieces(out);
        }
    }

    #[cold]
    fn shed_pieces(&mut self, out: &mut Output<'_>) {
        while self.bytes.len() > MAX_RECORD {
            let between_characters = (MAX_RECORD - 3..=MAX_RECORD).rev().find(|&at| self.bytes[at] & 0xc0 != 0x80);
            let end = between_characters.unwrap_or(MAX_RECORD);
            self.pieces += 1;
            let shape = Shape::Piece { number: self.pieces, last: false };
            out.push(&self.bytes[..end], shape, self.envelope.get().as_ref());
            self.bytes.drain(..end);
        }
    }

    /// Emits what is held as a record of this shape, or as the last piece of one that is too long.
    #[inline]
    pub fn emit(&mut self, shape: Shape, out: &mut Output<'_>) {
        self.emit_from(0, shape, out);
    }

    /// Like [`Self::emit`], without the first `start` bytes.
    #[inline]
    pub fn emit_from(&mut self, start: usize, shape: Shape, out: &mut Output<'_>) {
        let envelope = self.envelope.get();
        match self.pieces {
            0 => out.push(&self.bytes[start..], shape, envelope.as_ref()),
            pieces => out.push(&self.bytes, Shape::Piece { number: pieces + 1, last: true }, envelope.as_ref()),
        }
        self.clear();
    }

    /// Hands the bytes to `read`, unless they are the end of a record that is too long to be read.
    #[inline]
    pub fn finish(&mut self, out: &mut Output<'_>, read: impl FnOnce(&[u8], Wrapping<'_>, &mut Output<'_>)) {
        if self.is_oversize() {
            return self.emit(Shape::Line, out);
        }
        read(&self.bytes, self.envelope.get().as_ref(), out);
        self.clear();
    }

    #[inline]
    pub fn clear(&mut self) {
        // There may be thousands of streams, so the room that a long line needed is kept only while more of them come.
        let room = if self.bytes.len() > MAX_RECORD / 8 { 0 } else { 2 * self.bytes.len().max(4 << 10) };
        self.bytes.clear();
        self.bytes.shrink_to(room);
        self.pieces = 0;
    }
}
