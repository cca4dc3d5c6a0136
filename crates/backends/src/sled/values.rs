//! The file that holds the values, to which sled holds only their places.
//!
//! sled reads and copies a whole leaf for each value, and keeps many leaves in RAM. A place is small
//! enough for that not to matter. The file only grows, until [`super::renewal`] copies what is live.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memoryd_store::{Error, Result};

use super::files::{self, IoResult};

#[derive(Clone, Copy)]
pub struct Place {
    offset: u64,
    pub length: u32,
    checksum: u32,
}

impl Place {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.offset) << 64 | u128::from(self.length) << 32 | u128::from(self.checksum))
            .to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(bytes);
        Self { offset: (bits >> 64) as u64, length: (bits >> 32) as u32, checksum: bits as u32 }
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
        let file = files::open_private(&path)?;
        let end = file.metadata().at(&path)?.len();
        if end < synced_bytes {
            return Err(Error::Corrupt(format!("{} has {end} of its {synced_bytes} bytes", path.display())));
        }
        Ok(Self { file, path, end: end.into(), has_failed: false.into() })
    }

    pub fn bytes(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// One writer at a time.
    pub fn append<'a>(&self, values: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Place>> {
        let (start, mut bytes) = (self.bytes(), Vec::new());
        let place = |value: &[u8]| {
            let offset = start + bytes.len() as u64;
            bytes.extend_from_slice(value);
            Place { offset, length: value.len() as u32, checksum: crc32fast::hash(value) }
        };
        let places = values.map(place).collect();
        self.file.write_all_at(&bytes, start).at(&self.path)?;
        self.end.store(start + bytes.len() as u64, Ordering::Relaxed);
        Ok(places)
    }

    /// Keeps the checksum, so that a damaged value neither stops the copy nor passes for whole.
    pub fn copy_from(&self, other: &Self, place: Place) -> Result<Place> {
        let offset = self.bytes();
        self.append([other.read_unchecked(place)?.as_slice()].into_iter()).map(|_| Place { offset, ..place })
    }

    fn read_unchecked(&self, place: Place) -> Result<Vec<u8>> {
        if place.offset.saturating_add(place.length.into()) > self.bytes() {
            return Err(Error::Corrupt(format!(
                "{} ends before a value that it should hold",
                self.path.display()
            )));
        }
        let mut value = vec![0; place.length as usize];
        self.file.read_exact_at(&mut value, place.offset).at(&self.path).map(|()| value)
    }

    pub fn read(&self, place: Place) -> Result<Vec<u8>> {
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

    pub fn sync(&self) -> Result<()> {
        if self.has_failed.load(Ordering::Relaxed) {
            return Err(Error::Unavailable(format!("{} could not be synced", self.path.display())));
        }
        self.file.sync_data().at(&self.path).inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }
}
