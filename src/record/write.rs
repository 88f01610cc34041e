//! Writes fields as JSON. A record is many very short pieces, so the cost lies in each piece and not in its bytes.

use super::bytes::{any_byte, is_special};
use super::{Field, Value, write_string};

/// Appends `fields` to the object that is open at the end of `out`.
#[inline]
pub fn write_fields(mut fields: &[Field<'_>], out: &mut Vec<u8>) {
    while !fields.is_empty() {
        // Room is made once, so that the position can stay in a register.
        let (start, batch) = (out.len(), &fields[..fields.len().min(32)]);
        let mut needs_comma = out.last() != Some(&b'{');
        out.resize(start + batch.iter().map(|field| field.key.len() + field.value.raw().len() + 6).sum::<usize>(), 0);
        let (mut pen, mut unescaped) = (Pen { room: &mut out[start..], at: 0 }, None);
        for field in batch {
            fields = &fields[1..];
            if std::mem::replace(&mut needs_comma, true) {
                pen.put(b",");
            }
            pen.put(b"\"");
            pen.put(field.key.as_bytes());
            pen.put(b"\":");
            match field.value {
                Value::Json(json) => pen.put(json.as_bytes()),
                Value::Text(text) if any_byte(text.as_bytes(), is_special) => {
                    unescaped = Some(text);
                    break;
                }
                Value::Text(text) | Value::Escaped(text) => {
                    pen.put(b"\"");
                    pen.put(text.as_bytes());
                    pen.put(b"\"");
                }
            }
        }
        let end = start + pen.at;
        out.truncate(end);
        unescaped.inspect(|text| write_string(text, out));
    }
}

struct Pen<'o> {
    room: &'o mut [u8],
    at: usize,
}

impl Pen<'_> {
    /// Two moves that may overlap copy a short piece in less time than a call to `memcpy` takes.
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (place, length) = (&mut self.room[self.at..][..bytes.len()], bytes.len());
        match length {
            1 => copy_ends::<1>(bytes, place),
            2..4 => copy_ends::<2>(bytes, place),
            4..8 => copy_ends::<4>(bytes, place),
            8..16 => copy_ends::<8>(bytes, place),
            16..=32 => copy_ends::<16>(bytes, place),
            _ => place.copy_from_slice(bytes),
        }
        self.at += length;
    }
}

#[inline(always)]
fn copy_ends<const WIDTH: usize>(from: &[u8], to: &mut [u8]) {
    let last = from.len() - WIDTH;
    to[..WIDTH].copy_from_slice(&from[..WIDTH]);
    to[last..][..WIDTH].copy_from_slice(&from[last..][..WIDTH]);
}
