//! One entry of the `records` file.
//!
//! ```text
//! length of the table (4) | CRC-32 of the table (4) | table | values | mark (8)
//! ```
//!
//! The commit mark is written after the rest is synced. Unreadable bytes before a mark are therefore damage,
//! and unreadable bytes after the last mark were never acknowledged.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memoryd_store::{Bytes, Change, Head};
use serde::{Deserialize, Serialize};

use crate::encoding::{decode, encode};

pub const COMMIT_MARK: [u8; 8] = *b"\xffmemryd\n";
const HEADER_BYTES: u64 = 8;

/// The position of a value in the file.
#[derive(Clone, Copy)]
pub struct ValuePointer {
    pub offset: u64,
    pub length: u32,
    pub checksum: u32,
}

impl ValuePointer {
    /// Returns `None` if the value fails its checksum.
    pub fn read(self, file: &File) -> io::Result<Option<Bytes>> {
        let mut value = vec![0; self.length as usize];
        file.read_exact_at(&mut value, self.offset)?;
        Ok((crc32fast::hash(&value) == self.checksum).then(|| value.into()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct EntryTable {
    /// The store's head after this entry.
    pub head: Head,
    /// The checksum of the keyring that belongs to that head.
    pub keyring_checksum: Option<u32>,
    /// Each key, with its value's length and checksum. `None` deletes the key.
    records: Vec<(Bytes, Option<(u32, u32)>)>,
    pub change: Option<Change>,
}

pub struct FileEntry {
    pub table: EntryTable,
    values_at: u64,
}

impl FileEntry {
    /// Returns the entry's bytes without the commit mark.
    pub fn encode(
        head: Head,
        keyring_checksum: Option<u32>,
        records: &[(Bytes, Option<Bytes>)],
        change: Option<Change>,
    ) -> Vec<u8> {
        let measure = |value: &Bytes| (value.len() as u32, crc32fast::hash(value));
        let listed = records.iter().map(|(key, value)| (key.clone(), value.as_ref().map(measure)));
        let table = encode(&EntryTable { head, keyring_checksum, records: listed.collect(), change });
        let header = [(table.len() as u32).to_be_bytes(), crc32fast::hash(&table).to_be_bytes()];
        let values = records.iter().flat_map(|(_, value)| value).map(|value| &value[..]);
        [header.as_flattened(), &table].into_iter().chain(values).collect::<Vec<_>>().concat()
    }

    /// Returns `None` unless a valid table starts at `offset` and its values fit before `end`.
    pub fn read(file: &File, offset: u64, end: u64) -> io::Result<Option<Self>> {
        let mut header = [[0; 4]; 2];
        if offset + HEADER_BYTES > end {
            return Ok(None);
        }
        file.read_exact_at(header.as_flattened_mut(), offset)?;
        let [length, checksum] = header.map(u32::from_be_bytes);
        let values_at = offset + HEADER_BYTES + u64::from(length);
        if values_at > end {
            return Ok(None);
        }
        let table = ValuePointer { offset: offset + HEADER_BYTES, length, checksum }.read(file)?;
        let entry = table.and_then(|table| decode(&table).ok()).map(|table| Self { table, values_at });
        Ok(entry.filter(|entry| entry.mark_at() <= end))
    }

    pub fn records(&self) -> impl Iterator<Item = (&Bytes, Option<ValuePointer>)> {
        self.table.records.iter().scan(self.values_at, |next, (key, value)| {
            let pointer = value.map(|(length, checksum)| ValuePointer { offset: *next, length, checksum });
            *next += pointer.map_or(0, |pointer| pointer.length.into());
            Some((key, pointer))
        })
    }

    pub fn mark_at(&self) -> u64 {
        let lengths =
            self.table.records.iter().flat_map(|(_, value)| value).map(|(length, _)| u64::from(*length));
        self.values_at + lengths.sum::<u64>()
    }

    pub fn end(&self) -> u64 {
        self.mark_at() + COMMIT_MARK.len() as u64
    }
}

/// Returns whether the bytes from `start` to `end` contain a commit mark.
pub fn has_mark(file: &File, mut start: u64, end: u64) -> io::Result<bool> {
    while start + COMMIT_MARK.len() as u64 <= end {
        let mut window = vec![0; (end - start).min(1 << 20) as usize];
        file.read_exact_at(&mut window, start)?;
        if memchr::memmem::find(&window, &COMMIT_MARK).is_some() {
            return Ok(true);
        }
        start += (window.len() + 1 - COMMIT_MARK.len()) as u64;
    }
    Ok(false)
}
