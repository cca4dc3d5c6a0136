//! The sled database. Every failure of it, including a panic, is reported as damage.
//!
//! Each block is stored under an upper bound of its keys, so the first block at or after a key is that key's.

use std::ops::ControlFlow::{Break, Continue};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memoryd_store::{Error, Result};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use sled::IVec;

use super::block;
use super::block_cache::BlockCache;
use crate::disk::{self, IoResult};
use crate::log::keys::{END_OF_KEYS, Key};
use crate::log::position::ValuePointer;

/// The size of sled's own cache, which mostly serves checkpoints and scans.
const CACHE_BYTES: u64 = 4 << 20;
/// A block with more than twice this many keys is split into blocks of this many.
const BLOCK_KEYS: usize = 32;

/// sled starts threads that never end, and that each look for work once a second. A thread inherits its timer
/// slack, so those that start during `work` let Linux put that off for a minute.
fn with_lazy_timers<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(60_000_000_000)).ok();
    let done = work();
    #[cfg(target_os = "linux")]
    rustix::thread::set_current_timer_slack(None).ok();
    done
}

fn catching_panics<T>(call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(outcome) => outcome.map_err(|error| Error::Corrupt(format!("sled: {error}"))),
        Err(_) => Err(Error::Corrupt("sled cannot read its files".into())),
    }
}

/// No block changes while this is held.
type Unchanged<'a> = RwLockReadGuard<'a, ()>;

pub struct Tree {
    /// Only `drop` takes the database.
    db: Option<sled::Db>,
    pub path: PathBuf,
    /// A read during a change could miss the keys of a block that is being split, or cache an old block.
    changing: RwLock<()>,
    cache: Mutex<BlockCache>,
}

impl Tree {
    pub fn open(path: PathBuf) -> Result<Self> {
        disk::create_folder(&path)?;
        wait_for_file_lock(&path)?;
        // Only checkpoints flush, so that an idle daemon does not touch the disk.
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let db = with_lazy_timers(|| catching_panics(|| config.open()))?;
        Ok(Self { db: Some(db), path, changing: RwLock::default(), cache: Mutex::default() })
    }

    fn db(&self) -> &sled::Db {
        self.db.as_ref().expect("only `drop` takes the database")
    }

    /// Returns the bound and the bytes of the block that `key` belongs in.
    fn block_of(&self, _: &Unchanged<'_>, key: &[u8]) -> Result<(IVec, IVec)> {
        let found = catching_panics(|| self.db().range(key..).next().transpose())?;
        Ok(found.unwrap_or_else(|| (END_OF_KEYS.into(), IVec::default())))
    }

    /// Like [`Self::block_of`], with the block's entries in place of its bytes.
    fn entries_around(&self, key: &[u8]) -> Result<(IVec, Vec<(Key, ValuePointer)>)> {
        let (bound, bytes) = self.block_of(&self.changing.read(), key)?;
        Ok((bound, block::decode(&bytes)?))
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<ValuePointer>> {
        let cached = self.cache.lock().block_of(key).cloned();
        if let Some(bytes) = cached {
            return block::find(&bytes, key);
        }
        let unchanged = self.changing.read();
        let (bound, bytes) = self.block_of(&unchanged, key)?;
        self.cache.lock().insert(&bound, bytes.clone());
        block::find(&bytes, key)
    }

    /// Returns the pointer of each of `keys`, which must be sorted. Each block is read once.
    pub fn get_all<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) -> Result<Vec<Option<ValuePointer>>> {
        let (mut bound, mut entries) = (None::<IVec>, Vec::new());
        let find = |key: &[u8]| {
            if bound.as_deref().is_none_or(|bound| key > bound) {
                let (next, within) = self.entries_around(key)?;
                (bound, entries) = (Some(next), within);
            }
            Ok(entries.binary_search_by(|(other, _)| other[..].cmp(key)).ok().map(|at| entries[at].1))
        };
        keys.map(find).collect()
    }

    pub fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<(Key, ValuePointer)>> {
        let _unchanged = self.changing.read();
        let (mut found, mut blocks) = (Vec::new(), self.db().range(start..));
        while let Some((bound, bytes)) = catching_panics(|| blocks.next().transpose())? {
            block::each_entry(&bytes, |key, pointer| {
                if key >= end || found.len() == limit {
                    return Break(());
                }
                found.extend((key >= start).then(|| (Key::from_slice(key), pointer)));
                Continue(())
            })?;
            if found.len() == limit || *bound >= *end {
                break;
            }
        }
        Ok(found)
    }

    /// Applies edits that are sorted by key. `None` deletes.
    pub fn apply(&self, edits: impl IntoIterator<Item = (Key, Option<ValuePointer>)>) -> Result<()> {
        let mut edits = edits.into_iter().peekable();
        with_lazy_timers(|| {
            while let Some((first, _)) = edits.peek() {
                let (bound, old) = self.entries_around(first)?;
                let (mut old, mut new) = (old.into_iter().peekable(), Vec::new());
                while let Some((key, pointer)) = edits.next_if(|(key, _)| **key <= *bound) {
                    new.extend(std::iter::from_fn(|| old.next_if(|(other, _)| *other < key)));
                    old.next_if(|(other, _)| *other == key);
                    new.extend(pointer.map(|pointer| (key, pointer)));
                }
                new.extend(old);
                self.replace_block(bound, &new)?;
            }
            Ok(())
        })
    }

    fn replace_block(&self, bound: IVec, entries: &[(Key, ValuePointer)]) -> Result<()> {
        let _changing = self.changing.write();
        self.cache.lock().remove(&bound);
        if entries.is_empty() {
            return catching_panics(|| self.db().remove(bound)).map(drop);
        }
        let mut rest = entries;
        // Each batch is atomic, so a crash leaves every key in exactly one block.
        let mut batch = sled::Batch::default();
        while rest.len() > 2 * BLOCK_KEYS {
            let first;
            (first, rest) = rest.split_at(BLOCK_KEYS);
            batch.insert(&first[BLOCK_KEYS - 1].0[..], block::encode(first));
        }
        if rest.len() == entries.len() {
            return catching_panics(|| self.db().insert(bound, block::encode(rest))).map(drop);
        }
        batch.insert(bound, block::encode(rest));
        catching_panics(|| self.db().apply_batch(batch))
    }

    /// Flushes sled, and then syncs its files, which its flush does not do.
    pub fn sync(&self) -> Result<()> {
        with_lazy_timers(|| catching_panics(|| self.db().flush()))?;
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
