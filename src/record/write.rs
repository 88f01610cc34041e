//! Writes fields as JSON. A record is many very short pieces, so the cost lies in each piece and not in its bytes.

use super::bytes::{any_byte, is_special};
use super::{Field, Value, write_string};

/// Appends `fields`, the first behind `lead`: a brace or a comma. To read that off `out` would wait for the last copy.
#[inline]
pub fn write_fields(mut lead: u8, mut fields: &[Field<'_>], out: &mut Vec<u8>) {
    while !fields.is_empty() {
        // Room is made once, so that the position can stay in a register.
        let (batch, start) = (&fields[..fields.len().min(32)], out.len());
        out.resize(start + batch.iter().map(|field| field.key.len() + field.value.raw().len() + 6).sum::<usize>(), 0);
        let (mut pen, mut unescaped) = (Pen(&mut out[start..]), None);
        for field in batch {
            fields = &fields[1..];
            pen.wrap([std::mem::replace(&mut lead, b','), b'"'], field.key, *b"\":");
            match field.value {
                Value::Json(json) => pen.wrap([], json, []),
                Value::Text(text) if any_byte(text.as_bytes(), is_special) => {
                    unescaped = Some(text);
                    break;
                }
                Value::Text(text) | Value::Escaped(text) => pen.wrap([b'"'], text, [b'"']),
            }
        }
        let unused = pen.0.len();
        out.truncate(out.len() - unused);
        unescaped.inspect(|text| write_string(text, out));
    }
}

pub fn write_integer(number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The room that is left.
struct Pen<'o>(&'o mut [u8]);

impl Pen<'_> {
    #[inline(always)]
    fn wrap<const WIDTH: usize>(&mut self, before: [u8; WIDTH], text: &str, after: [u8; WIDTH]) {
        let (bytes, place) = (text.as_bytes(), self.0.split_off_mut(..text.len() + 2 * WIDTH).unwrap_or_default());
        let (front, place) = place.split_at_mut(WIDTH);
        let (place, back) = place.split_at_mut(bytes.len());
        front.copy_from_slice(&before);
        back.copy_from_slice(&after);
        // Two moves that may overlap copy a short piece in less time than a call to `memcpy` takes.
        match bytes.len() {
            4..8 => copy_ends::<4>(bytes, place),
            8..16 => copy_ends::<8>(bytes, place),
            16..=32 => copy_ends::<16>(bytes, place),
            2..4 => copy_ends::<2>(bytes, place),
            _ => place.copy_from_slice(bytes),
        }
    }
}

#[inline(always)]
fn copy_ends<const WIDTH: usize>(from: &[u8], to: &mut [u8]) {
    let last = from.len() - WIDTH;
    to[..WIDTH].copy_from_slice(&from[..WIDTH]);
    to[last..][..WIDTH].copy_from_slice(&from[last..][..WIDTH]);
}
