//! From text to what stands between the quotes of a JSON string, and back.

use bumpalo::Bump;
use bumpalo::collections::String as ArenaString;

use super::bytes::{any_byte, is_special};
use super::json::next_special;

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    /// The escaper reserves six times its input, so long text goes in slices.
    const SLICE: usize = 64 << 10;
    if text.len() <= SLICE {
        return json_escape_simd::escape_into(text, out);
    }
    let (mut rest, mut quoted) = (text, Vec::new());
    out.push(b'"');
    while !rest.is_empty() {
        let slice;
        (slice, rest) = rest.split_at(rest.floor_char_boundary(SLICE));
        quoted.clear();
        json_escape_simd::escape_into(slice, &mut quoted);
        out.extend_from_slice(&quoted[1..quoted.len() - 1]);
    }
    out.push(b'"');
}

/// `text` as it would stand between the quotes of a JSON string.
#[inline]
pub fn escape<'a>(text: &'a str, arena: &'a Bump) -> &'a str {
    thread_local!(static QUOTED: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) });
    if !any_byte(text.as_bytes(), is_special) {
        return text;
    }
    QUOTED.with_borrow_mut(|quoted| {
        quoted.clear();
        write_string(text, quoted);
        let escaped = ArenaString::from_utf8_lossy_in(&quoted[1..quoted.len() - 1], arena);
        quoted.shrink_to(1 << 20);
        escaped.into_bump_str()
    })
}

/// The text that `escaped` stands for.
pub fn unescape<'a>(escaped: &'a str, arena: &'a Bump) -> &'a str {
    let room = arena.alloc_slice_fill_copy(escaped.len(), 0);
    simdutf8::basic::from_utf8(unescape_into(escaped.as_bytes(), room)).unwrap_or(escaped)
}

/// Writes the bytes that `escaped` stands for to `room`, which is no shorter. An escape that JSON does not know is kept.
#[inline]
pub fn unescape_into<'r>(escaped: &[u8], room: &'r mut [u8]) -> &'r [u8] {
    let (mut rest, mut written) = (escaped, 0);
    loop {
        // A whole word is copied in one move, and what it had too much is overwritten.
        while let Some((from, to)) = rest.first_chunk::<8>().zip(room[written..].first_chunk_mut()) {
            *to = *from;
            if let Some(plain) = next_special(from, 0) {
                (rest, written) = (&rest[plain..], written + plain);
                break;
            }
            (rest, written) = (&rest[8..], written + 8);
        }
        match rest {
            [] => return &room[..written],
            [b'\\', byte @ b'"', later @ ..] | [byte, later @ ..] if *byte != b'\\' => {
                room[written] = *byte;
                (rest, written) = (later, written + 1);
            }
            _ => {
                let (character, length) = rarer_escape(rest);
                (rest, written) = (&rest[length..], written + character.encode_utf8(&mut room[written..]).len());
            }
        }
    }
}

/// The character that the backslash at the start of `escaped` opens, and how long it is there.
fn rarer_escape(escaped: &[u8]) -> (char, usize) {
    let code_unit = |text: &[u8]| {
        let digits = text.strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0_u16, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    match (escaped, code_unit(escaped)) {
        (_, Some(first)) => {
            let units = [Some(first), code_unit(&escaped[6..])].into_iter().flatten();
            let character = char::decode_utf16(units).next().and_then(Result::ok).unwrap_or('\u{fffd}');
            (character, 6 * character.len_utf16())
        }
        ([b'\\', b'n', ..], _) => ('\n', 2),
        ([b'\\', b't', ..], _) => ('\t', 2),
        ([b'\\', b'r', ..], _) => ('\r', 2),
        ([b'\\', b'b', ..], _) => ('\x08', 2),
        ([b'\\', b'f', ..], _) => ('\x0c', 2),
        ([b'\\', byte @ (b'\\' | b'/'), ..], _) => (char::from(*byte), 2),
        _ => ('\\', 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone_as_serde_json_undoes_them() {
        let pieces = r#"a é 😀 longer_than_a_word \" \\ \/ \n \t \r \b \f \u0041 \u00e9 \ud83d\ude00"#;
        let (pieces, mut rng, arena) =
            (pieces.split(' ').collect::<Vec<_>>(), fastrand::Rng::with_seed(6), Bump::new());
        for _ in 0..5000 {
            let escaped: String = (0..rng.usize(..12)).map(|_| *rng.choice(&pieces).unwrap()).collect();
            assert_eq!(unescape(&escaped, &arena), serde_json::from_str::<String>(&format!("\"{escaped}\"")).unwrap());
        }
    }

    #[test]
    fn a_broken_escape_loses_no_text_around_it() {
        for (escaped, text) in [(r"\x1b\é\u12", r"\x1b\é\u12"), (r"a\ud83db\", "a\u{fffd}b\\"), ("\"\t", "\"\t")] {
            assert_eq!(unescape(escaped, &Bump::new()), text);
        }
    }
}
