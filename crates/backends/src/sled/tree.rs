//! The sled database, which maps each record and each entry of the change log to the location of its value.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memoryd_store::{Bytes, Change, Error, Head, Result, page};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::journal::{JournalEntry, encode};
use super::pointer::ValuePointer;
use super::stored_value::StoredValue;
use super::values::{FRAME_HEADER_BYTES, Values};
use crate::disk::{self, IoResult};

pub const VALUES: &str = "values";

const CHECKPOINT: &[u8] = b"s";
pub const RECORD: &[u8] = b"r";
pub const CHANGE: &[u8] = b"c";
/// Keys with this prefix map each large file to its record, so that orphans are found without reading every
/// record.
const LARGE_FILE: &[u8] = b"f";

/// This caches the pointers of about 150,000 records. sled uses twice this amount of RAM for them.
const CACHE_BYTES: u64 = 8 << 20;
const TRIM_STEP: usize = 256;

fn from_sled(error: sled::Error) -> Error {
    match error {
        sled::Error::Io(error) => Error::Unavailable(format!("sled: {error}")),
        other => Error::Corrupt(format!("sled: {other}")),
    }
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| Error::Corrupt(error.to_string()))
}

fn change_key(revision: u64) -> Vec<u8> {
    [CHANGE, &revision.to_be_bytes()].concat()
}

fn size_of_record(key: &[u8], stored: &[u8]) -> u64 {
    let value_bytes =
        if let Ok(StoredValue::Pointer(pointer)) = StoredValue::decode(stored) { pointer.length } else { 0 };
    (2 * key.len() + stored.len() + FRAME_HEADER_BYTES) as u64 + u64::from(value_bytes)
}

/// Returns the edits of a journal entry: its records, and then its entry of the change log.
pub fn edits_of(entry: &JournalEntry) -> Vec<(Vec<u8>, Option<&Bytes>)> {
    let records = entry.records.iter().map(|(key, stored)| ([RECORD, key].concat(), stored.as_ref()));
    records.chain([(change_key(entry.head.revision), Some(&entry.change))]).collect()
}

/// If a removal fails, the next start removes the file as an orphan.
pub fn remove_files(paths: &[PathBuf]) {
    for path in paths {
        _ = fs::remove_file(path);
    }
}

/// The state that was durable at the last sync. sled may hold later keys, whose values are not durable.
#[derive(Default, Serialize, Deserialize)]
struct Checkpoint {
    head: Head,
    value_bytes: u64,
    /// The approximate size of the live keys and values. A crash can make it slightly wrong.
    live_bytes: u64,
}

/// Catches the panic with which sled closes if its last sync fails.
struct Db(Option<sled::Db>);

impl std::ops::Deref for Db {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        self.0.as_ref().expect("only `drop` takes the database")
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        drop(catch_unwind(AssertUnwindSafe(|| drop(self.0.take()))));
    }
}

pub struct Tree {
    db: Db,
    values: Values,
    head: Mutex<Head>,
    folder: Folder,
    path: PathBuf,
    live_bytes: AtomicU64,
    /// During a compaction, this holds the keys that have changed and must be copied again.
    changed: Mutex<Option<BTreeSet<Vec<u8>>>>,
}

impl Tree {
    pub fn open(folder: &Folder, path: PathBuf) -> Result<Self> {
        disk::create_folder(&folder.large())?;
        disk::create_folder(&path)?;
        wait_for_file_lock(&path)?;
        // Only checkpoints flush, so that an idle daemon does not touch the disk.
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let opened = catch_unwind(AssertUnwindSafe(|| config.open()));
        let db = opened.map_err(|_| Error::Corrupt(format!("sled cannot read {}", path.display())))?;
        let db = Db(Some(db.map_err(from_sled)?));
        let checkpoint: Checkpoint = db
            .get(CHECKPOINT)
            .map_err(from_sled)?
            .map_or(Ok(Checkpoint::default()), |bytes| decode(&bytes))?;
        Ok(Self {
            db,
            values: Values::open(path.join(VALUES), checkpoint.value_bytes)?,
            head: Mutex::new(checkpoint.head),
            folder: folder.clone(),
            path,
            live_bytes: checkpoint.live_bytes.into(),
            changed: Mutex::default(),
        })
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.load(Ordering::Relaxed)
    }

    /// Returns the size of the files, including garbage and excluding the large files.
    pub fn file_bytes(&self) -> u64 {
        self.values.bytes() + self.path.join("db").metadata().map_or(0, |file| file.len())
    }

    /// Starts or stops recording which keys change.
    pub fn track_changes(&self, is_enabled: bool) {
        *self.changed.lock() = is_enabled.then(BTreeSet::new);
    }

    /// Returns the keys that changed since the last call. It fails if sled was reopened meanwhile.
    pub fn take_changed(&self) -> Result<Vec<Vec<u8>>> {
        let changed = self.changed.lock().as_mut().map(|keys| std::mem::take(keys).into_iter().collect());
        changed.ok_or_else(|| {
            Error::Unavailable("a disk error interrupted the compaction of the store; try again".into())
        })
    }

    /// Returns the next keys of records and of the change log.
    pub fn keys_after(&self, after: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
        let keys = self.db.range::<&[u8], _>((Excluded(after), Unbounded)).keys();
        let is_copied = |key: &sled::IVec| key.starts_with(RECORD) || key.starts_with(CHANGE);
        let keys = keys.filter(|key| key.as_ref().map_or(true, is_copied)).take(limit);
        keys.map(|key| key.map(|key| key.to_vec()).map_err(from_sled)).collect()
    }

    /// Copies the current state of these keys from `from`, including their deletion.
    pub fn copy(&self, from: &Self, keys: &[Vec<u8>]) -> Result<()> {
        for key in keys {
            let stored = from.db.get(key).map_err(from_sled)?;
            // A salvage assumes that an entry of the change log directly follows its commit's values. That is
            // not true of a copy, so the entry's frame gets an empty key.
            let label = if key.starts_with(CHANGE) { &[] } else { key.as_slice() };
            let copied = match stored.as_deref().map(StoredValue::decode).transpose()? {
                Some(StoredValue::Pointer(pointer)) => {
                    let value = StoredValue::Inline(&from.values.read_unchecked(pointer)?).encode();
                    let new = self.values.append([(label, Some(&value[..]))].into_iter())?.pop().flatten();
                    new.map(|new| StoredValue::Pointer(pointer.moved_to(new)).encode())
                }
                other => {
                    self.values.append([(label, stored.as_deref())].into_iter())?;
                    other.map(StoredValue::encode)
                }
            };
            self.set(key, copied.as_ref())?;
        }
        Ok(())
    }

    /// Marks the end of a compaction that covers every commit up to `head`, and syncs it.
    pub fn finish_at(&self, head: Head) -> Result<()> {
        self.values.append([(&change_key(head.revision)[..], None)].into_iter())?;
        *self.head.lock() = head;
        self.sync()
    }

    pub fn head(&self) -> Head {
        *self.head.lock()
    }

    pub fn load(&self, stored: &[u8]) -> Result<Bytes> {
        self.values.load(&self.folder, stored)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.db.get([RECORD, key].concat()).map_err(from_sled)?.map(|stored| self.load(&stored)).transpose()
    }

    pub fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let start = after.filter(|after| *after >= prefix).map_or(Included(prefix), Excluded);
        let prefix = [RECORD, prefix].concat();
        let records = self.db.range((start.map(|key| [RECORD, key].concat()), Unbounded));
        let within =
            records.take_while(|record| record.as_ref().map_or(true, |(key, _)| key.starts_with(&prefix)));
        let load = |(key, stored): (sled::IVec, sled::IVec)| {
            Ok((Bytes::from(&key[RECORD.len()..]), self.load(&stored)?))
        };
        page(within.map(|record| record.map_err(from_sled).and_then(load)), limit)
    }

    /// A trim may run at the same time, so each revision is looked up by its key. A range scan would pass
    /// over the entries that the trim removes.
    pub fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        (after..self.head().revision).take(limit).map(|previous| self.change(previous + 1)).collect()
    }

    /// Returns `None` if the entry has been trimmed.
    fn change(&self, revision: u64) -> Result<Option<Change>> {
        let key = change_key(revision);
        let Some(stored) = self.db.get(&key).map_err(from_sled)? else { return Ok(None) };
        match self.load(&stored) {
            Ok(bytes) => decode(&bytes).map(Some),
            // A trim removes the key before its large file, so the error is real only if the key remains.
            Err(error) if self.db.contains_key(&key).map_err(from_sled)? => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Removes a few entries of the change log up to `revision`, and returns whether there may be more.
    pub fn trim_some(&self, revision: u64) -> Result<bool> {
        let old = self.db.range(change_key(0)..=change_key(revision)).keys().take(TRIM_STEP);
        let old = old.collect::<Result<Vec<_>, _>>().map_err(from_sled)?;
        let freed =
            old.iter().filter_map(|key| self.set(key, None).transpose()).collect::<Result<Vec<_>>>()?;
        if !freed.is_empty() {
            // The journal does not record a trim, so the trim must be durable in sled before the files are
            // removed.
            self.sync()?;
            remove_files(&freed);
        }
        Ok(old.len() == TRIM_STEP)
    }

    /// Applies a journal entry, and returns the large files that it leaves unused. It is safe to repeat, even
    /// after later entries.
    ///
    /// After the outer error, none of the entry is visible. After the inner error, a part of it may be.
    pub fn apply(&self, entry: &JournalEntry) -> Result<Result<Vec<PathBuf>>> {
        let edits = edits_of(entry);
        let framed = edits.iter().map(|(key, stored)| (&key[..], stored.map(|stored| &stored[..])));
        let set = |((key, stored), pointer): (&(Vec<u8>, Option<&Bytes>), Option<ValuePointer>)| {
            self.set(key, pointer.map(|pointer| StoredValue::Pointer(pointer).encode()).as_ref().or(*stored))
                .transpose()
        };
        let freed: Result<_> = edits.iter().zip(self.values.append(framed)?).filter_map(set).collect();
        Ok(freed.inspect(|_| *self.head.lock() = entry.head))
    }

    /// Returns the large file that the key no longer refers to, if there is one.
    fn set(&self, key: &[u8], stored: Option<&Bytes>) -> Result<Option<PathBuf>> {
        let old = match stored {
            Some(stored) => {
                if let StoredValue::File(name) = StoredValue::decode(stored)? {
                    self.db.insert([LARGE_FILE, name.as_bytes()].concat(), key).map_err(from_sled)?;
                }
                self.db.insert(key, stored.as_slice())
            }
            None => self.db.remove(key),
        };
        let old = old.map_err(from_sled)?;
        if let Some(changed) = &mut *self.changed.lock() {
            changed.insert(key.to_vec());
        }
        let size = |stored: Option<&[u8]>| stored.map_or(0, |stored| size_of_record(key, stored));
        let live_bytes = self.live_bytes() + size(stored.map(|stored| stored.as_slice()));
        self.live_bytes.store(live_bytes.saturating_sub(size(old.as_deref())), Ordering::Relaxed);
        let old = old.filter(|old| stored.is_none_or(|stored| old != stored.as_slice()));
        let Some(StoredValue::File(name)) = old.as_deref().map(StoredValue::decode).transpose()? else {
            return Ok(None);
        };
        self.db.remove([LARGE_FILE, name.as_bytes()].concat()).map_err(from_sled)?;
        Ok(Some(self.folder.large().join(name)))
    }

    /// Removes the large files of commits that never happened.
    pub fn remove_orphans(&self) -> Result<()> {
        for path in disk::list(&self.folder.large())? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let index_key = [LARGE_FILE, name.as_bytes()].concat();
            let stored = self.db.get(&index_key).and_then(|key| key.map_or(Ok(None), |key| self.db.get(key)));
            if stored
                .map_err(from_sled)?
                .is_none_or(|stored| stored != StoredValue::File(&name).encode().as_slice())
            {
                self.db.remove(index_key).map_err(from_sled)?;
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    /// Syncs the values file, flushes sled, and then syncs sled's files, which its flush does not do.
    pub fn sync(&self) -> Result<()> {
        let checkpoint =
            Checkpoint { head: self.head(), value_bytes: self.values.bytes(), live_bytes: self.live_bytes() };
        self.values.sync()?;
        self.db.insert(CHECKPOINT, encode(&checkpoint)?).and_then(|_| self.db.flush()).map_err(from_sled)?;
        let sled = self.path.clone();
        let paths = [disk::list(&sled.join("blobs"))?, disk::list(&sled)?, vec![sled]].concat();
        paths.iter().try_for_each(|path| disk::sync(path))
    }
}

/// A sled that was just dropped keeps its file locked until its background threads finish.
fn wait_for_file_lock(path: &Path) -> Result<()> {
    let file = disk::open_private(&path.join("db"))?;
    for _ in 0..500 {
        if file.try_lock().is_ok() {
            return file.unlock().at(path);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Error::Unavailable(format!("{} is in use by another process", path.display())))
}
