//! The sled database. Every failure of it, including a panic, is reported as damage.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memoryd_store::{Error, Result};

use crate::disk::{self, IoResult};
use crate::log::keys::Key;
use crate::log::position::ValuePointer;

/// This caches the pointers of about 150,000 records. sled uses twice this amount of RAM for them.
const CACHE_BYTES: u64 = 8 << 20;

fn guarded<T>(call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(outcome) => outcome.map_err(|error| Error::Corrupt(format!("sled: {error}"))),
        Err(_) => Err(Error::Corrupt("sled cannot read its files".into())),
    }
}

fn pointer_from(bytes: &[u8]) -> Result<ValuePointer> {
    let bytes = bytes.try_into().map_err(|_| Error::Corrupt("sled holds an unknown kind of value".into()))?;
    Ok(ValuePointer::from_bytes(bytes))
}

pub struct Tree {
    /// Only `drop` takes the database.
    db: Option<sled::Db>,
    pub path: PathBuf,
}

impl Tree {
    pub fn open(path: PathBuf) -> Result<Self> {
        disk::create_folder(&path)?;
        wait_for_file_lock(&path)?;
        // Only checkpoints flush, so that an idle daemon does not touch the disk.
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        Ok(Self { db: Some(guarded(|| config.open())?), path })
    }

    fn db(&self) -> &sled::Db {
        self.db.as_ref().expect("only `drop` takes the database")
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<ValuePointer>> {
        guarded(|| self.db().get(key))?.map(|bytes| pointer_from(&bytes)).transpose()
    }

    pub fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<(Key, ValuePointer)>> {
        let found: Vec<_> = guarded(|| self.db().range(start..end).take(limit).collect())?;
        found.into_iter().map(|(key, bytes)| Ok((key.to_vec(), pointer_from(&bytes)?))).collect()
    }

    pub fn set(&self, key: &[u8], pointer: Option<ValuePointer>) -> Result<()> {
        let set = || match pointer {
            Some(pointer) => self.db().insert(key, &pointer.to_bytes()),
            None => self.db().remove(key),
        };
        guarded(set).map(drop)
    }

    /// Flushes sled, and then syncs its files, which its flush does not do.
    pub fn sync(&self) -> Result<()> {
        guarded(|| self.db().flush())?;
        let paths = [disk::list(&self.path.join("blobs"))?, disk::list(&self.path)?].concat();
        paths.iter().chain([&self.path]).try_for_each(|path| disk::sync(path))
    }
}

impl Drop for Tree {
    /// sled panics as it closes if its last sync fails.
    fn drop(&mut self) {
        drop(catch_unwind(AssertUnwindSafe(|| drop(self.db.take()))));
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
