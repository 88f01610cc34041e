//! The wrapping that container runtimes put around each piece of output.

use serde::{Deserialize, Serialize};

use crate::record::json::{Walk, next_special_or_space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn name(self) -> &'static str {
        if self == Self::Stdout { "stdout" } else { "stderr" }
    }

    #[inline]
    fn named(name: &[u8]) -> Option<Self> {
        [Self::Stdout, Self::Stderr].into_iter().find(|stream| stream.name().as_bytes() == name)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Envelope<Text> {
    pub stream: Stream,
    pub time: Text,
    /// Docker's labels, as a JSON object; usually empty.
    pub attrs: Text,
}

impl<Text> Envelope<Text> {
    #[inline]
    pub fn map<New>(self, mut convert: impl FnMut(Text) -> New) -> Envelope<New> {
        Envelope { stream: self.stream, time: convert(self.time), attrs: convert(self.attrs) }
    }
}

/// The envelope of a line, if it came in one.
pub type Wrapping<'l> = Option<&'l Envelope<&'l [u8]>>;

/// A copy of an envelope, for text that outlives its block.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Kept(Option<Envelope<Vec<u8>>>);

impl Kept {
    #[inline]
    pub fn set(&mut self, envelope: Wrapping<'_>) {
        match (&mut self.0, envelope) {
            (Some(kept), Some(new)) => {
                new.time.clone_into(&mut kept.time);
                new.attrs.clone_into(&mut kept.attrs);
            }
            (None, None) => {}
            (kept, new) => *kept = new.map(|new| new.map(<[u8]>::to_vec)),
        }
    }

    #[inline]
    pub fn get(&self) -> Option<Envelope<&[u8]>> {
        self.0.as_ref().map(|kept| Envelope { stream: kept.stream, time: &kept.time[..], attrs: &kept.attrs[..] })
    }
}

pub enum Content<'l> {
    Cri {
        bytes: &'l [u8],
        ends_line: bool,
    },
    /// Still escaped. It ends a line wherever it holds a newline.
    Docker(&'l [u8]),
}

pub struct Wrapped<'l> {
    pub envelope: Envelope<&'l [u8]>,
    pub content: Content<'l>,
}

impl<'l> Wrapped<'l> {
    #[inline]
    pub fn read(line: &'l [u8]) -> Option<Self> {
        match line {
            [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', ..] => Self::cri(line),
            [b'{', b'"', b'l', b'o', b'g', b'"', ..] => Self::docker(line.trim_ascii_end()),
            _ => None,
        }
    }

    /// `TIME STREAM TAGS CONTENT`.
    #[inline]
    fn cri(line: &'l [u8]) -> Option<Self> {
        let (time, rest) = line.split_at(next_special_or_space(line, 19).filter(|&at| at < 37 && line[at] == b' ')?);
        let stream = Stream::named(rest.get(1..7)?)?;
        let (ends_line, bytes) = match &rest[7..] {
            [b' ', tag @ (b'F' | b'P'), b' ', content @ ..] => (*tag == b'F', content),
            [b' ', tag @ (b'F' | b'P'), more @ ..] if matches!(more, [] | [b':', ..]) => {
                (*tag == b'F', memchr::memchr(b' ', more).map_or(&[][..], |at| &more[at + 1..]))
            }
            _ => return None,
        };
        Some(Self { envelope: Envelope { stream, time, attrs: &[] }, content: Content::Cri { bytes, ends_line } })
    }

    /// An object with any key but Docker's own is somebody's record, not an envelope.
    fn docker(line: &'l [u8]) -> Option<Self> {
        let (mut walk, mut values) = (Walk::new(line), [None; 4]);
        while let Some(member) = walk.next_member() {
            let slot = [&b"log"[..], b"stream", b"time", b"attrs"]
                .iter()
                .position(|&name| *name == line[member.key.clone()])?;
            if values[slot].replace(&line[member.value]).is_some() {
                return None;
            }
        }
        walk.was_valid().then_some(())?;
        let string = |index: usize| values[index]?.strip_prefix(b"\"")?.strip_suffix(b"\"");
        let envelope =
            Envelope { stream: Stream::named(string(1)?)?, time: string(2)?, attrs: values[3].unwrap_or(&[]) };
        Some(Self { envelope, content: Content::Docker(string(0)?) })
    }
}
