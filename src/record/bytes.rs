//! Tests on the bytes of short texts, where a mispredicted branch costs more than all the bytes do.

/// A set of bytes that takes no branch to ask.
pub struct Class([bool; 256]);

impl Class {
    pub const fn of(members: &[u8]) -> Self {
        Self([false; 256]).and(members)
    }

    pub const fn all() -> Self {
        Self([true; 256])
    }

    pub const fn alphanumeric_and(members: &[u8]) -> Self {
        Self::of(members).and_range(b'0', b'9').and_range(b'a', b'z').and_range(b'A', b'Z')
    }

    pub const fn graphic() -> Self {
        Self::of(b"").and_range(b'!', b'~')
    }

    pub const fn without(self, excepted: &[u8]) -> Self {
        self.set(excepted, false)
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
        // In fours, the end of the text is checked for less often.
        let (fours, last) = bytes.as_chunks::<4>();
        for (index, four) in fours.iter().enumerate() {
            for (at, &byte) in four.iter().enumerate() {
                if !self.has(byte) {
                    return 4 * index + at;
                }
            }
        }
        4 * fours.len() + last.iter().position(|&byte| !self.has(byte)).unwrap_or(last.len())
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

/// The standard library's goes through the last bytes one by one, and in a short line those are many.
#[inline(always)]
pub fn is_ascii(text: &str) -> bool {
    !any_byte(text.as_bytes(), |byte| !byte.is_ascii())
}

#[inline(always)]
pub fn any_byte(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    any_zipped(bytes, bytes, &|byte, _| test(byte))
}

/// Whether `test` holds for any byte and the one after it.
#[inline(always)]
pub fn any_pair(bytes: &[u8], test: impl Fn(u8, u8) -> bool) -> bool {
    !bytes.is_empty() && any_zipped(bytes, &bytes[1..], &test)
}

/// Goes through chunks that the compiler makes vectors of. The last overlaps, so no bytes are left over.
#[inline(always)]
fn any_zipped(these: &[u8], those: &[u8], test: &impl Fn(u8, u8) -> bool) -> bool {
    #[inline(always)]
    fn chunk<const WIDTH: usize>(these: &[u8], those: &[u8], at: usize, test: &impl Fn(u8, u8) -> bool) -> bool {
        let (these, those, mut found) = (&these[at..][..WIDTH], &those[at..][..WIDTH], false);
        for index in 0..WIDTH {
            found |= test(these[index], those[index]);
        }
        found
    }
    match those.len() {
        0..4 => these.iter().zip(those).any(|(&this, &that)| test(this, that)),
        length @ 4..8 => chunk::<4>(these, those, 0, test) | chunk::<4>(these, those, length - 4, test),
        length @ 8..16 => chunk::<8>(these, those, 0, test) | chunk::<8>(these, those, length - 8, test),
        length @ 16..32 => chunk::<16>(these, those, 0, test) | chunk::<16>(these, those, length - 16, test),
        length => {
            let mut at = 0;
            while at < length - 32 {
                if chunk::<32>(these, those, at, test) {
                    return true;
                }
                at += 32;
            }
            chunk::<32>(these, those, length - 32, test)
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
                assert_eq!(super::any_pair(&bytes, |_, next| next == b'"'), at > 0);
                bytes[at] = b'a';
            }
        }
    }
}
