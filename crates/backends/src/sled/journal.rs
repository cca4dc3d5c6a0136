//! The write-ahead log of the commits since the last checkpoint. One append and one sync make a commit
//! durable.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memoryd_store::{Batch, Bytes, Error, Head, Result};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::stored_value::StoredValue;
use crate::disk::{self, IoResult};

/// A journal above this size triggers a checkpoint, which bounds the replay after a crash.
pub const CHECKPOINT_BYTES: u64 = 8 << 20;

const FORMAT: u8 = 1;
/// The header holds the format, the body's length and the body's checksum.
const HEADER_BYTES: usize = 1 + 8 + 4;

/// The file grows by this many zeros at a time, because a sync is slower if it must also record a new length.
const GROWTH_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    pub previous: Head,
    pub head: Head,
    /// Each key with its encoded [`StoredValue`], or with `None` for a deletion.
    pub records: Vec<(Bytes, Option<Bytes>)>,
    /// The commit's entry for the change log, also as an encoded [`StoredValue`].
    pub change: Bytes,
    pub has_keyring: bool,
}

impl JournalEntry {
    /// Writes and syncs the files that the entry refers to. They have no effect until the entry is appended.
    pub fn prepare(folder: &Folder, previous: Head, batch: &Batch) -> Result<Self> {
        let head = previous.after(batch);
        let mut files_written = 0;
        let mut store_value = |value: &[u8]| {
            if StoredValue::fits_inline(value) {
                return Ok(StoredValue::Inline(value).encode());
            }
            let name = format!("{:032x}-{files_written}", batch.id);
            files_written += 1;
            disk::write_synced(&folder.large().join(&name), value).map(|()| StoredValue::File(&name).encode())
        };
        let records = batch
            .records
            .iter()
            .map(|(key, value)| {
                Ok((key.clone(), value.as_ref().map(|value| store_value(value)).transpose()?))
            })
            .collect::<Result<_>>()?;
        let change = store_value(&encode(&batch.change(head.revision))?)?;
        if files_written > 0 {
            disk::sync(&folder.large())?;
        }
        if let Some(keyring) = &batch.keyring {
            folder.keyring().stage(head, keyring)?;
        }
        Ok(Self { previous, head, records, change, has_keyring: batch.keyring.is_some() })
    }
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec(value).map_err(|error| Error::Unavailable(error.to_string()))
}

/// Returns the entries before the first invalid one.
pub fn read_entries(mut contents: &[u8]) -> Vec<JournalEntry> {
    std::iter::from_fn(|| read_entry(&mut contents)).collect()
}

/// Takes one whole entry off the front of `rest`.
fn read_entry(rest: &mut &[u8]) -> Option<JournalEntry> {
    let (length, checksum) = rest.split_off(..HEADER_BYTES)?.strip_prefix(&[FORMAT])?.split_first_chunk()?;
    let body = rest.split_off(..u64::from_be_bytes(*length).try_into().ok()?)?;
    (crc32fast::hash(body).to_be_bytes() == checksum).then(|| rmp_serde::from_slice(body).ok())?
}

pub struct Journal {
    file: File,
    path: PathBuf,
    /// The offset of the next entry.
    end: u64,
    file_length: u64,
}

impl Journal {
    /// Also returns the entries before the first invalid one. Some may be left from before a checkpoint.
    ///
    /// The caller must replay them and make a checkpoint before it appends.
    pub fn open(folder: &Folder) -> Result<(Self, Vec<JournalEntry>)> {
        let path = folder.journal();
        let file = disk::open_private(&path)?;
        let contents = std::fs::read(&path).at(&path)?;
        Ok((Self { file, path, end: 0, file_length: contents.len() as u64 }, read_entries(&contents)))
    }

    pub fn bytes(&self) -> u64 {
        self.end
    }

    pub fn append(&mut self, entry: &JournalEntry) -> Result<()> {
        let body = encode(entry)?;
        let length = (body.len() as u64).to_be_bytes();
        let checksum = crc32fast::hash(&body).to_be_bytes();
        let mut bytes = [&[FORMAT][..], &length, &checksum, &body].concat();
        let end = self.end + bytes.len() as u64;
        if end > self.file_length {
            bytes.resize(bytes.len() + GROWTH_BYTES, 0);
            self.file_length = end + GROWTH_BYTES as u64;
        }
        self.file.write_all_at(&bytes, self.end).and_then(|()| self.file.sync_data()).at(&self.path)?;
        self.end = end;
        Ok(())
    }

    /// Lets new entries overwrite the old ones, which must already be durable in sled.
    pub fn restart(&mut self) -> Result<()> {
        self.end = 0;
        self.shrink_to(CHECKPOINT_BYTES)
    }

    pub fn shrink_to(&mut self, max_bytes: u64) -> Result<()> {
        self.file_length = self.file_length.min(max_bytes);
        self.file.set_len(self.file_length).at(&self.path)
    }
}
