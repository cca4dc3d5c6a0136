//! What sled holds: for each record and each entry of the change log, where its value is.

use std::fs;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memoryd_store::{Bytes, Change, Error, Head, Result, page};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{self, Folder, IoResult};
use super::held::Held;
use super::journal::{Entry, encode};
use super::values::Values;

const SYNCED: &[u8] = b"s";
const RECORD: &[u8] = b"r";
const CHANGE: &[u8] = b"c";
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

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| Error::Corrupt(error.to_string()))
}

fn change_key(revision: u64) -> Vec<u8> {
    [CHANGE, &revision.to_be_bytes()].concat()
}

fn size_of_record(key: &[u8], held: &[u8]) -> u64 {
    let placed = if let Ok(Held::Placed(place)) = Held::decode(held) { place.length } else { 0 };
    (key.len() + held.len()) as u64 + u64::from(placed)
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

pub struct Tree {
    db: sled::Db,
    values: Values,
    head: Mutex<Head>,
    folder: Folder,
    path: PathBuf,
    live_bytes: AtomicU64,
}

impl Tree {
    pub fn open(folder: &Folder, path: PathBuf) -> Result<Self> {
        files::create_folder(&folder.large())?;
        files::create_folder(&path)?;
        wait_for_last_sled(&path)?;
        // Checkpoints flush, so an idle daemon leaves the disk alone.
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()));
        let db = opened.map_err(|_| Error::Corrupt(format!("sled cannot read {}", path.display())))?;
        let db = db.map_err(from_sled)?;
        let synced: Synced =
            db.get(SYNCED).map_err(from_sled)?.map_or(Ok(Synced::default()), |bytes| decode(&bytes))?;
        Ok(Self {
            db,
            values: Values::open(path.join("values"), synced.value_bytes)?,
            head: Mutex::new(synced.head),
            folder: folder.clone(),
            path,
            live_bytes: synced.live_bytes.into(),
        })
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.load(Ordering::Relaxed)
    }

    /// With the garbage, and without the large files.
    pub fn file_bytes(&self) -> u64 {
        self.values.bytes() + self.path.join("db").metadata().map_or(0, |file| file.len())
    }

    /// `to` is empty, and is synced afterwards.
    pub fn copy_to(&self, to: &Self) -> Result<()> {
        for record in self.db.iter() {
            let (key, mut held) = record.map_err(from_sled)?;
            if key.starts_with(RECORD) || key.starts_with(CHANGE) {
                if let Held::Placed(place) = Held::decode(&held)? {
                    held = Held::Placed(to.values.copy_from(&self.values, place)?).encode().as_slice().into();
                }
                to.live_bytes.fetch_add(size_of_record(&key, &held), Ordering::Relaxed);
            }
            to.db.insert(key, held).map_err(from_sled)?;
        }
        *to.head.lock() = self.head();
        to.sync()
    }

    pub fn head(&self) -> Head {
        *self.head.lock()
    }

    pub fn load(&self, held: &[u8]) -> Result<Bytes> {
        match Held::decode(held)? {
            Held::Inline(value) => Ok(Bytes::from(value)),
            Held::Placed(place) => self.values.read(place).map(Bytes::from),
            Held::File(name) => {
                let path = self.folder.large().join(name);
                let missing = || Error::Corrupt(format!("{} is missing", path.display()));
                files::read_if_there(&path)?.map(Bytes::from).ok_or_else(missing)
            }
        }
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

    pub fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        if after < self.head().revision && !self.db.contains_key(change_key(after + 1)).map_err(from_sled)? {
            return Ok(None);
        }
        let later = self.db.range((Excluded(change_key(after)), Included(change_key(u64::MAX)))).values();
        let changes = later.take(limit).map(|held| decode(&self.load(&held.map_err(from_sled)?)?));
        changes.collect::<Result<_>>().map(Some)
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
    pub fn apply(&self, entry: &Entry) -> Result<Vec<PathBuf>> {
        let records = entry.records.iter().map(|(key, held)| ([RECORD, key].concat(), held.as_ref()));
        let edits: Vec<_> = records.chain([(change_key(entry.head.revision), Some(&entry.change))]).collect();
        let inline = edits.iter().filter_map(|(_, held)| Held::inline((*held)?));
        let (mut places, mut freed) = (self.values.append(inline)?.into_iter(), Vec::new());
        for (key, held) in edits {
            let placed = held.and_then(|held| Held::inline(held)).and_then(|_| places.next());
            freed.extend(self.set(&key, placed.map(|place| Held::Placed(place).encode()).as_ref().or(held))?);
        }
        *self.head.lock() = entry.head;
        Ok(freed)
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
        for path in files::list(&self.folder.large())? {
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
        let paths = [files::list(&sled.join("blobs"))?, files::list(&sled)?, vec![sled]].concat();
        paths.iter().try_for_each(|path| files::sync(path))
    }
}

/// A dropped sled keeps its file locked until its background threads let go.
fn wait_for_last_sled(path: &Path) -> Result<()> {
    let file = files::open_private(&path.join("db"))?;
    for _ in 0..500 {
        if file.try_lock().is_ok() {
            return file.unlock().at(path);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Error::Unavailable(format!("{} is in use", path.display())))
}
