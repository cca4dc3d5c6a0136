//! The data folder's files, and how to write one durably.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memoryd_store::{Bytes, Error, Head, Result};

const STAGED_KEYRING: &str = "keyring.";

pub trait IoResult<T> {
    /// Names the file in the error.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> IoResult<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Unavailable(format!("{}: {error}", path.display())))
    }
}

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn anchor(&self) -> PathBuf {
        self.0.join("head")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn keyring(&self) -> PathBuf {
        self.0.join("keyring")
    }

    pub fn sled(&self) -> PathBuf {
        self.0.join("sled")
    }

    pub fn large(&self) -> PathBuf {
        self.0.join("large")
    }

    pub fn read_keyring(&self) -> Result<Option<Bytes>> {
        let Some(file) = read_if_there(&self.keyring())? else { return Ok(None) };
        let whole = |copy: &[u8]| {
            let (checksum, keyring) = copy.split_first_chunk()?;
            (crc32fast::hash(keyring).to_be_bytes() == *checksum).then(|| Bytes::from(keyring))
        };
        let (first, second) = file.split_at(file.len() / 2);
        let damaged = || Error::Corrupt(format!("{} is unreadable", self.keyring().display()));
        whole(first).or_else(|| whole(second)).map(Some).ok_or_else(damaged)
    }

    /// It is written twice over, since one bad byte in it would cost every memory.
    pub fn stage_keyring(&self, head: Head, keyring: &[u8]) -> Result<()> {
        let copy = [&crc32fast::hash(keyring).to_be_bytes(), keyring].concat();
        write_synced(&self.staged_keyring(head), &copy.repeat(2))?;
        sync(&self.0)
    }

    /// Where a keyring waits for its commit. It stays out of the journal, which would keep old keys.
    fn staged_keyring(&self, head: Head) -> PathBuf {
        self.0.join(format!("{STAGED_KEYRING}{:032x}", head.commit))
    }

    /// Puts the keyring that came with `head` in place, and removes those whose commits never happened.
    pub fn settle_keyring(&self, head: Head) -> Result<()> {
        for path in list(&self.0)? {
            if path == self.staged_keyring(head) {
                fs::rename(&path, self.keyring()).at(&path)?;
            } else if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STAGED_KEYRING))
            {
                fs::remove_file(&path).at(&path)?;
            }
        }
        sync(&self.0)
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// The caller syncs the folder, once for all its new files.
pub fn write_synced(path: &Path, contents: &[u8]) -> Result<()> {
    let mut file = open_private(path)?;
    let written = file.set_len(0).and_then(|()| file.write_all(contents)).and_then(|()| file.sync_all());
    // On a full disk, a part of a file would keep it full.
    written.inspect_err(|_| drop(fs::remove_file(path))).at(path)
}

/// Syncs a file, or a folder's list of files.
pub fn sync(path: &Path) -> Result<()> {
    match File::open(path) {
        // sled removes its old files in the background.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        opened => opened.and_then(|file| file.sync_all()).at(path),
    }
}

pub fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).at(path),
    }
}

pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()).at(folder)
}

/// A file that goes meanwhile counts for nothing.
pub fn bytes_under(path: &Path) -> u64 {
    match list(path) {
        Ok(entries) => entries.iter().map(|entry| bytes_under(entry)).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}
