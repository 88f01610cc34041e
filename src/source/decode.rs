//! Unpacks gzip and zstd, and turns other encodings into UTF-8.
//!
//! The reader underneath may say `WouldBlock` where it has nothing more for now; decoding goes on when it has.

use std::io::{self, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

pub type Reader = Box<dyn Read + Send>;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
const MARKS: [&[u8]; 4] = [GZIP, ZSTD, b"\xff\xfe", b"\xfe\xff"];
pub const LONGEST_MARK: usize = 4;

/// Whether input that begins with `head` can be read as it is; `None` if it is too short to tell.
pub fn is_plain(head: &[u8], encoding: Option<&'static Encoding>) -> Option<bool> {
    let is_plain = encoding.is_none() && !MARKS.iter().any(|mark| head.starts_with(mark) || mark.starts_with(head));
    (is_plain || head.len() >= LONGEST_MARK).then_some(is_plain)
}

pub fn is_compressed(head: &[u8]) -> bool {
    head.starts_with(GZIP) || head.starts_with(ZSTD)
}

pub fn decoded(reader: Reader, encoding: Option<&'static Encoding>) -> Reader {
    let unpacked = Deferred::new(reader, None, |head, reader| match head {
        _ if head.starts_with(GZIP) => Ok(Box::new(MultiGzDecoder::new(reader))),
        _ if head.starts_with(ZSTD) => Ok(Box::new(zstd::Decoder::new(reader)?)),
        _ => Ok(reader),
    });
    Deferred::new(unpacked, encoding, move |head, reader| match is_plain(head, encoding) {
        Some(true) => Ok(reader),
        _ => Ok(Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).bom_override(true).build(reader))),
    })
}

/// Puts a decoder around a reader once its first bytes have come.
struct Deferred<Wrap> {
    reader: Reader,
    head: Vec<u8>,
    encoding: Option<&'static Encoding>,
    wrap: Option<Wrap>,
}

impl<Wrap: FnOnce(&[u8], Reader) -> io::Result<Reader> + Send + 'static> Deferred<Wrap> {
    fn new(reader: Reader, encoding: Option<&'static Encoding>, wrap: Wrap) -> Box<Self> {
        Box::new(Self { reader, head: Vec::new(), encoding, wrap: Some(wrap) })
    }
}

impl<Wrap: FnOnce(&[u8], Reader) -> io::Result<Reader>> Read for Deferred<Wrap> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.wrap.is_some() && is_plain(&self.head, self.encoding).is_none() {
            let mut byte = [0];
            if self.reader.read(&mut byte)? == 0 {
                break;
            }
            self.head.extend(byte);
        }
        if let Some(wrap) = self.wrap.take() {
            let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
            self.reader = wrap(&self.head, Box::new(Cursor::new(self.head.clone()).chain(rest)))?;
        }
        self.reader.read(buffer)
    }
}

/// Why [`fill`] stopped.
#[derive(Debug)]
pub enum Stop {
    Full,
    ForNow,
    End,
    Failed(io::Error),
}

/// Reads as much as there is and as fits. What came before an error is not lost.
pub fn fill(reader: &mut impl Read, buffer: &mut [u8]) -> (usize, Stop) {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => return (filled, Stop::End),
            Ok(length) => filled += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return (filled, Stop::ForNow),
            Err(error) => return (filled, Stop::Failed(error)),
        }
    }
    (filled, Stop::Full)
}

/// An error in words that name its cause.
pub fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the archive is cut off; what it holds up to there was read".into(),
        _ => error.to_string(),
    }
}
