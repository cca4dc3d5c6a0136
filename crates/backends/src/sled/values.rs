//! The values file. sled stores only pointers into it.
//!
//! sled reads and copies a whole leaf for each value, and keeps many leaves in RAM. A pointer is small enough
//! for that not to matter. The file is append-only until a compaction replaces it.
//!
//! Each value and each deletion is framed with its key, so that a salvage does not need sled.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memoryd_store::{Bytes, Error, Result};

use super::folder::Folder;
use super::pointer::ValuePointer;
use super::stored_value::StoredValue;
use crate::disk::{self, IoResult};

/// These bytes start each frame, so that the next frame can be found after damage.
pub const MAGIC: [u8; 2] = [0xc1, b'v'];
/// The header holds the magic bytes (2), a CRC-32 of the rest (4), the key's length (2) and the value's
/// length (4).
pub const FRAME_HEADER_BYTES: usize = 12;

/// A key with its encoded [`StoredValue`], or with `None` for a deletion.
pub type Edit<'a> = (&'a [u8], Option<&'a [u8]>);

/// The checksum covers the frame's offset, so a frame that has been moved is invalid.
fn checksum_at(offset: u64, checked: &[u8]) -> [u8; 4] {
    (crc32fast::hash(checked) ^ offset as u32).to_be_bytes()
}

/// Returns the frame at the start of `bytes` and its length, if it is valid. `offset` is the position of
/// `bytes` in the file.
pub fn read_frame(bytes: &[u8], offset: u64) -> Option<(Edit<'_>, usize)> {
    let (checksum, checked) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
    let (&[k0, k1, stored_length @ ..], rest) = checked.split_first_chunk::<6>()?;
    let (key, rest) = rest.split_at_checked(u16::from_be_bytes([k0, k1]).into())?;
    let stored = rest.get(..u32::from_be_bytes(stored_length) as usize)?;
    let length = FRAME_HEADER_BYTES + key.len() + stored.len();
    let is_valid = checksum_at(offset, &bytes[MAGIC.len() + 4..length]) == *checksum;
    is_valid.then_some(((key, Some(stored).filter(|stored| !stored.is_empty())), length))
}

/// Appends a frame to `bytes`, which will be written to the file at `start`.
fn write_frame(bytes: &mut Vec<u8>, start: u64, (key, stored): Edit<'_>) {
    let offset = start + bytes.len() as u64;
    let checked = bytes.len() + MAGIC.len() + 4;
    let stored = stored.unwrap_or_default();
    let key_length = (key.len() as u16).to_be_bytes();
    let stored_length = (stored.len() as u32).to_be_bytes();
    for part in [&MAGIC[..], &[0; 4], &key_length, &stored_length, key, stored] {
        bytes.extend(part);
    }
    let checksum = checksum_at(offset, &bytes[checked..]);
    bytes[checked - 4..checked].copy_from_slice(&checksum);
}

pub struct Values {
    file: File,
    path: PathBuf,
    end: AtomicU64,
    /// A failed sync is remembered, because the system may drop the data and report the next sync as
    /// successful.
    has_failed: AtomicBool,
}

impl Values {
    /// `synced_bytes` is how long the file was when it was last synced.
    pub fn open(path: PathBuf, synced_bytes: u64) -> Result<Self> {
        let values = Self::from_file(disk::open_private(&path)?, path)?;
        match values.bytes() {
            end if end < synced_bytes => Err(Error::Corrupt(format!(
                "{} has only {end} of its {synced_bytes} bytes",
                values.path.display()
            ))),
            _ => Ok(values),
        }
    }

    pub fn from_file(file: File, path: PathBuf) -> Result<Self> {
        Ok(Self { end: file.metadata().at(&path)?.len().into(), file, path, has_failed: false.into() })
    }

    pub fn bytes(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// Returns a pointer for each inline value. Only one thread may append at a time.
    pub fn append<'a>(&self, edits: impl Iterator<Item = Edit<'a>>) -> Result<Vec<Option<ValuePointer>>> {
        let start = self.bytes();
        let mut bytes = Vec::new();
        let write = |edit: Edit<'_>| {
            write_frame(&mut bytes, start, edit);
            Some(ValuePointer::of(StoredValue::inline(edit.1?)?, start + bytes.len() as u64))
        };
        let pointers = edits.map(write).collect();
        self.file.write_all_at(&bytes, start).at(&self.path)?;
        self.end.store(start + bytes.len() as u64, Ordering::Relaxed);
        Ok(pointers)
    }

    pub fn read_unchecked(&self, pointer: ValuePointer) -> Result<Vec<u8>> {
        if pointer.offset.saturating_add(pointer.length.into()) > self.bytes() {
            return Err(Error::Corrupt(format!(
                "{} ends before a value that it should hold",
                self.path.display()
            )));
        }
        let mut value = vec![0; pointer.length as usize];
        self.file.read_exact_at(&mut value, pointer.offset).at(&self.path).map(|()| value)
    }

    fn read(&self, pointer: ValuePointer) -> Result<Vec<u8>> {
        let value = self.read_unchecked(pointer)?;
        if crc32fast::hash(&value) != pointer.checksum {
            return Err(Error::Corrupt(format!(
                "{} is damaged at byte {}",
                self.path.display(),
                pointer.offset
            )));
        }
        Ok(value)
    }

    /// Reads the value that an encoded [`StoredValue`] holds or refers to.
    pub fn load(&self, folder: &Folder, stored: &[u8]) -> Result<Bytes> {
        match StoredValue::decode(stored)? {
            StoredValue::Inline(value) => Ok(Bytes::from(value)),
            StoredValue::Pointer(pointer) => self.read(pointer).map(Bytes::from),
            StoredValue::File(name) => {
                let path = folder.large().join(name);
                let missing = || Error::Corrupt(format!("{} is missing", path.display()));
                disk::read_if_exists(&path)?.map(Bytes::from).ok_or_else(missing)
            }
        }
    }

    pub fn sync(&self) -> Result<()> {
        if self.has_failed.load(Ordering::Relaxed) {
            return Err(Error::Unavailable(format!("{} could not be synced", self.path.display())));
        }
        self.file.sync_data().at(&self.path).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }
}
