//! Copies a store of format 1 into a log, and then removes its files.
//!
//! The old files are only read, until one atomic step makes the log the store. A migration that is interrupted
//! before that step starts again from the beginning.

use memoryd_store::{Bytes, Error, Head, Result};

use super::store::OldStore;
use super::{file, sled};
use crate::disk;
use crate::log::head_file::{self, HeadFile};
use crate::log::{self, Folder, IndexKind};

const OLD_SLED_FILES: [&str; 5] = ["journal", "large", "sled.old", "sled.new", "sled"];

/// Returns whether the folder holds a `sled` store of format 1.
pub fn has_sled_store(folder: &Folder) -> Result<bool> {
    Ok(match head_file::read(&folder.head_file())? {
        Some((format, _)) => format == 1,
        None => sled::values_path(&folder.path).exists(),
    })
}

/// Migrates the folder's store, if it has format 1.
pub fn migrate(folder: &Folder) -> Result<()> {
    match folder.kind {
        IndexKind::Sled => migrate_sled(folder),
        IndexKind::Memory => migrate_file(folder),
    }
}

/// Replacing the head file is the atomic step. 0.1.0 refuses the folder from then on.
fn migrate_sled(folder: &Folder) -> Result<()> {
    if has_sled_store(folder)? {
        // 0.1.0 wrote the head file first, so a crash could leave it with nothing else.
        let is_unused = head_file::read(&folder.head_file())?.is_some_and(|(_, head)| head.revision == 0)
            && !sled::values_path(&folder.path).exists();
        let head = if is_unused { Head::default() } else { copy(folder, sled::read(&folder.path)?)? };
        HeadFile::create(folder.head_file(), head)?;
    }
    if sled::values_path(&folder.path).exists() && !folder.log().exists() {
        return Err(Error::Corrupt(format!("{} is missing", folder.log().display())));
    }
    OLD_SLED_FILES.iter().try_for_each(|name| disk::remove_if_exists(&folder.path.join(name)))
}

/// Removing `records` is the atomic step. 0.1.0 then refuses the folder, but leaves an empty `records` in it.
fn migrate_file(folder: &Folder) -> Result<()> {
    let records = file::records_path(&folder.path);
    if disk::bytes_under(&records) > 0 {
        copy(folder, file::read(&folder.path)?)?;
    }
    disk::remove_if_exists(&records.with_extension("new"))?;
    disk::remove_if_exists(&records)
}

fn copy(folder: &Folder, mut old: OldStore) -> Result<Head> {
    if old.lost_commits > 0 || old.has_lost_records {
        return Err(Error::Corrupt(format!(
            "parts of {} are lost; restore the folder from a copy, or run `memoryd salvage` to recover what is readable",
            old.main_path.display()
        )));
    }
    let trimmed = old.trim_changes();
    // A damaged record stays damaged, so that `verify` names it.
    let records = old
        .records
        .iter()
        .map(|(key, location)| Ok((Bytes::from(key.clone()), old.value(location)?.unwrap_or_default())));
    tracing::info!(records = old.records.len(), "the store has format 1, and is being migrated to format 2");
    let created = disk::remove_if_exists(&folder.log())
        .and_then(|()| check_room(folder, &old))
        .and_then(|()| log::create(folder, old.head, trimmed, records, old.changes.values().cloned()));
    // If the disk is full, a partly written log would keep it full.
    created.inspect_err(|_| drop(disk::remove_if_exists(&folder.log()))).map(|()| old.head)
}

fn check_room(folder: &Folder, old: &OldStore) -> Result<()> {
    let needed = old.live_bytes() + disk::MIN_FREE_BYTES;
    let free = disk::free_bytes(&folder.path)?;
    if free < needed {
        return Err(Error::Unavailable(format!(
            "upgrading the store in {} needs {} MiB of disk space for a moment, and only {} MiB is free; \
             the store is unchanged, so free some space and start again",
            folder.path.display(),
            needed.div_ceil(1 << 20),
            free >> 20,
        )));
    }
    Ok(())
}
