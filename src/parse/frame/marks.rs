//! Rare things that every line of text is asked about. One search answers for all the lines up to its find.

use std::ops::Range;

use super::trace::POSTGRES_LABELS;
use crate::parse::dump;
use crate::record::Words;

#[derive(Clone, Copy)]
pub enum Mark {
    /// Opens a colour.
    Escape,
    Slash,
    /// One that tells of a table, or one of postgres's labels.
    Word,
}

impl Mark {
    /// No mark holds a line break, so a line gives the same answer alone as among others.
    fn search(self, bytes: &[u8]) -> Option<usize> {
        static WORDS: Words = Words::joined(dump::TELLING_WORDS, POSTGRES_LABELS);
        match self {
            Self::Escape => memchr::memchr(0x1b, bytes),
            Self::Slash => memchr::memchr(b'/', bytes),
            Self::Word => WORDS.find(bytes),
        }
    }
}

/// For each mark, the addresses of a stretch of the block that is free of it.
#[derive(Default)]
pub struct Lookout([Range<usize>; 3]);

impl Lookout {
    /// Where the first `mark` that begins in `line` is. The line need not be a part of `block`.
    #[inline(always)]
    pub fn find(&mut self, mark: Mark, block: &[u8], line: &[u8]) -> Option<usize> {
        let (free, start) = (&self.0[mark as usize], line.as_ptr().addr());
        if free.start <= start && start + line.len() <= free.end { None } else { self.search(mark, block, line) }
    }

    #[inline(never)]
    fn search(&mut self, mark: Mark, block: &[u8], line: &[u8]) -> Option<usize> {
        let (free, start) = (&mut self.0[mark as usize], line.as_ptr().addr());
        if !free.contains(&start) {
            let offset = start.wrapping_sub(block.as_ptr().addr());
            let Some(onward @ [_, ..]) = block.get(offset..) else { return mark.search(line) };
            *free = start..start + mark.search(onward).unwrap_or(onward.len());
        }
        Some(free.end - start).filter(|&at| at < line.len())
    }
}
