//! Checksummed frames, of which every file in the state directory is made.

use std::fs::File;
use std::io::{BufReader, Read};

use xxhash_rust::xxh3::xxh3_64;

/// The payload's length and its hash: 4 and 8 bytes, little-endian.
pub const HEADER: usize = 12;

/// Fills in the header for the payload that follows it in `frame`.
pub fn seal(frame: &mut [u8]) {
    let (header, payload) = frame.split_at_mut(HEADER);
    header[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&xxh3_64(payload).to_le_bytes());
}

pub fn payload_length(header: &[u8; HEADER]) -> usize {
    u32::from_le_bytes([header[0], header[1], header[2], header[3]]) as usize
}

pub fn is_intact(header: &[u8; HEADER], payload: &[u8]) -> bool {
    header[4..] == xxh3_64(payload).to_le_bytes()
}

/// A file's payloads, up to its end or the first that is cut short or damaged.
pub struct Frames {
    reader: BufReader<File>,
    damaged: bool,
}

impl Frames {
    pub fn new(file: File) -> Self {
        Self { reader: BufReader::new(file), damaged: false }
    }

    pub fn is_damaged(&self) -> bool {
        self.damaged
    }
}

impl Iterator for Frames {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let (mut header, mut payload) = ([0; HEADER], Vec::new());
        self.reader.read_exact(&mut header).ok()?;
        let length = payload_length(&header);
        (&mut self.reader).take(length as u64).read_to_end(&mut payload).ok().filter(|&read| read == length)?;
        self.damaged |= !is_intact(&header, &payload);
        (!self.damaged).then_some(payload)
    }
}
