//! What has been read of a file, in a form by which it is known again under any name, device or compression.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::content::{Content, WINDOW, slide};

const FIRST_MARK: u64 = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    pub offset: u64,
    /// A hash of the window before `offset`.
    last: u64,
    /// Hashes of the windows before offsets 16, 32, 64 and so on. They also test a copy that ends before `offset`.
    marks: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    /// It holds all that was read, and perhaps more.
    Continues,
    /// It ends earlier, and agrees as far as it could be tested.
    Shorter,
    Different,
}

impl Fingerprint {
    /// That of `content` as if it had been read up to `offset`.
    pub fn at(content: &mut Content, offset: u64) -> Option<Self> {
        let offsets = mark_offsets().take_while(|&mark| mark <= offset);
        let marks = offsets.map(|mark| Some(xxh3_64(&content.window_at(mark)?) as u32)).collect::<Option<_>>()?;
        Some(Self { offset, marks, last: xxh3_64(&content.window_at(offset)?) })
    }

    pub fn is_after(&self, window: Option<&[u8]>) -> bool {
        window.is_some_and(|window| self.offset == 0 || xxh3_64(window) == self.last)
    }

    /// Moves past `bytes`, which follow `window`.
    pub fn advance(&mut self, mut window: Vec<u8>, mut bytes: &[u8]) {
        while let Some(mark) =
            mark_offsets().nth(self.marks.len()).filter(|&mark| mark <= self.offset + bytes.len() as u64)
        {
            let before;
            (before, bytes) = bytes.split_at(mark.saturating_sub(self.offset) as usize);
            slide(&mut window, before);
            self.marks.push(xxh3_64(&window) as u32);
            self.offset = mark;
        }
        slide(&mut window, bytes);
        debug_assert!(window.len() <= WINDOW);
        (self.offset, self.last) = (self.offset + bytes.len() as u64, xxh3_64(&window));
    }

    pub fn compare(&self, content: &mut Content) -> Likeness {
        for (index, (offset, &mark)) in mark_offsets().zip(&self.marks).enumerate() {
            match content.window_at(offset) {
                Some(window) if xxh3_64(&window) as u32 == mark => {}
                None if index > 0 => return Likeness::Shorter,
                _ => return Likeness::Different,
            }
        }
        match content.window_at(self.offset) {
            None if !self.marks.is_empty() => Likeness::Shorter,
            window if self.is_after(window.as_deref()) => Likeness::Continues,
            _ => Likeness::Different,
        }
    }
}

fn mark_offsets() -> impl Iterator<Item = u64> {
    (0..56).map(|doublings| FIRST_MARK << doublings)
}
