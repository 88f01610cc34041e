//! Searching text, and making it fit for people.

use std::borrow::Cow;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};

/// A few fixed words to search for all at once. The searcher is built at its first use.
pub struct Words {
    lists: [&'static [&'static str]; 2],
    searcher: OnceLock<Option<AhoCorasick>>,
}

impl Words {
    pub const fn new(words: &'static [&'static str]) -> Self {
        Self::joined(words, &[])
    }

    pub const fn joined(these: &'static [&'static str], those: &'static [&'static str]) -> Self {
        Self { lists: [these, those], searcher: OnceLock::new() }
    }

    /// Where the first of them begins.
    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        // Only the leftmost kinds of match use vector instructions.
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(self.lists.concat()).ok();
        self.searcher.get_or_init(build).as_ref()?.find(text).map(|found| found.start())
    }
}

/// At most `limit` bytes of `text`, cut between characters and ending in an ellipsis where something is missing.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]).into()
}

/// `text` with the characters that could steer a terminal or reorder a line spelled out as escapes.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// `number` with a comma between thousands.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
