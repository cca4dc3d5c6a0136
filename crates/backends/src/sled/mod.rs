//! The default backend: sled, behind a journal.
//!
//! sled's flush does not empty the device's cache, and sled opens damaged files as if they were whole.
//! So a commit is durable once it is in our [`journal`], and the [`anchor`] remembers, outside sled, how
//! far the store had come. `docs/storage.md` has the format and the argument.

mod anchor;
mod folder;
mod held;
mod journal;
mod renewal;
mod salvage;
mod tree;
mod values;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memoryd_store::{Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result};
use parking_lot::{Mutex, MutexGuard, RwLock};

use self::anchor::Anchor;
use self::folder::Folder;
use self::journal::{Entry, Journal};
pub use self::salvage::salvage;
use self::tree::Tree;
use crate::disk::{self, LEAST_FREE_BYTES};

/// Past this size the journal is emptied into sled, which bounds the replay after a crash.
const CHECKPOINT_BYTES: u64 = 8 << 20;

pub fn stored_keyring(folder: &Path) -> Result<Option<Bytes>> {
    let folder = Folder(folder.to_owned());
    let head = Anchor::read(&folder)?;
    let keyring = folder.keyring().read()?;
    if keyring.is_none() && head != Head::default() {
        return Err(Error::Corrupt(format!("{} is missing", folder.keyring().path().display())));
    }
    Ok(keyring)
}

pub struct SledBackend {
    folder: Folder,
    /// Held while sled is being copied.
    renewing: Mutex<()>,
    /// Taken before `tree`. `None` after an I/O error, until the next commit recovers.
    log: Mutex<Option<Log>>,
    /// A trim removes large files, so it must not run while a copy of sled is being finished.
    trimming: Mutex<()>,
    /// Held for writing while a synced commit is applied, so that a scan sees all of it or none.
    settled: RwLock<()>,
    /// The records of that commit, which lets reads by key go on meanwhile. Taken before `tree`.
    applying: RwLock<HashMap<Bytes, Option<Bytes>>>,
    /// `None` while sled will not open.
    tree: RwLock<Option<Tree>>,
}

struct Log {
    journal: Journal,
    anchor: Anchor,
    head: Head,
}

impl SledBackend {
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        let backend = Self {
            folder: Folder(folder.into()),
            renewing: Mutex::default(),
            log: Mutex::default(),
            trimming: Mutex::default(),
            settled: RwLock::default(),
            applying: RwLock::default(),
            tree: RwLock::default(),
        };
        *backend.log.lock() = Some(backend.recover()?);
        Ok(backend)
    }

    /// Brings sled up to the end of the journal, and proves that no commit is missing.
    fn recover(&self) -> Result<Log> {
        let promised = Anchor::read(&self.folder)?;
        let anchor = Anchor::open(&self.folder)?;
        let (journal, entries) = Journal::open(&self.folder)?;

        let mut slot = self.tree.write();
        if slot.is_some() {
            // sled would not open again on a disk that is still broken or full, and reads need it.
            disk::check_room(&self.folder.0, LEAST_FREE_BYTES).and_then(|()| anchor.sync())?;
        }
        // A write error sticks to an open sled.
        slot.take_if(|tree| tree.sync().is_err());
        let tree = match &mut *slot {
            Some(tree) => tree,
            none => {
                renewal::settle(&self.folder)?;
                none.insert(Tree::open(&self.folder, self.folder.sled())?)
            }
        };
        let mut head = tree.head();
        for entry in &entries {
            if entry.previous == head {
                // A file that this frees may be one that a later entry names, so only the sweep removes any.
                tree.apply(entry)??;
                head = entry.head;
            }
        }
        if head.revision < promised.revision || (head.revision == promised.revision && head != promised) {
            return Err(Error::Corrupt(format!(
                "{} had reached commit {}, but its files give only commit {}; restore the folder from a copy",
                self.folder.0.display(),
                promised.revision,
                head.revision,
            )));
        }
        self.folder.keyring().settle(head)?;
        tree.remove_orphans()?;
        drop(slot);

        let mut log = Log { journal, anchor, head };
        self.checkpoint(&mut log)?;
        Ok(log)
    }

    fn read<T>(&self, read: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        read(self.tree.read().as_ref().ok_or_else(closed)?)
    }

    fn read_settled<T>(&self, read: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        let _settled = self.settled.read();
        self.read(read)
    }

    fn checkpoint(&self, log: &mut Log) -> Result<()> {
        self.read(Tree::sync)?;
        log.anchor.set(log.head)?;
        log.anchor.sync()?;
        log.journal.restart()
    }

    /// Does all of a copy that commits can run beside.
    fn copy_most(&self, mut copy: renewal::Copy) -> Result<renewal::Copy> {
        while self.read(|tree| copy.step(tree))? {}
        self.read(|tree| copy.catch_up(tree)).map(|()| copy)
    }

    /// The outer error leaves the store in need of recovery; the inner one leaves it as it was.
    ///
    /// Only just after a checkpoint. Writes wait, and reads go on but for the moment of the swap.
    fn swap_in(&self, copy: Result<renewal::Copy>) -> Result<Result<()>> {
        let _no_trimming = self.trimming.lock();
        if let Err(error) = copy.and_then(|copy| self.read(|tree| copy.catch_up(tree))) {
            self.tree.read().iter().for_each(|tree| tree.track_changes(false));
            // Without a tree, the new folder may be the only whole one. A recovery sees to it.
            return self.read(|_| renewal::abandon(&self.folder)).map(|()| Err(error));
        }
        let mut slot = self.tree.write();
        *slot = None;
        renewal::swap(&self.folder)?;
        *slot = Some(Tree::open(&self.folder, self.folder.sled())?);
        Ok(Ok(()))
    }

    /// Only just after a checkpoint. Writes wait, so that garbage cannot outrun the copy.
    fn renew_if_due(&self) -> Result<()> {
        let Some(_renewing) = self.renewing.try_lock() else { return Ok(()) };
        if self.read(|tree| Ok(renewal::is_due(tree)))? {
            let copy = self.read(|tree| renewal::Copy::begin(&self.folder, tree));
            if let Err(error) = self.swap_in(copy.and_then(|copy| self.copy_most(copy)))? {
                tracing::warn!(%error, "sled's file could not be copied, so it keeps its garbage for now");
            }
        }
        Ok(())
    }

    /// Recovers first, after an I/O error.
    fn open_log<'a>(&self, slot: &'a mut Option<Log>) -> Result<&'a mut Log> {
        match slot {
            Some(log) => Ok(log),
            none => Ok(none.insert(self.recover()?)),
        }
    }

    /// The commit itself: from the append on, a crash is finished by [`Self::recover`].
    fn publish(&self, log: &mut Log, entry: &Entry) -> Result<()> {
        log.journal.append(entry)?;
        log.anchor.set(entry.head)?;
        let (records, settling) = (entry.records.iter().cloned().collect(), self.settled.write());
        *self.applying.write() = records;
        // Half a batch must not be read.
        let applied =
            self.read(|tree| tree.apply(entry)).and_then(|it| it.inspect_err(|_| *self.tree.write() = None));
        let records = std::mem::take(&mut *self.applying.write());
        drop((settling, records));
        tree::remove_files(&applied?);
        log.head = entry.head;
        if entry.has_keyring {
            self.folder.keyring().settle(entry.head)?;
        }
        Ok(())
    }
}

fn closed() -> Error {
    Error::Unavailable("the store is closed after a disk error; the next write tries to open it again".into())
}

impl Backend for SledBackend {
    fn head(&self) -> Result<Head> {
        self.read_settled(|tree| Ok(tree.head()))
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let applying = self.applying.read();
        let get = |tree: &Tree, key: &Bytes| match applying.get(key) {
            Some(held) => held.as_ref().map(|held| tree.load(held)).transpose(),
            None => tree.get(key),
        };
        self.read(|tree| keys.iter().map(|key| get(tree, key)).collect())
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.read_settled(|tree| tree.scan(prefix, after, limit))
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let mut slot = self.log.lock();
        let log = self.open_log(&mut slot)?;
        if log.head != expected {
            return Ok(Outcome::Conflict);
        }
        disk::check_room_for(&self.folder.0, batch)?;
        let entry = Entry::prepare(&self.folder, expected, batch)?;
        if let Err(error) = self.publish(log, &entry) {
            tracing::error!(%error, "a commit failed part-way");
            *slot = None;
            return Ok(Outcome::Unknown);
        }
        if log.journal.bytes() > CHECKPOINT_BYTES
            && let Err(error) = self.checkpoint(log).and_then(|()| self.renew_if_due())
        {
            tracing::error!(%error, "a checkpoint failed; its commits stay in the journal");
            *slot = None;
        }
        Ok(Outcome::Committed)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.read_settled(|tree| tree.changes(after, limit))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        let _trimming = self.trimming.lock();
        while self.read(|tree| tree.trim_some(revision))? {}
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        self.folder.keyring().read()
    }

    fn reclaim(&self) -> Result<()> {
        let _renewing = self.renewing.lock();
        let mut slot = self.log.lock();
        self.open_log(&mut slot)?;
        disk::check_room(&self.folder.0, self.read(|tree| Ok(tree.live_bytes()))? + CHECKPOINT_BYTES)?;
        let copy = self.read(|tree| renewal::Copy::begin(&self.folder, tree));
        let copy = MutexGuard::unlocked(&mut slot, || self.copy_most(copy?));
        let emptied = self.open_log(&mut slot).and_then(|log| {
            self.checkpoint(log)?;
            log.journal.shrink_to(0)
        });
        let swapped = self.swap_in(emptied.clone().and(copy));
        if emptied.is_err() || swapped.is_err() {
            *slot = None;
        }
        swapped?
    }

    fn stored_bytes(&self) -> Result<u64> {
        let Self { folder, .. } = self;
        let parts =
            [folder.anchor(), folder.journal(), folder.keyring().path(), folder.sled(), folder.large()];
        Ok(parts.iter().map(|part| disk::bytes_under(part)).sum())
    }

    fn info(&self) -> Info {
        Info::durable("sled", "0.34.7")
    }
}

impl Drop for SledBackend {
    /// Spares the next start a replay.
    fn drop(&mut self) {
        let Some(mut log) = self.log.get_mut().take() else { return };
        if let Err(error) = self.checkpoint(&mut log).and_then(|()| log.journal.shrink_to(0)) {
            tracing::warn!(%error, "the last checkpoint failed; its commits stay in the journal");
        }
    }
}
