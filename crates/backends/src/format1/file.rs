//! Reads the `records` file of a `file` store of format 1.
//!
//! ```text
//! entry   length of the table (4) | CRC-32 of the table (4) | table | values | mark (8)
//! ```
//!
//! The mark was written after the rest was synced. Unreadable bytes before a mark are therefore damage, and
//! those after the last mark were never acknowledged.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memoryd_store::{Bytes, Change, Error, Head, Result};

use super::store::{Location, OldStore};
use crate::disk::IoResult;
use crate::encoding::decode;
use crate::keyring_file::KeyringFile;

const COMMIT_MARK: [u8; 8] = *b"\xffmemryd\n";
const HEADER_BYTES: u64 = 8;

/// The head, its keyring's checksum, each key with its value's length and checksum, and the change.
type Table = (Head, Option<u32>, Vec<(Bytes, Option<(u32, u32)>)>, Option<Change>);

pub fn records_path(folder: &Path) -> PathBuf {
    folder.join("records")
}

pub fn read(folder: &Path) -> Result<OldStore> {
    let mut store = OldStore::open(folder.to_owned(), records_path(folder))?;
    let length = store.main_file.metadata().at(&store.main_path)?.len();
    let mut keyring_checksum = None;
    let mut at = 0;
    while let Some(((head, checksum, listed, change), mut offset)) = table_at(&store, at, length)? {
        let mut locate = |(length, checksum): (u32, u32)| {
            offset += u64::from(length);
            Location::Main { offset: offset - u64::from(length), length, checksum }
        };
        let edits: Vec<_> = listed.into_iter().map(|(key, value)| (key, value.map(&mut locate))).collect();
        let end = offset + COMMIT_MARK.len() as u64;
        let is_valid = |location| store.value(location).is_ok_and(|value| value.is_some());
        if !has_mark(&store, offset, end.min(length))? && !edits.iter().flat_map(|(_, it)| it).all(is_valid) {
            break;
        }
        for (key, location) in edits {
            store.set(&key, location);
        }
        if let Some(change) = change {
            store.add_change(change);
        }
        store.head = head;
        keyring_checksum = checksum;
        at = end;
    }
    if has_mark(&store, at, length)? {
        return Err(Error::Corrupt(format!("{} is unreadable at byte {at}", store.main_path.display())));
    }
    KeyringFile(folder).check(store.head, keyring_checksum)?;
    Ok(store)
}

/// Returns the table of the entry at `at` and the offset of its values, if the table is valid.
fn table_at(store: &OldStore, at: u64, file_length: u64) -> Result<Option<(Table, u64)>> {
    let mut header = [[0; 4]; 2];
    if at + HEADER_BYTES > file_length {
        return Ok(None);
    }
    store.main_file.read_exact_at(header.as_flattened_mut(), at).at(&store.main_path)?;
    let [length, checksum] = header.map(u32::from_be_bytes);
    let values_at = at + HEADER_BYTES + u64::from(length);
    if values_at > file_length {
        return Ok(None);
    }
    let table = store.value(&Location::Main { offset: at + HEADER_BYTES, length, checksum })?;
    Ok(table.and_then(|table| decode(&table).ok()).map(|table| (table, values_at)))
}

/// Returns whether the bytes from `start` to `end` contain a commit mark.
fn has_mark(store: &OldStore, mut start: u64, end: u64) -> Result<bool> {
    while start + COMMIT_MARK.len() as u64 <= end {
        let mut window = vec![0; (end - start).min(1 << 20) as usize];
        store.main_file.read_exact_at(&mut window, start).at(&store.main_path)?;
        if memchr::memmem::find(&window, &COMMIT_MARK).is_some() {
            return Ok(true);
        }
        start += (window.len() + 1 - COMMIT_MARK.len()) as u64;
    }
    Ok(false)
}
