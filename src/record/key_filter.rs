//! Spares a record most of its searches for keys that it does not have.

/// One bit stands for each key. Keys may share a bit and none is ever taken out, so only a "no" is certain.
#[derive(Clone, Copy, Default)]
pub struct KeyFilter {
    once: u64,
    twice: u64,
}

impl KeyFilter {
    #[inline(always)]
    pub fn insert(&mut self, key: &str) {
        self.twice |= self.once & bit(key);
        self.once |= bit(key);
    }

    #[inline(always)]
    pub fn may_hold(self, key: &str) -> bool {
        self.once & bit(key) != 0
    }

    #[inline(always)]
    pub fn may_repeat(self, key: &str) -> bool {
        self.twice & bit(key) != 0
    }

    #[inline(always)]
    pub fn may_repeat_any(self) -> bool {
        self.twice != 0
    }
}

/// For a literal, the compiler works it out.
#[inline(always)]
fn bit(key: &str) -> u64 {
    let (Some(&first), Some(&last)) = (key.as_bytes().first(), key.as_bytes().last()) else { return 1 };
    1 << ((key.len() * 9 + usize::from(first) + usize::from(last) * 4) % 64)
}
