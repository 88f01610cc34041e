//! Rare things that every line of text is asked about. One search answers for all the lines up to its find.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::parse::dump;
use crate::record::Words;

#[derive(Clone, Copy)]
pub enum Mark {
    /// Opens a colour.
    Escape,
    Slash,
    /// One that tells of a table.
    Word,
    /// What postgres puts after a label.
    LabelEnd,
}

impl Mark {
    /// No mark holds a line break, so a line gives the same answer alone as among others.
    pub fn search(self, bytes: &[u8]) -> Option<usize> {
        static WORDS: Words = Words::new(dump::TELLING_WORDS);
        static LABEL_END: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(":  "));
        match self {
            Self::Escape => memchr::memchr(0x1b, bytes),
            Self::Slash => memchr::memchr(b'/', bytes),
            Self::Word => WORDS.find(bytes),
            Self::LabelEnd => LABEL_END.find(bytes),
        }
    }
}

/// For each mark, a stretch of the block that is free of it, and ends at the next one or with the block.
#[derive(Default)]
pub struct Lookout([Option<Range<usize>>; 4]);

impl Lookout {
    /// Where the first `mark` in `block[line]` is, counted from the line's start.
    #[inline(always)]
    pub fn find(&mut self, mark: Mark, block: &[u8], line: Range<usize>) -> Option<usize> {
        let next = match &mut self.0[mark as usize] {
            Some(free) if free.start <= line.start && line.start <= free.end => free.end,
            free => {
                let next = mark.search(&block[line.start..]).map_or(block.len(), |at| line.start + at);
                free.insert(line.start..next).end
            }
        };
        (next < line.end).then(|| next - line.start)
    }
}
