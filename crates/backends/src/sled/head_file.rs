//! The head file, which records the last commit outside sled so that lost commits are noticed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memoryd_store::{Error, Head, Result};

use super::folder::Folder;
use crate::disk::{self, IoResult};

/// The version of the whole folder's layout.
const FORMAT: u8 = 1;

pub struct HeadFile {
    file: File,
    path: PathBuf,
}

/// The encoding is shorter than a disk sector, so it is overwritten atomically.
fn encode(head: Head) -> Vec<u8> {
    let mut bytes = [&[FORMAT][..], &head.revision.to_be_bytes(), &head.commit.to_be_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

fn decode(bytes: &[u8]) -> Option<Head> {
    let (revision, rest) = bytes.get(1..)?.split_first_chunk()?;
    let head =
        Head { revision: u64::from_be_bytes(*revision), commit: u128::from_be_bytes(*rest.first_chunk()?) };
    (encode(head) == bytes).then_some(head)
}

impl HeadFile {
    /// Returns a commit that the store is known to have made. The store may have made later ones.
    pub fn read(folder: &Folder) -> Result<Head> {
        let path = folder.head_file();
        match disk::read_if_exists(&path)? {
            None if folder.sled().exists() => Err(Error::Corrupt(format!("{} is missing", path.display()))),
            None => Ok(Head::default()),
            Some(bytes) => decode(&bytes).ok_or_else(|| {
                Error::Corrupt(format!("{} is unreadable, or was written by a newer memoryd", path.display()))
            }),
        }
    }

    /// A new store creates this file first, so its absence later means damage.
    pub fn open(folder: &Folder) -> Result<Self> {
        let path = folder.head_file();
        if !path.exists() {
            let draft = path.with_extension("new");
            disk::create_folder(&folder.0)?;
            disk::write_synced(&draft, &encode(Head::default()))?;
            fs::rename(&draft, &path).at(&path)?;
            disk::sync(&folder.0)?;
            disk::sync(&folder.0.join(".."))?;
        }
        Ok(Self { file: disk::open_private(&path)?, path })
    }

    /// This needs no sync, because an older head on disk is still a valid lower bound.
    pub fn set(&self, head: Head) -> Result<()> {
        self.file.write_all_at(&encode(head), 0).at(&self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }
}
