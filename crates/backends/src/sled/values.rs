//! The file that holds the values, to which sled holds only their places.
//!
//! sled reads and copies a whole leaf for each value, and keeps many leaves in RAM. A place is small
//! enough for that not to matter. The file only grows, until [`super::renewal`] copies what is live.
//!
//! Each value and each deletion is framed with its key, so that [`super::salvage`] can do without sled.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memoryd_store::{Bytes, Error, Result};

use super::folder::Folder;
use super::held::Held;
use crate::disk::{self, IoResult};

/// Starts each frame, so that the next can be found after damage.
pub const MARK: [u8; 2] = [0xc1, b'v'];
/// The mark, a CRC-32 of the rest, and the lengths of the key (2) and of what is held (4).
pub const FRAME_HEADER_BYTES: usize = 12;

/// A key, and its value as [`Held`], or `None` for a deletion.
pub type Edit<'a> = (&'a [u8], Option<&'a [u8]>);

/// It covers where the frame starts, so one that has been moved is not taken for whole.
fn checksum_at(offset: u64, checked: &[u8]) -> [u8; 4] {
    (crc32fast::hash(checked) ^ offset as u32).to_be_bytes()
}

/// The whole frame at the start of `bytes`, which are from `offset` on, and its length.
pub fn read_frame(bytes: &[u8], offset: u64) -> Option<(Edit<'_>, usize)> {
    let (checksum, checked) = bytes.strip_prefix(&MARK)?.split_first_chunk()?;
    let (&[k0, k1, held_length @ ..], rest) = checked.split_first_chunk::<6>()?;
    let (key, rest) = rest.split_at_checked(u16::from_be_bytes([k0, k1]).into())?;
    let held = rest.get(..u32::from_be_bytes(held_length) as usize)?;
    let length = FRAME_HEADER_BYTES + key.len() + held.len();
    let is_whole = checksum_at(offset, &bytes[MARK.len() + 4..length]) == *checksum;
    is_whole.then_some(((key, Some(held).filter(|held| !held.is_empty())), length))
}

/// `bytes` will go at `start`.
fn write_frame(bytes: &mut Vec<u8>, start: u64, (key, held): Edit<'_>) {
    let offset = start + bytes.len() as u64;
    let (checked, held) = (bytes.len() + MARK.len() + 4, held.unwrap_or_default());
    let lengths = ((key.len() as u16).to_be_bytes(), (held.len() as u32).to_be_bytes());
    [&MARK[..], &[0; 4], &lengths.0, &lengths.1, key, held].iter().for_each(|part| bytes.extend(*part));
    let checksum = checksum_at(offset, &bytes[checked..]);
    bytes[checked - 4..checked].copy_from_slice(&checksum);
}

#[derive(Clone, Copy)]
pub struct Place {
    offset: u64,
    pub length: u32,
    checksum: u32,
}

impl Place {
    /// Of a value whose frame ends at `end`.
    pub fn of(value: &[u8], end: u64) -> Self {
        Self {
            offset: end - value.len() as u64,
            length: value.len() as u32,
            checksum: crc32fast::hash(value),
        }
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.offset) << 64 | u128::from(self.length) << 32 | u128::from(self.checksum))
            .to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(bytes);
        Self { offset: (bits >> 64) as u64, length: (bits >> 32) as u32, checksum: bits as u32 }
    }

    /// Keeps the checksum, so that a damaged value neither stops a copy nor passes for whole.
    pub fn moved_to(self, other: Self) -> Self {
        Self { offset: other.offset, ..self }
    }
}

pub struct Values {
    file: File,
    path: PathBuf,
    end: AtomicU64,
    /// After a failed sync the system may drop the data and report the next sync as good.
    has_failed: AtomicBool,
}

impl Values {
    /// `synced_bytes` is how long the file was when it was last synced.
    pub fn open(path: PathBuf, synced_bytes: u64) -> Result<Self> {
        let values = Self::over(disk::open_private(&path)?, path)?;
        match values.bytes() {
            end if end < synced_bytes => Err(Error::Corrupt(format!(
                "{} has {end} of its {synced_bytes} bytes",
                values.path.display()
            ))),
            _ => Ok(values),
        }
    }

    pub fn over(file: File, path: PathBuf) -> Result<Self> {
        Ok(Self { end: file.metadata().at(&path)?.len().into(), file, path, has_failed: false.into() })
    }

    pub fn bytes(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// Gives a place for each value that is held inline. One writer at a time.
    pub fn append<'a>(&self, edits: impl Iterator<Item = Edit<'a>>) -> Result<Vec<Option<Place>>> {
        let (start, mut bytes) = (self.bytes(), Vec::new());
        let place = |edit: Edit<'_>| {
            write_frame(&mut bytes, start, edit);
            Some(Place::of(Held::inline(edit.1?)?, start + bytes.len() as u64))
        };
        let places = edits.map(place).collect();
        self.file.write_all_at(&bytes, start).at(&self.path)?;
        self.end.store(start + bytes.len() as u64, Ordering::Relaxed);
        Ok(places)
    }

    pub fn read_unchecked(&self, place: Place) -> Result<Vec<u8>> {
        if place.offset.saturating_add(place.length.into()) > self.bytes() {
            return Err(Error::Corrupt(format!(
                "{} ends before a value that it should hold",
                self.path.display()
            )));
        }
        let mut value = vec![0; place.length as usize];
        self.file.read_exact_at(&mut value, place.offset).at(&self.path).map(|()| value)
    }

    fn read(&self, place: Place) -> Result<Vec<u8>> {
        let value = self.read_unchecked(place)?;
        if crc32fast::hash(&value) != place.checksum {
            return Err(Error::Corrupt(format!(
                "{} is damaged at byte {}",
                self.path.display(),
                place.offset
            )));
        }
        Ok(value)
    }

    /// The value that `held` stands for, wherever it is.
    pub fn load(&self, folder: &Folder, held: &[u8]) -> Result<Bytes> {
        match Held::decode(held)? {
            Held::Inline(value) => Ok(Bytes::from(value)),
            Held::Placed(place) => self.read(place).map(Bytes::from),
            Held::File(name) => {
                let path = folder.large().join(name);
                let missing = || Error::Corrupt(format!("{} is missing", path.display()));
                disk::read_if_there(&path)?.map(Bytes::from).ok_or_else(missing)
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
