//! Entries as they are written and as they are found again. Each has a space, which names its owner, an id and a value.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use super::checked::{self, HEADER};

/// Entries to put or delete, already laid out as a frame.
#[derive(Debug)]
pub struct Changes {
    /// `None` where nothing is kept, so that a plain conversion pays nothing.
    frame: Option<Vec<u8>>,
}

impl Default for Changes {
    fn default() -> Self {
        Self { frame: Some(vec![0; HEADER]) }
    }
}

impl Changes {
    pub fn kept_if(is_kept: bool) -> Self {
        if is_kept { Self::default() } else { Self { frame: None } }
    }

    pub fn put(&mut self, space: &str, id: &impl Serialize, value: &impl Serialize) {
        self.set(space, id, Some(value));
    }

    pub fn delete(&mut self, space: &str, id: &impl Serialize) {
        self.set(space, id, None::<&()>);
    }

    /// Three fields, each after its length. No value takes no bytes, and any other at least one.
    pub fn set(&mut self, space: &str, id: &impl Serialize, value: Option<&impl Serialize>) {
        self.field(|changes| changes.bytes(space.as_bytes()));
        self.field(|changes| changes.raw(id));
        self.field(|changes| value.into_iter().for_each(|value| changes.raw(value)));
    }

    #[inline]
    fn field(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.len() + HEADER;
        self.bytes(&[0; 4]);
        write(self);
        if let Some(frame) = &mut self.frame {
            let length = (frame.len() - start - 4) as u32;
            frame[start..start + 4].copy_from_slice(&length.to_le_bytes());
        }
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        if let Some(frame) = &mut self.frame {
            frame.extend_from_slice(bytes);
        }
    }

    /// Appends a bare value, for a frame that holds no entries.
    pub fn raw(&mut self, value: &impl Serialize) {
        if let Some(frame) = &mut self.frame {
            // Only a sequence of unknown length could fail, and nothing that is stored has one.
            let _ = postcard::to_io(value, frame);
        }
    }

    fn payload(&self) -> &[u8] {
        self.frame.as_ref().map_or(&[], |frame| &frame[HEADER..])
    }

    pub fn append(&mut self, other: &Self) {
        self.bytes(other.payload());
    }

    pub fn len(&self) -> usize {
        self.payload().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&mut self) {
        if let Some(frame) = &mut self.frame {
            frame.truncate(HEADER);
            frame.shrink_to(256 << 10);
        }
    }

    pub fn frame(&mut self) -> &[u8] {
        let frame = self.frame.get_or_insert_with(|| vec![0; HEADER]);
        checked::seal(frame);
        frame
    }
}

type Entries = BTreeMap<Box<[u8]>, Box<[u8]>>;

/// The entries that a run of changes leaves.
#[derive(Clone, Debug, Default)]
pub struct Saved {
    spaces: BTreeMap<Box<[u8]>, Entries>,
}

impl Saved {
    pub fn record(&mut self, changes: &Changes) {
        self.apply(changes.payload());
    }

    /// Returns whether `payload` was well formed.
    pub(super) fn apply(&mut self, mut payload: &[u8]) -> bool {
        while !payload.is_empty() {
            let mut field = || {
                let (length, rest) = payload.split_first_chunk()?;
                let field;
                (field, payload) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                Some(field)
            };
            let (Some(space), Some(id), Some(value)) = (field(), field(), field()) else { return false };
            let entries = match self.spaces.get_mut(space) {
                Some(entries) => entries,
                None => self.spaces.entry(space.into()).or_default(),
            };
            match entries.get_mut(id) {
                _ if value.is_empty() => drop(entries.remove(id)),
                Some(known) => *known = value.into(),
                None => drop(entries.insert(id.into(), value.into())),
            }
        }
        true
    }

    pub fn has(&self, space: &str) -> bool {
        self.spaces.get(space.as_bytes()).is_some_and(|entries| !entries.is_empty())
    }

    pub fn get<Id, Value>(&self, space: &str) -> impl Iterator<Item = (Id, Value)>
    where
        Id: DeserializeOwned,
        Value: DeserializeOwned,
    {
        self.spaces.get(space.as_bytes()).into_iter().flatten().filter_map(|(id, value)| decode(id, value))
    }

    /// Hands a space over to an owner that will write its entries into snapshots itself.
    pub fn take<Id, Value>(&mut self, space: &str) -> impl Iterator<Item = (Id, Value)> + use<Id, Value>
    where
        Id: DeserializeOwned,
        Value: DeserializeOwned,
    {
        self.spaces.remove(space.as_bytes()).into_iter().flatten().filter_map(|(id, value)| decode(&id, &value))
    }

    /// Calls `spill` now and then, so that the entries are never in memory twice.
    pub fn save_all(&self, changes: &mut Changes, mut spill: impl FnMut(&mut Changes)) {
        for (space, entries) in &self.spaces {
            for (id, value) in entries {
                [space, id, value].into_iter().for_each(|part| changes.field(|changes| changes.bytes(part)));
                spill(changes);
            }
        }
    }
}

fn decode<Id: DeserializeOwned, Value: DeserializeOwned>(id: &[u8], value: &[u8]) -> Option<(Id, Value)> {
    let entry = postcard::from_bytes(id).ok().zip(postcard::from_bytes(value).ok());
    if entry.is_none() {
        warn!("an entry in the state directory cannot be read and is passed over, so some records may repeat");
    }
    entry
}
