//! One entry of the records' file.
//!
//! ```text
//! length of the table (4) | CRC-32 of the table (4) | table | values | mark (8)
//! ```
//!
//! The mark is written once the rest is synced. So what is unreadable before a mark is damage, and what
//! is unreadable after the last one was never acknowledged.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memoryd_store::{Bytes, Change, Head};
use serde::{Deserialize, Serialize};

use crate::encoding::{decode, encode};

pub const MARK: [u8; 8] = *b"\xffmemryd\n";
const HEADER_BYTES: u64 = 8;

/// Where a value is.
#[derive(Clone, Copy)]
pub struct Spot {
    pub offset: u64,
    pub length: u32,
    pub checksum: u32,
}

impl Spot {
    /// `None` if it is not what was written.
    pub fn read(self, file: &File) -> io::Result<Option<Bytes>> {
        let mut value = vec![0; self.length as usize];
        file.read_exact_at(&mut value, self.offset)?;
        Ok((crc32fast::hash(&value) == self.checksum).then(|| value.into()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    /// The store's, once this entry is applied.
    pub head: Head,
    /// Of the keyring that goes with that head.
    pub keyring_checksum: Option<u32>,
    /// Each with its value's length and checksum; `None` deletes.
    records: Vec<(Bytes, Option<(u32, u32)>)>,
    pub change: Option<Change>,
}

pub struct Entry {
    pub table: Table,
    values_at: u64,
}

impl Entry {
    /// Its bytes, without the mark.
    pub fn encode(
        head: Head,
        keyring_checksum: Option<u32>,
        records: &[(Bytes, Option<Bytes>)],
        change: Option<Change>,
    ) -> Vec<u8> {
        let measure = |value: &Bytes| (value.len() as u32, crc32fast::hash(value));
        let listed = records.iter().map(|(key, value)| (key.clone(), value.as_ref().map(measure)));
        let table = encode(&Table { head, keyring_checksum, records: listed.collect(), change });
        let header = [(table.len() as u32).to_be_bytes(), crc32fast::hash(&table).to_be_bytes()];
        let values = records.iter().flat_map(|(_, value)| value).map(|value| &value[..]);
        [header.as_flattened(), &table].into_iter().chain(values).collect::<Vec<_>>().concat()
    }

    /// `None` unless a whole table starts at `offset`, with room for its values before `end`.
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
        let table = Spot { offset: offset + HEADER_BYTES, length, checksum }.read(file)?;
        let entry = table.and_then(|table| decode(&table).ok()).map(|table| Self { table, values_at });
        Ok(entry.filter(|entry| entry.mark_at() <= end))
    }

    pub fn records(&self) -> impl Iterator<Item = (&Bytes, Option<Spot>)> {
        self.table.records.iter().scan(self.values_at, |next, (key, value)| {
            let spot = value.map(|(length, checksum)| Spot { offset: *next, length, checksum });
            *next += spot.map_or(0, |spot| spot.length.into());
            Some((key, spot))
        })
    }

    pub fn mark_at(&self) -> u64 {
        let lengths =
            self.table.records.iter().flat_map(|(_, value)| value).map(|(length, _)| u64::from(*length));
        self.values_at + lengths.sum::<u64>()
    }

    pub fn end(&self) -> u64 {
        self.mark_at() + MARK.len() as u64
    }
}

/// Whether the bytes from `start` to `end` hold a mark.
pub fn has_mark(file: &File, mut start: u64, end: u64) -> io::Result<bool> {
    while start + MARK.len() as u64 <= end {
        let mut window = vec![0; (end - start).min(1 << 20) as usize];
        file.read_exact_at(&mut window, start)?;
        if memchr::memmem::find(&window, &MARK).is_some() {
            return Ok(true);
        }
        start += (window.len() + 1 - MARK.len()) as u64;
    }
    Ok(false)
}
