//! Helpers for the backends on the local disk: durable writes, the keyring file, and checks of free space.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memoryd_store::{Batch, Bytes, Error, Head, Result};

const STAGED_KEYRING: &str = "keyring.";

/// This much space is kept free for deletes and for compaction.
const RESERVE_BYTES: u64 = 64 << 20;
/// Below this much free space even a delete is refused, so that no database runs into a full disk.
pub const MIN_FREE_BYTES: u64 = 4 << 20;

pub trait IoResult<T> {
    /// Adds the file's path to the error.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> IoResult<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Unavailable(format!("{}: {error}", path.display())))
    }
}

/// The keyring in a folder. It has its own file, because a database would keep old copies of it.
pub struct KeyringFile<'a>(pub &'a Path);

impl KeyringFile<'_> {
    pub fn path(&self) -> PathBuf {
        self.0.join("keyring")
    }

    pub fn read(&self) -> Result<Option<Bytes>> {
        let Some(file) = read_if_exists(&self.path())? else { return Ok(None) };
        let verify = |copy: &[u8]| {
            let (checksum, keyring) = copy.split_first_chunk()?;
            (crc32fast::hash(keyring).to_be_bytes() == *checksum).then(|| Bytes::from(keyring))
        };
        let (first, second) = file.split_at(file.len() / 2);
        let damaged = || Error::Corrupt(format!("{} is unreadable", self.path().display()));
        verify(first).or_else(|| verify(second)).map(Some).ok_or_else(damaged)
    }

    /// Writes a new keyring under a temporary name, until the commit of `head` has happened.
    ///
    /// The file holds two copies, because one bad byte would otherwise make every memory unreadable.
    pub fn stage(&self, head: Head, keyring: &[u8]) -> Result<()> {
        let copy = [&crc32fast::hash(keyring).to_be_bytes(), keyring].concat();
        write_synced(&self.staged(head), &copy.repeat(2))?;
        sync(self.0)
    }

    /// The temporary name of the keyring that belongs to the commit of `head`.
    fn staged(&self, head: Head) -> PathBuf {
        self.0.join(format!("{STAGED_KEYRING}{:032x}", head.commit))
    }

    /// Installs the keyring that was staged for `head`, and removes those whose commits never happened.
    pub fn finish_staged(&self, head: Head) -> Result<()> {
        for path in list(self.0)? {
            if path == self.staged(head) {
                fs::rename(&path, self.path()).at(&path)?;
            } else if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(STAGED_KEYRING))
            {
                fs::remove_file(&path).at(&path)?;
            }
        }
        sync(self.0)
    }
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// The caller must sync the folder, which it can do once for all its new files.
pub fn write_synced(path: &Path, contents: &[u8]) -> Result<()> {
    let mut file = open_private(path)?;
    let written = file.set_len(0).and_then(|()| file.write_all(contents)).and_then(|()| file.sync_all());
    // If the disk is full, a partly written file would keep it full.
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

pub fn read_if_exists(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).at(path),
    }
}

pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()).at(folder)
}

/// A file that is removed during the walk counts as empty.
pub fn bytes_under(path: &Path) -> u64 {
    match list(path) {
        Ok(entries) => entries.iter().map(|entry| bytes_under(entry)).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

pub fn check_free_space(folder: &Path, needed: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(folder).map_err(std::io::Error::from).at(folder)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free < needed {
        return Err(Error::Unavailable(format!(
            "the disk of {} has only {} MiB free, and this needs {} MiB; free some space, or delete memories and compact",
            folder.display(),
            free >> 20,
            needed.div_ceil(1 << 20),
        )));
    }
    Ok(())
}

pub fn check_free_space_for(folder: &Path, batch: &Batch) -> Result<()> {
    // Each value is written twice: to a journal, and then to the data file.
    let size = 2 * batch.value_bytes() as u64;
    check_free_space(folder, size + if batch.only_deletes { MIN_FREE_BYTES } else { RESERVE_BYTES })
}
