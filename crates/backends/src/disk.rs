//! Helpers for the backends on the local disk: durable writes and checks of free space.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memoryd_store::{Batch, Error, Result};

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

/// Replaces a file atomically and durably.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let draft = path.with_extension("new");
    write_synced(&draft, contents)?;
    fs::rename(&draft, path).at(path)?;
    sync_parent(path)
}

/// Durably removes a file, or a folder with its contents.
pub fn remove_if_exists(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.at(path).and_then(|()| sync_parent(path)),
    }
}

fn sync_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), sync)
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

pub fn free_bytes(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).map_err(io::Error::from).at(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn check_free_space(folder: &Path, needed: u64) -> Result<()> {
    let free = free_bytes(folder)?;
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

/// Returns how much space must stay free after `batch`.
pub fn reserve_for(batch: &Batch) -> u64 {
    if batch.only_deletes { MIN_FREE_BYTES } else { RESERVE_BYTES }
}

/// A database writes each value twice: to its journal, and then to its data file.
#[cfg(any(feature = "sqlite", feature = "graph"))]
pub fn check_free_space_for_database(folder: &Path, batch: &Batch) -> Result<()> {
    check_free_space(folder, 2 * batch.value_bytes() as u64 + reserve_for(batch))
}
