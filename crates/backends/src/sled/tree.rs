//! What sled holds: for each record and each entry of the change log, where its value is.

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
use super::held::Held;
use super::journal::{Entry, encode};
use super::values::{FRAME_HEADER_BYTES, Place, Values};
use crate::disk::{self, IoResult};

pub const VALUES: &str = "values";

const SYNCED: &[u8] = b"s";
pub const RECORD: &[u8] = b"r";
pub const CHANGE: &[u8] = b"c";
/// Maps each large file to its key, so that orphans are found without reading every record.
const LARGE_FILE: &[u8] = b"f";

/// The places of about 150,000 records, for which sled takes twice this in RAM.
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

fn size_of_record(key: &[u8], held: &[u8]) -> u64 {
    let placed = if let Ok(Held::Placed(place)) = Held::decode(held) { place.length } else { 0 };
    (2 * key.len() + held.len() + FRAME_HEADER_BYTES) as u64 + u64::from(placed)
}

/// Its records, and then its entry of the change log.
pub fn edits_of(entry: &Entry) -> Vec<(Vec<u8>, Option<&Bytes>)> {
    let records = entry.records.iter().map(|(key, held)| ([RECORD, key].concat(), held.as_ref()));
    records.chain([(change_key(entry.head.revision), Some(&entry.change))]).collect()
}

/// A failure leaves an orphan for the next start.
pub fn remove_files(paths: &[PathBuf]) {
    paths.iter().for_each(|path| drop(fs::remove_file(path)));
}

/// What was durable at the last sync. sled may hold later keys, whose values are not.
#[derive(Default, Serialize, Deserialize)]
struct Synced {
    head: Head,
    value_bytes: u64,
    /// About how many bytes of keys and values there are. A crash can leave it a little off.
    live_bytes: u64,
}

/// sled panics if the sync fails with which it closes.
struct Db(Option<sled::Db>);

impl std::ops::Deref for Db {
    type Target = sled::Db;

    fn deref(&self) -> &sled::Db {
        self.0.as_ref().expect("only dropping takes it")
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
    /// While it is being copied, the keys that the copy must take again.
    changed: Mutex<Option<BTreeSet<Vec<u8>>>>,
}

impl Tree {
    pub fn open(folder: &Folder, path: PathBuf) -> Result<Self> {
        disk::create_folder(&folder.large())?;
        disk::create_folder(&path)?;
        wait_for_last_sled(&path)?;
        // Checkpoints flush, so an idle daemon leaves the disk alone.
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let opened = catch_unwind(AssertUnwindSafe(|| config.open()));
        let db = opened.map_err(|_| Error::Corrupt(format!("sled cannot read {}", path.display())))?;
        let db = Db(Some(db.map_err(from_sled)?));
        let synced: Synced =
            db.get(SYNCED).map_err(from_sled)?.map_or(Ok(Synced::default()), |bytes| decode(&bytes))?;
        Ok(Self {
            db,
            values: Values::open(path.join(VALUES), synced.value_bytes)?,
            head: Mutex::new(synced.head),
            folder: folder.clone(),
            path,
            live_bytes: synced.live_bytes.into(),
            changed: Mutex::default(),
        })
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.load(Ordering::Relaxed)
    }

    /// With the garbage, and without the large files.
    pub fn file_bytes(&self) -> u64 {
        self.values.bytes() + self.path.join("db").metadata().map_or(0, |file| file.len())
    }

    /// From now on, notes which keys change.
    pub fn track_changes(&self, is_wanted: bool) {
        *self.changed.lock() = is_wanted.then(BTreeSet::new);
    }

    /// Those since the last call. It fails if sled was opened anew meanwhile.
    pub fn take_changed(&self) -> Result<Vec<Vec<u8>>> {
        let changed = self.changed.lock().as_mut().map(|keys| std::mem::take(keys).into_iter().collect());
        changed.ok_or_else(|| Error::Unavailable("a disk error cut the copy of the store short".into()))
    }

    /// Of records and changes.
    pub fn keys_after(&self, after: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
        let keys = self.db.range::<&[u8], _>((Excluded(after), Unbounded)).keys();
        let is_own = |key: &sled::IVec| key.starts_with(RECORD) || key.starts_with(CHANGE);
        let keys = keys.filter(|key| key.as_ref().map_or(true, is_own)).take(limit);
        keys.map(|key| key.map(|key| key.to_vec()).map_err(from_sled)).collect()
    }

    /// Makes these keys as they now are in `from`.
    pub fn copy(&self, from: &Self, keys: &[Vec<u8>]) -> Result<()> {
        for key in keys {
            let held = from.db.get(key).map_err(from_sled)?;
            // To a salvage, a change under its key says that the values of its commit came just before.
            let label = if key.starts_with(CHANGE) { &[] } else { key.as_slice() };
            let copied = match held.as_deref().map(Held::decode).transpose()? {
                Some(Held::Placed(place)) => {
                    let value = Held::Inline(&from.values.read_unchecked(place)?).encode();
                    let new = self.values.append([(label, Some(&value[..]))].into_iter())?.pop().flatten();
                    new.map(|new| Held::Placed(place.moved_to(new)).encode())
                }
                other => {
                    self.values.append([(label, held.as_deref())].into_iter())?;
                    other.map(Held::encode)
                }
            };
            self.set(key, copied.as_ref())?;
        }
        Ok(())
    }

    /// Ends a copy, which has every commit up to `head`.
    pub fn seal_at(&self, head: Head) -> Result<()> {
        self.values.append([(&change_key(head.revision)[..], None)].into_iter())?;
        *self.head.lock() = head;
        self.sync()
    }

    pub fn head(&self) -> Head {
        *self.head.lock()
    }

    pub fn load(&self, held: &[u8]) -> Result<Bytes> {
        self.values.load(&self.folder, held)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.db.get([RECORD, key].concat()).map_err(from_sled)?.map(|held| self.load(&held)).transpose()
    }

    pub fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let start = after.filter(|after| *after >= prefix).map_or(Included(prefix), Excluded);
        let prefix = [RECORD, prefix].concat();
        let records = self.db.range((start.map(|key| [RECORD, key].concat()), Unbounded));
        let within =
            records.take_while(|record| record.as_ref().map_or(true, |(key, _)| key.starts_with(&prefix)));
        let load = |(key, held): (sled::IVec, sled::IVec)| {
            Ok((Bytes::from(&key[RECORD.len()..]), self.load(&held)?))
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
        let Some(held) = self.db.get(&key).map_err(from_sled)? else { return Ok(None) };
        match self.load(&held) {
            Ok(bytes) => decode(&bytes).map(Some),
            // A trim removes the key before its large file, so the error is real only if the key remains.
            Err(error) if self.db.contains_key(&key).map_err(from_sled)? => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Drops a few changes up to `revision`, and says whether there may be more.
    pub fn trim_some(&self, revision: u64) -> Result<bool> {
        let old = self.db.range(change_key(0)..=change_key(revision)).keys().take(TRIM_STEP);
        let old = old.collect::<Result<Vec<_>, _>>().map_err(from_sled)?;
        let freed =
            old.iter().filter_map(|key| self.set(key, None).transpose()).collect::<Result<Vec<_>>>()?;
        if !freed.is_empty() {
            // The journal does not repeat a trim, so sled must have it before the files go.
            self.sync()?;
            remove_files(&freed);
        }
        Ok(old.len() == TRIM_STEP)
    }

    /// Safe to repeat, even after later entries. Gives the large files that it leaves unused.
    ///
    /// After the outer error nothing of the entry can be read, and after the inner one a part.
    pub fn apply(&self, entry: &Entry) -> Result<Result<Vec<PathBuf>>> {
        let edits = edits_of(entry);
        let framed = edits.iter().map(|(key, held)| (&key[..], held.map(|held| &held[..])));
        let set = |((key, held), placed): (&(Vec<u8>, Option<&Bytes>), Option<Place>)| {
            self.set(key, placed.map(|place| Held::Placed(place).encode()).as_ref().or(*held)).transpose()
        };
        let freed: Result<_> = edits.iter().zip(self.values.append(framed)?).filter_map(set).collect();
        Ok(freed.inspect(|_| *self.head.lock() = entry.head))
    }

    /// Gives the large file that the key no longer names, if there is one.
    fn set(&self, key: &[u8], held: Option<&Bytes>) -> Result<Option<PathBuf>> {
        let old = match held {
            Some(held) => {
                if let Held::File(name) = Held::decode(held)? {
                    self.db.insert([LARGE_FILE, name.as_bytes()].concat(), key).map_err(from_sled)?;
                }
                self.db.insert(key, held.as_slice())
            }
            None => self.db.remove(key),
        };
        let old = old.map_err(from_sled)?;
        if let Some(changed) = &mut *self.changed.lock() {
            changed.insert(key.to_vec());
        }
        let size = |held: Option<&[u8]>| held.map_or(0, |held| size_of_record(key, held));
        let live_bytes = self.live_bytes() + size(held.map(|held| held.as_slice()));
        self.live_bytes.store(live_bytes.saturating_sub(size(old.as_deref())), Ordering::Relaxed);
        let old = old.filter(|old| held.is_none_or(|held| old != held.as_slice()));
        let Some(Held::File(name)) = old.as_deref().map(Held::decode).transpose()? else { return Ok(None) };
        self.db.remove([LARGE_FILE, name.as_bytes()].concat()).map_err(from_sled)?;
        Ok(Some(self.folder.large().join(name)))
    }

    /// Removes the large files of commits that never happened.
    pub fn remove_orphans(&self) -> Result<()> {
        for path in disk::list(&self.folder.large())? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let listing = [LARGE_FILE, name.as_bytes()].concat();
            let held = self.db.get(&listing).and_then(|key| key.map_or(Ok(None), |key| self.db.get(key)));
            if held.map_err(from_sled)?.is_none_or(|held| held != Held::File(&name).encode().as_slice()) {
                self.db.remove(listing).map_err(from_sled)?;
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    /// Syncs the values, flushes sled, then syncs its files as its flush does not.
    pub fn sync(&self) -> Result<()> {
        let synced =
            Synced { head: self.head(), value_bytes: self.values.bytes(), live_bytes: self.live_bytes() };
        self.values.sync()?;
        self.db.insert(SYNCED, encode(&synced)?).and_then(|_| self.db.flush()).map_err(from_sled)?;
        let sled = self.path.clone();
        let paths = [disk::list(&sled.join("blobs"))?, disk::list(&sled)?, vec![sled]].concat();
        paths.iter().try_for_each(|path| disk::sync(path))
    }
}

/// A dropped sled keeps its file locked until its background threads let go.
fn wait_for_last_sled(path: &Path) -> Result<()> {
    let file = disk::open_private(&path.join("db"))?;
    for _ in 0..500 {
        if file.try_lock().is_ok() {
            return file.unlock().at(path);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Error::Unavailable(format!("{} is in use", path.display())))
}
