//! Tests on the bytes of short texts, where a mispredicted branch costs more than all the bytes do.

/// A set of ASCII bytes that takes no branch to ask.
pub struct Class([bool; 256]);

impl Class {
    pub const fn of(members: &[u8]) -> Self {
        Self([false; 256]).and(members)
    }

    pub const fn alphanumeric_and(members: &[u8]) -> Self {
        Self::of(members).and_range(b'0', b'9').and_range(b'a', b'z').and_range(b'A', b'Z')
    }

    pub const fn graphic_but(excepted: &[u8]) -> Self {
        Self::of(b"").and_range(b'!', b'~').set(excepted, false)
    }

    const fn and(self, members: &[u8]) -> Self {
        self.set(members, true)
    }

    const fn and_range(self, first: u8, last: u8) -> Self {
        if first > last { self } else { self.and(&[first]).and_range(first + 1, last) }
    }

    const fn set(mut self, mut bytes: &[u8], is_member: bool) -> Self {
        while let [byte, rest @ ..] = bytes {
            (self.0[*byte as usize], bytes) = (is_member, rest);
        }
        self
    }

    #[inline(always)]
    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// How many members `bytes` begins with.
    #[inline(always)]
    pub fn run(&self, bytes: &[u8]) -> usize {
        bytes.iter().position(|&byte| !self.has(byte)).unwrap_or(bytes.len())
    }

    /// The members that `text` begins with, and what follows them.
    #[inline(always)]
    pub fn split<'t>(&self, text: &'t str) -> (&'t str, &'t str) {
        text.split_at(self.run(text.as_bytes()))
    }
}

/// Whether a byte must be escaped in a JSON string.
#[inline(always)]
pub fn is_special(byte: u8) -> bool {
    (byte < b' ') | (byte == b'"') | (byte == b'\\')
}

/// Like `any`, in chunks that the compiler makes single vectors of. The last overlaps, so no bytes are left over.
#[inline(always)]
pub fn any_byte(bytes: &[u8], test: impl Fn(u8) -> bool + Copy) -> bool {
    #[inline(always)]
    fn ends<const WIDTH: usize>(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
        let pairs = bytes[..WIDTH].iter().zip(&bytes[bytes.len() - WIDTH..]);
        pairs.fold(false, |found, (&early, &late)| found | test(early) | test(late))
    }
    match bytes.len() {
        0..4 => bytes.iter().any(|&byte| test(byte)),
        4..8 => ends::<4>(bytes, test),
        8..16 => ends::<8>(bytes, test),
        16..32 => ends::<16>(bytes, test),
        32..=64 => ends::<32>(bytes, test),
        length => {
            bytes.as_chunks::<64>().0.iter().any(|chunk| ends::<32>(chunk, test))
                || ends::<32>(&bytes[length - 64..], test)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_byte_is_found_at_every_place_of_every_length() {
        for length in 0..200 {
            let mut bytes = vec![b'a'; length];
            assert!(!super::any_byte(&bytes, super::is_special));
            for at in 0..length {
                bytes[at] = b'"';
                assert!(super::any_byte(&bytes, super::is_special), "{at} of {length}");
                bytes[at] = b'a';
            }
        }
    }
}
