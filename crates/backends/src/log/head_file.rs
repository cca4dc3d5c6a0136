//! The head file, which records the last commit outside the log so that a truncated log is noticed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memoryd_store::{Error, Head, Result};

use crate::disk::{self, IoResult};

/// The version of the whole folder's layout.
pub const FORMAT: u8 = 2;

/// The encoding is shorter than a disk sector, so it is overwritten atomically.
fn encode(format: u8, head: Head) -> Vec<u8> {
    let mut bytes = [&[format][..], &head.revision.to_be_bytes(), &head.commit.to_be_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

fn decode(bytes: &[u8]) -> Option<(u8, Head)> {
    let (&format, rest) = bytes.split_first()?;
    let (revision, rest) = rest.split_first_chunk()?;
    let head =
        Head { revision: u64::from_be_bytes(*revision), commit: u128::from_be_bytes(*rest.first_chunk()?) };
    (encode(format, head) == bytes).then_some((format, head))
}

/// Returns the folder's format and a commit that the store is known to have made. It may have made later ones.
///
/// Returns `None` if the file is missing or damaged. The log does not depend on it.
pub fn read(path: &Path) -> Result<Option<(u8, Head)>> {
    match disk::read_if_exists(path)?.as_deref().and_then(decode) {
        Some((format, _)) if format > FORMAT => Err(Error::Unavailable(format!(
            "{} has format {format}, so it was written by a newer memoryd; use that version",
            path.display()
        ))),
        found => Ok(found),
    }
}

pub struct HeadFile {
    file: File,
    path: PathBuf,
}

impl HeadFile {
    /// Durably replaces the file, unless it already holds `head`.
    pub fn create(path: PathBuf, head: Head) -> Result<Self> {
        if read(&path)? != Some((FORMAT, head)) {
            disk::replace(&path, &encode(FORMAT, head))?;
        }
        Ok(Self { file: disk::open_private(&path)?, path })
    }

    /// This needs no sync, because an older head on disk is still a valid lower bound.
    pub fn set(&self, head: Head) -> Result<()> {
        self.file.write_all_at(&encode(FORMAT, head), 0).at(&self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }
}
