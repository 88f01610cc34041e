//! Finds the objects in pretty-printed JSON, in arrays and in Kubernetes `List`s, holding one at a time.
//!
//! It only counts brackets and watches for what cannot be JSON. The workers check the rest.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::envelope::Wrapping;
use super::partial::Partial;
use super::{Output, Shape};

/// The most that may stand before the `items` of a `List`.
const LONGEST_LIST_HEAD: usize = 4096;

/// Whether `line` may be the first of a document.
#[inline]
pub fn opens(line: &[u8]) -> bool {
    match line.trim_ascii() {
        [b'{', rest @ ..] => match rest.trim_ascii_start() {
            [] => true,
            [b'"', .., b'}'] => may_hold_many(line.trim_ascii()),
            other => other.starts_with(b"\""),
        },
        [b'[', rest @ ..] => rest.is_empty() || opens_collection(line),
        _ => false,
    }
}

/// Whether `start` begins an array of objects or a `List`.
pub fn opens_collection(start: &[u8]) -> bool {
    match start.trim_ascii_start() {
        [b'[', rest @ ..] => match rest.trim_ascii_start() {
            [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'}', ..]),
            _ => false,
        },
        object => {
            is_kubernetes(object)
                && memmem::find(&object[..object.len().min(LONGEST_LIST_HEAD)], b"\"items\"").is_some()
        }
    }
}

#[inline]
fn is_kubernetes(object: &[u8]) -> bool {
    let first_key = object.strip_prefix(b"{").unwrap_or(&[]).trim_ascii_start();
    first_key.starts_with(b"\"apiVersion\"") || first_key.starts_with(b"\"kind\"")
}

/// Whether a line in braces is a `List`, or a watch's objects with their line breaks lost.
#[inline]
pub fn may_hold_many(line: &[u8]) -> bool {
    is_kubernetes(line) && (opens_collection(line) || memmem::find(line, b"} {").is_some())
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Document {
    /// The input since the last item.
    text: Partial,
    /// Where in `text` the present item begins.
    item: Option<usize>,
    depth: u32,
    /// The depth at which items stand: 0 for a lone object, 1 in an array, 2 in a `List`.
    item_depth: u32,
    /// What came before a `List`'s items. It leaves with what comes after them.
    list_head: Vec<u8>,
    in_string: bool,
    after_backslash: bool,
    /// The last byte that was neither white space nor inside a string.
    previous: u8,
    broken: bool,
}

impl Document {
    pub fn held(&self) -> usize {
        self.text.bytes().len()
    }

    pub fn into_rest(self) -> Partial {
        self.text
    }

    pub fn feed(&mut self, bytes: &[u8], envelope: Wrapping<'_>, out: &mut Output<'_>) {
        let mut input = Input { bytes, kept: 0, envelope };
        let mut at = 0;
        while at < bytes.len() && !self.broken {
            if std::mem::take(&mut self.after_backslash) {
                at += 1;
            } else if self.in_string {
                let Some(length) = memchr::memchr2(b'"', b'\\', &bytes[at..]) else { break };
                (self.in_string, self.after_backslash) = (bytes[at + length] != b'"', bytes[at + length] == b'\\');
                at += length + 1;
            } else {
                if !bytes[at].is_ascii_whitespace() {
                    self.token(at, &mut input, out);
                    self.previous = bytes[at];
                }
                at += 1;
            }
        }
        input.keep(bytes.len(), &mut self.text, out);
    }

    #[inline]
    fn token(&mut self, at: usize, input: &mut Input<'_>, out: &mut Output<'_>) {
        let byte = input.bytes[at];
        let between_items = self.depth == self.item_depth;
        if between_items && matches!(byte, b',' | b']') && self.item.is_some() {
            self.emit(at, input, out);
        }
        match byte {
            b'{' | b'[' if self.depth > 0 && !matches!(self.previous, b',' | b':' | b'[') => self.broken = true,
            b'[' if self.depth == 0 => (self.depth, self.item_depth) = (1, 1),
            b'{' | b'[' => {
                let opens_items = (self.depth, self.item_depth, self.previous, byte) == (2, 0, b'[', b'{');
                if between_items || (opens_items && self.enter_list(at, input, out)) {
                    self.begin(at, input, out);
                }
                self.depth += 1;
            }
            b']' if between_items && self.depth > 0 => {
                input.kept = at + 1;
                self.text.clear();
                (self.depth, self.item_depth) = (self.depth - 1, 0);
                if self.depth > 0 {
                    self.text.push(std::mem::take(&mut self.list_head).trim_ascii(), input.envelope, out);
                    (input.kept, self.item) = (at, Some(0));
                }
            }
            b'}' | b']' if !between_items => {
                self.depth -= 1;
                if self.depth == self.item_depth {
                    self.emit(at + 1, input, out);
                }
            }
            b',' if between_items => {
                input.kept = at + 1;
                self.text.clear();
            }
            b',' | b':' if !between_items => {}
            b'"' | b'0'..=b'9' | b'-' | b'+' | b'.' | b'E' | b'a' | b'e' | b'f' | b'l' | b'n' | b'r'..=b'u'
                if self.depth > 0 =>
            {
                self.in_string = byte == b'"';
                if between_items && self.item.is_none() {
                    self.begin(at, input, out);
                }
            }
            _ => self.broken = true,
        }
    }

    fn begin(&mut self, at: usize, input: &mut Input<'_>, out: &mut Output<'_>) {
        input.keep(at, &mut self.text, out);
        self.item = Some(self.held());
    }

    fn emit(&mut self, end: usize, input: &mut Input<'_>, out: &mut Output<'_>) {
        input.keep(end, &mut self.text, out);
        self.text.emit_from(self.item.take().unwrap_or(0), Shape::Document, out);
    }

    /// At the first object in an array inside the outermost object: is that array the `items` of a `List`?
    fn enter_list(&mut self, at: usize, input: &mut Input<'_>, out: &mut Output<'_>) -> bool {
        input.keep(at, &mut self.text, out);
        let head = self.text.bytes().get(self.item.unwrap_or(0)..).unwrap_or(&[]);
        let key = [b"[", b":"].iter().try_fold(head, |head, mark| head.trim_ascii_end().strip_suffix(*mark));
        let is_list = head.len() <= LONGEST_LIST_HEAD
            && is_kubernetes(head)
            && ["\"apiVersion\"", "List\""].iter().any(|mark| memmem::find(head, mark.as_bytes()).is_some())
            && key.is_some_and(|key| key.trim_ascii_end().ends_with(b"\"items\""));
        if is_list {
            (self.list_head, self.item_depth) = (head.to_vec(), 2);
            self.text.clear();
        }
        is_list
    }

    /// Returns whether the document goes on.
    pub fn end_line(&mut self, out: &mut Output<'_>) -> bool {
        if self.broken || self.in_string || self.depth == 0 {
            return false;
        }
        if self.depth == self.item_depth
            && let Some(scalar) = self.item.take()
        {
            self.text.emit_from(scalar, Shape::Document, out);
        } else if !self.text.is_empty() {
            self.text.push(b"\n", None, out);
        }
        true
    }
}

struct Input<'i> {
    bytes: &'i [u8],
    /// How far the bytes have been copied or deliberately passed over.
    kept: usize,
    envelope: Wrapping<'i>,
}

impl Input<'_> {
    fn keep(&mut self, end: usize, text: &mut Partial, out: &mut Output<'_>) {
        text.push(&self.bytes[std::mem::replace(&mut self.kept, end)..end], self.envelope, out);
    }
}
