//! An open file as its decoded bytes. Every read also gives the bytes just before it, by which a file is recognised.

use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use encoding_rs::Encoding;
use rustix::fs::{Mode, OFlags};

use crate::source::decode::{self, Stop};
use crate::state::FileId;

/// How many bytes before an offset stand for it.
pub const WINDOW: usize = 1024;

#[derive(Clone, Copy)]
pub struct Reading {
    pub encoding: Option<&'static Encoding>,
    /// The file's end is only where it ends for now.
    pub may_grow: bool,
}

pub struct Content {
    file: Arc<File>,
    reading: Reading,
    form: Form,
}

enum Form {
    /// Too short to tell.
    Unknown,
    Plain,
    Encoded {
        is_compressed: bool,
        decoder: Option<Box<Decoder>>,
    },
}

struct Decoder {
    reader: decode::Reader,
    position: u64,
    window: Vec<u8>,
    stored: Arc<AtomicU64>,
}

pub struct Piece {
    /// The bytes before the offset; `None` if the content does not reach that far.
    pub window: Option<Vec<u8>>,
    pub length: usize,
    pub stop: Stop,
}

impl Content {
    /// Fails with `NotFound` if the path has come to name another file.
    pub fn open(path: &Path, id: FileId, reading: Reading) -> io::Result<Self> {
        // Should it have become a FIFO, opening must not wait for a writer.
        let file =
            File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
        if FileId::of(&file.metadata()?) != id {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Self { file: Arc::new(file), reading, form: Form::Unknown })
    }

    fn sniff(&mut self) {
        let mut head = [0; decode::LONGEST_MARK];
        if let Form::Unknown = self.form
            && let Ok(length) = self.file.read_at(&mut head, 0)
        {
            self.form = match decode::is_plain(&head[..length], self.reading.encoding) {
                Some(true) => Form::Plain,
                None if self.reading.may_grow => Form::Unknown,
                _ => Form::Encoded { is_compressed: decode::is_compressed(&head), decoder: None },
            };
        }
    }

    pub fn is_plain(&mut self) -> bool {
        self.sniff();
        matches!(self.form, Form::Plain)
    }

    pub fn is_compressed(&mut self) -> bool {
        self.sniff();
        matches!(self.form, Form::Encoded { is_compressed: true, .. })
    }

    /// How much of the file as stored lies behind `offset`, where reading stands.
    pub fn stored(&self, offset: u64) -> u64 {
        match &self.form {
            Form::Encoded { decoder, .. } => {
                decoder.as_ref().map_or(0, |decoder| decoder.stored.load(Ordering::Relaxed))
            }
            Form::Plain | Form::Unknown => offset,
        }
    }

    pub fn size(&self) -> Option<u64> {
        self.file.metadata().ok().map(|metadata| metadata.len())
    }

    /// When its last name was taken away, if it has none.
    pub fn deleted_at(&self) -> Option<Duration> {
        let metadata = self.file.metadata().ok().filter(|metadata| metadata.nlink() == 0)?;
        Some(Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?))
    }

    /// Whether an archive has been written to its end.
    pub fn is_complete(&self) -> bool {
        let mut whole = Self {
            file: Arc::clone(&self.file),
            reading: Reading { may_grow: false, ..self.reading },
            form: Form::Unknown,
        };
        matches!(whole.read(0, &mut [0; 8 * WINDOW]).stop, Stop::End | Stop::Full)
    }

    pub fn window_at(&mut self, offset: u64) -> Option<Vec<u8>> {
        self.read(offset, &mut []).window
    }

    /// The first few thousand bytes.
    pub fn beginning(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; 4 * WINDOW];
        let length = self.read(0, &mut bytes).length;
        bytes.truncate(length);
        bytes
    }

    /// The length of the content, for one that has been read to its end or is plain.
    pub fn known_length(&self) -> Option<u64> {
        match &self.form {
            Form::Encoded { decoder, .. } => decoder.as_ref().map(|decoder| decoder.position),
            Form::Plain | Form::Unknown => self.size(),
        }
    }

    pub fn read(&mut self, offset: u64, buffer: &mut [u8]) -> Piece {
        self.sniff();
        match &mut self.form {
            Form::Unknown => Piece { window: (offset == 0).then(Vec::new), length: 0, stop: Stop::ForNow },
            Form::Plain => read_plain(&self.file, offset, buffer, self.reading.may_grow),
            Form::Encoded { decoder, .. } => {
                decoder.take_if(|decoder| decoder.position > offset);
                decoder.get_or_insert_with(|| Decoder::new(&self.file, self.reading)).read(offset, buffer)
            }
        }
    }
}

/// One call fetches both the window and what follows, so no truncation can come between them.
fn read_plain(file: &File, offset: u64, buffer: &mut [u8], may_grow: bool) -> Piece {
    let mut window = vec![0; offset.min(WINDOW as u64) as usize];
    let (start, room) = (offset - window.len() as u64, buffer.len());
    let read = rustix::io::retry_on_intr(|| {
        rustix::io::preadv(file, &mut [IoSliceMut::new(&mut window), IoSliceMut::new(buffer)], start)
    });
    match read.map(|read| read.checked_sub(window.len())) {
        Err(error) => Piece { window: None, length: 0, stop: Stop::Failed(error.into()) },
        Ok(None) => Piece { window: None, length: 0, stop: Stop::End },
        // Files such as those in /proc give less than they have.
        Ok(Some(length)) if length == room || (length > 0 && !may_grow) => {
            Piece { window: Some(window), length, stop: Stop::Full }
        }
        Ok(Some(length)) => Piece { window: Some(window), length, stop: Stop::End },
    }
}

impl Decoder {
    fn new(file: &Arc<File>, reading: Reading) -> Box<Self> {
        let stored = Arc::new(AtomicU64::new(0));
        let raw = Raw {
            file: Arc::clone(file),
            position: Arc::clone(&stored),
            window: Vec::new(),
            may_grow: reading.may_grow,
        };
        Box::new(Self {
            reader: decode::decoded(Box::new(raw), reading.encoding),
            position: 0,
            window: Vec::new(),
            stored,
        })
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> Piece {
        let mut skipped = Vec::new();
        while self.position < offset {
            skipped.resize((offset - self.position).min(64 << 10) as usize, 0);
            match self.fill(&mut skipped) {
                (_, Stop::Full) => {}
                (_, stop) => return Piece { window: None, length: 0, stop },
            }
        }
        let window = Some(self.window.clone());
        match self.fill(buffer) {
            (_, Stop::Failed(error)) if error.kind() == REPLACED => Piece { window: None, length: 0, stop: Stop::End },
            (length, stop) => Piece { window, length, stop },
        }
    }

    fn fill(&mut self, buffer: &mut [u8]) -> (usize, Stop) {
        let (length, stop) = decode::fill(&mut self.reader, buffer);
        self.position += length as u64;
        slide(&mut self.window, &buffer[..length]);
        (length, stop)
    }
}

/// Moves `window` on to the end of the `bytes` that follow it.
pub fn slide(window: &mut Vec<u8>, bytes: &[u8]) {
    let bytes = &bytes[bytes.len().saturating_sub(WINDOW)..];
    window.drain(..(window.len() + bytes.len()).saturating_sub(WINDOW));
    window.extend_from_slice(bytes);
}

/// How a file that was truncated under its decoder says so.
const REPLACED: io::ErrorKind = io::ErrorKind::StaleNetworkFileHandle;

/// The bytes as they are stored.
struct Raw {
    file: Arc<File>,
    position: Arc<AtomicU64>,
    window: Vec<u8>,
    may_grow: bool,
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match read_plain(&self.file, self.position.load(Ordering::Relaxed), buffer, true) {
            Piece { stop: Stop::Failed(error), .. } => Err(error),
            Piece { window, .. } if window.as_ref() != Some(&self.window) => Err(REPLACED.into()),
            Piece { length: 0, .. } if self.may_grow && !buffer.is_empty() => Err(io::ErrorKind::WouldBlock.into()),
            Piece { length, .. } => {
                slide(&mut self.window, &buffer[..length]);
                self.position.fetch_add(length as u64, Ordering::Relaxed);
                Ok(length)
            }
        }
    }
}

/// Text has few control bytes. A run of NULs counts once, since a crash or a truncation leaves those in logs too.
pub fn looks_binary(beginning: &[u8]) -> bool {
    let mut bytes = beginning.to_vec();
    bytes.dedup_by(|next, previous| (*next, *previous) == (0, 0));
    let controls = bytes.iter().filter(|byte| matches!(byte, 0..=8 | 14..=26 | 28..=31)).count();
    let odd = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>();
    (controls > 1 || (controls > 0 && odd > 0)) && controls * 25 > bytes.len()
}
