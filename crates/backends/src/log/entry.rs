//! One entry of the log: a commit, or records that a compaction has moved.
//!
//! ```text
//! marker | table | values | table | marker
//! ```
//!
//! The table lists each key with its value's length and checksum. It is stored twice, so that damage in one
//! place never hides which keys an entry wrote. The second table and marker are the trailer, which is written
//! only after the rest is synced. It therefore tells a damaged entry from one that a crash cut off.

use memoryd_store::{Bytes, Error, Result};

use super::keys::Key;
use super::position::{LogState, Position, ValuePointer};
use crate::encoding::{decode, encode};

const MAGIC: [u8; 3] = [0xc1, b'm', b'2'];
const MARKER_BYTES: usize = 20;
/// Offsets have 32 bits, and a segment holds at most one entry of this size.
const MAX_ENTRY_BYTES: usize = 2 << 30;

/// The state after the entry, and each key with its value's length and checksum. `None` deletes the key.
type Table = (LogState, Vec<(Bytes, Option<(u32, u32)>)>);

/// A key with its value's location, or with `None` for a deletion.
pub type Edit = (Key, Option<ValuePointer>);

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub bytes: &'a [u8],
    /// A moved value keeps its first checksum, so that moving cannot make a damaged value look valid.
    pub checksum: u32,
}

impl<'a> Value<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, checksum: crc32fast::hash(bytes) }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Marker {
    is_last: bool,
    table_bytes: usize,
    value_bytes: usize,
    table_checksum: u32,
}

impl Marker {
    /// The checksum covers the marker's position, so a marker that has been moved is invalid.
    fn encode(self, at: Position) -> Vec<u8> {
        let fields = [self.table_bytes as u32, self.value_bytes as u32, self.table_checksum];
        let mut bytes =
            [&MAGIC[..], &[self.is_last.into()], fields.map(u32::to_be_bytes).as_flattened()].concat();
        let place = [at.segment, at.offset].map(u32::to_be_bytes);
        bytes.extend(crc32fast::hash(&[&bytes, place.as_flattened()].concat()).to_be_bytes());
        bytes
    }

    fn decode(bytes: &[u8], at: Position) -> Option<Self> {
        let bytes = bytes.get(..MARKER_BYTES)?;
        let (&is_last, fields) = bytes.strip_prefix(&MAGIC)?.split_first()?;
        let field = |number: usize| u32::from_be_bytes(fields.as_chunks().0[number]);
        let marker = Self {
            is_last: is_last != 0,
            table_bytes: field(0) as usize,
            value_bytes: field(1) as usize,
            table_checksum: field(2),
        };
        (marker.encode(at) == bytes).then_some(marker)
    }

    fn values_at(self) -> usize {
        MARKER_BYTES + self.table_bytes
    }

    fn trailer_at(self) -> usize {
        self.values_at() + self.value_bytes
    }

    fn entry_bytes(self) -> usize {
        self.trailer_at() + self.table_bytes + MARKER_BYTES
    }

    fn trailer(self, table: &[u8], start: Position) -> Vec<u8> {
        let at = start.plus(self.entry_bytes() - MARKER_BYTES);
        [table, &Self { is_last: true, ..self }.encode(at)].concat()
    }
}

pub enum Completeness {
    /// The entry has its trailer, so it was synced. Any value that fails its checksum is damaged.
    Synced,
    /// Everything but this trailer is valid.
    LacksTrailer(Vec<u8>),
    /// The trailer is missing, and a value is invalid. If this is the last entry, a crash cut it off.
    Partial,
}

pub struct Entry {
    pub start: Position,
    pub end: Position,
    pub state: LogState,
    pub edits: Vec<Edit>,
    pub completeness: Completeness,
}

impl Entry {
    fn new(start: Position, marker: Marker, (state, listed): Table) -> Self {
        let mut position = start.plus(marker.values_at());
        let mut locate = |(length, checksum): (u32, u32)| {
            let pointer = ValuePointer { position, length, checksum };
            position = position.plus(length as usize);
            pointer
        };
        let edits =
            listed.into_iter().map(|(key, value)| (Key::from_slice(&key), value.map(&mut locate))).collect();
        Self {
            start,
            end: start.plus(marker.entry_bytes()),
            state,
            edits,
            completeness: Completeness::Synced,
        }
    }
}

/// An entry that has no position yet.
pub struct NewEntry<'a> {
    marker: Marker,
    table: Table,
    encoded_table: Vec<u8>,
    values: Vec<&'a [u8]>,
}

impl<'a> NewEntry<'a> {
    pub fn new(state: LogState, records: impl Iterator<Item = (Key, Option<Value<'a>>)>) -> Result<Self> {
        let mut values = Vec::new();
        let list = |(key, value): (Key, Option<Value<'a>>)| {
            values.extend(value.map(|value| value.bytes));
            (Bytes::from(key.into_vec()), value.map(|value| (value.bytes.len() as u32, value.checksum)))
        };
        let table = (state, records.map(list).collect());
        let encoded_table = encode(&table);
        let marker = Marker {
            is_last: false,
            table_bytes: encoded_table.len(),
            value_bytes: values.iter().map(|value| value.len()).sum(),
            table_checksum: crc32fast::hash(&encoded_table),
        };
        if marker.entry_bytes() > MAX_ENTRY_BYTES {
            return Err(Error::Unavailable("one commit can store at most 2 GiB; split the request".into()));
        }
        Ok(Self { marker, table, encoded_table, values })
    }

    pub fn stored_bytes(&self) -> usize {
        self.marker.entry_bytes()
    }

    /// Returns the entry at `start`, its bytes before the trailer, and its trailer.
    pub fn place(self, start: Position) -> (Entry, Vec<u8>, Vec<u8>) {
        let marker = self.marker.encode(start);
        let body = [&marker[..], &self.encoded_table].into_iter().chain(self.values).collect::<Vec<_>>();
        let trailer = self.marker.trailer(&self.encoded_table, start);
        (Entry::new(start, self.marker, self.table), body.concat(), trailer)
    }
}

/// Iterates over the readable entries in a part of a segment, and passes over everything else.
pub struct Entries<'a> {
    bytes: &'a [u8],
    /// The position of `bytes` in the log.
    base: Position,
    /// The end of the last entry that was found, within `bytes`.
    at: usize,
}

impl<'a> Entries<'a> {
    pub fn new(bytes: &'a [u8], base: Position) -> Self {
        Self { bytes, base, at: 0 }
    }

    fn marker(&self, at: usize) -> Option<Marker> {
        Marker::decode(self.bytes.get(at..)?, self.base.plus(at))
    }

    /// Returns the entry that the marker at `found` belongs to.
    fn entry_of(&self, found: usize) -> Option<(Entry, usize)> {
        let marker = self.marker(found)?;
        let start =
            if marker.is_last { (found + MARKER_BYTES).checked_sub(marker.entry_bytes())? } else { found };
        let bytes = self.bytes.get(start..).filter(|_| start >= self.at)?;
        let table_at = |at: usize| {
            bytes
                .get(at..at + marker.table_bytes)
                .filter(|table| crc32fast::hash(table) == marker.table_checksum)
        };
        let table = table_at(MARKER_BYTES).or_else(|| table_at(marker.trailer_at()))?;
        let mut entry = Entry::new(self.base.plus(start), marker, decode(table).ok()?);
        let end = start + marker.entry_bytes();
        if self.marker(end - MARKER_BYTES) != Some(Marker { is_last: true, ..marker }) {
            let is_valid = |pointer: ValuePointer| {
                let at = (pointer.position.offset - entry.start.offset) as usize;
                bytes.get(at..at + pointer.length as usize).map(crc32fast::hash) == Some(pointer.checksum)
            };
            entry.completeness = if entry.edits.iter().filter_map(|(_, pointer)| *pointer).all(is_valid) {
                Completeness::LacksTrailer(marker.trailer(table, entry.start))
            } else {
                Completeness::Partial
            };
        }
        Some((entry, end))
    }
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        let mut candidates = memchr::memchr_iter(MAGIC[0], self.bytes.get(self.at..)?);
        let (entry, end) = candidates.find_map(|offset| self.entry_of(self.at + offset))?;
        self.at = end;
        Some(entry)
    }
}
