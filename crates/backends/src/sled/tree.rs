//! What sled holds: records, the change log and its own head, with large values in files beside it.

use std::fs;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memoryd_store::{Bytes, Change, Error, Head, Result, page};
use serde::de::DeserializeOwned;

use super::files::{self, Folder, IoResult};
use super::journal::{Entry, encode};

const HEAD: &[u8] = b"h";
/// About how many bytes of keys and values there are. A crash can leave it a little off.
const LIVE_BYTES: &[u8] = b"n";
const RECORD: &[u8] = b"r";
const CHANGE: &[u8] = b"c";
/// Maps each large file to its key, so that orphans are found without reading every record.
const LARGE_FILE: &[u8] = b"f";

/// sled takes several times this in RAM. The system's page cache and the engine's own do the rest.
const CACHE_BYTES: u64 = 4 << 20;
/// See [`Tree::hasten_eviction`]. A scan uses each leaf about ten times by itself.
const BYTES_PER_USE: usize = 128;
const BYTES_PER_USE_IN_SCANS: usize = 10 * BYTES_PER_USE;
const TRIM_STEP: usize = 256;

/// A value as sled holds it. sled loads a whole leaf to read one value, so large ones stay out of it.
pub enum Held<'a> {
    Inline(&'a [u8]),
    File(&'a str),
}

impl<'a> Held<'a> {
    pub fn fits_inline(value: &[u8]) -> bool {
        value.len() < 64 << 10
    }

    pub fn encode(self) -> Bytes {
        Bytes::from(match self {
            Self::Inline(value) => [&[0], value].concat(),
            Self::File(name) => [&[1], name.as_bytes()].concat(),
        })
    }

    fn decode(bytes: &'a [u8]) -> Result<Self> {
        match bytes {
            [0, value @ ..] => Some(Self::Inline(value)),
            [1, name @ ..] => str::from_utf8(name).ok().map(Self::File),
            _ => None,
        }
        .ok_or_else(|| Error::Corrupt("sled holds a value of no known form".into()))
    }
}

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

pub struct Tree {
    db: sled::Db,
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
        let live_bytes: u64 = db.get(LIVE_BYTES).map_err(from_sled)?.map_or(Ok(0), |bytes| decode(&bytes))?;
        Ok(Self { db, folder: folder.clone(), path, live_bytes: live_bytes.into() })
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.load(Ordering::Relaxed)
    }

    /// `to` is empty, and is synced afterwards.
    pub fn copy_to(&self, to: &Self) -> Result<()> {
        for record in self.db.iter() {
            let (key, value) = record.map_err(from_sled)?;
            self.hasten_eviction(&key, value.len().div_ceil(BYTES_PER_USE_IN_SCANS));
            to.live_bytes.fetch_add((key.len() + value.len()) as u64, Ordering::Relaxed);
            to.db.insert(key, value).map_err(from_sled)?;
        }
        to.sync()
    }

    pub fn head(&self) -> Result<Head> {
        self.db.get(HEAD).map_err(from_sled)?.map_or(Ok(Head::default()), |bytes| decode(&bytes))
    }

    pub fn load(&self, held: &[u8]) -> Result<Bytes> {
        match Held::decode(held)? {
            Held::Inline(value) => Ok(Bytes::from(value)),
            Held::File(name) => {
                let path = self.folder.large().join(name);
                let missing = || Error::Corrupt(format!("{} is missing", path.display()));
                files::read_if_there(&path)?.map(Bytes::from).ok_or_else(missing)
            }
        }
    }

    /// Each of the 256 shards of sled's cache evicts only at every 64th use (`lru.rs`), so thousands
    /// of leaves stay in RAM whatever the cache's size. Using a leaf again, the more often the larger
    /// its values, bounds that in bytes.
    fn hasten_eviction(&self, key: &[u8], uses: usize) {
        (0..uses.min(64)).for_each(|_| drop(self.db.contains_key(key)));
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let key = [RECORD, key].concat();
        let Some(held) = self.db.get(&key).map_err(from_sled)? else { return Ok(None) };
        self.hasten_eviction(&key, held.len() / BYTES_PER_USE);
        self.load(&held).map(Some)
    }

    pub fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let start = after.filter(|after| *after >= prefix).map_or(Included(prefix), Excluded);
        let prefix = [RECORD, prefix].concat();
        let records = self.db.range((start.map(|key| [RECORD, key].concat()), Unbounded));
        let within =
            records.take_while(|record| record.as_ref().map_or(true, |(key, _)| key.starts_with(&prefix)));
        let load = |(key, held): (sled::IVec, sled::IVec)| {
            self.hasten_eviction(&key, held.len().div_ceil(BYTES_PER_USE_IN_SCANS));
            Ok((Bytes::from(&key[RECORD.len()..]), self.load(&held)?))
        };
        page(within.map(|record| record.map_err(from_sled).and_then(load)), limit)
    }

    pub fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        if after < self.head()?.revision && !self.db.contains_key(change_key(after + 1)).map_err(from_sled)? {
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
        old.iter().try_for_each(|key| self.set(key, None))?;
        Ok(old.len() == TRIM_STEP)
    }

    /// Safe to repeat. The head goes last, so a part of an entry is replayed whole after a crash.
    pub fn apply(&self, entry: &Entry) -> Result<()> {
        for (key, held) in &entry.records {
            self.set(&[RECORD, key].concat(), held.as_ref())?;
        }
        self.set(&change_key(entry.head.revision), Some(&entry.change))?;
        self.db.insert(HEAD, encode(&entry.head)?).map(drop).map_err(from_sled)
    }

    fn set(&self, key: &[u8], held: Option<&Bytes>) -> Result<()> {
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
        let size = |value: Option<usize>| value.map_or(0, |length| (key.len() + length) as u64);
        let live_bytes = self.live_bytes() + size(held.map(|held| held.len()));
        self.live_bytes
            .store(live_bytes.saturating_sub(size(old.as_ref().map(|old| old.len()))), Ordering::Relaxed);
        self.hasten_eviction(key, old.as_ref().map_or(0, |old| old.len() / BYTES_PER_USE_IN_SCANS));
        let old = old.filter(|old| held.is_none_or(|held| old != held.as_slice()));
        if let Some(Held::File(name)) = old.as_deref().map(Held::decode).transpose()? {
            self.db.remove([LARGE_FILE, name.as_bytes()].concat()).map_err(from_sled)?;
            if key.starts_with(CHANGE) {
                // The journal does not repeat a trim, so sled must have it before the file goes.
                self.sync()?;
            }
            // A replay finds it gone already, and any other failure leaves an orphan for the next start.
            drop(fs::remove_file(self.folder.large().join(name)));
        }
        Ok(())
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

    /// Flushes sled, then syncs its files as its flush does not.
    pub fn sync(&self) -> Result<()> {
        self.db
            .insert(LIVE_BYTES, encode(&self.live_bytes())?)
            .and_then(|_| self.db.flush())
            .map_err(from_sled)?;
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
