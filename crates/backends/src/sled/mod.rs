//! The default backend: sled, behind a journal.
//!
//! sled's flush does not empty the device's cache, and sled opens damaged files without an error. A commit is
//! therefore made durable in memoryd's own journal, and the head file records the last commit outside sled.
//! `docs/storage.md` describes the format, and why a commit survives a crash.

mod compaction;
mod folder;
mod head_file;
mod journal;
mod pointer;
mod salvage;
mod stored_value;
mod tree;
mod values;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memoryd_store::{Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result};
use parking_lot::{Mutex, MutexGuard, RwLock};

use self::compaction::Compaction;
use self::folder::Folder;
use self::head_file::HeadFile;
use self::journal::{CHECKPOINT_BYTES, Journal, JournalEntry};
pub use self::salvage::salvage;
use self::tree::Tree;
use crate::disk::{self, MIN_FREE_BYTES};

pub fn stored_keyring(folder: &Path) -> Result<Option<Bytes>> {
    let folder = Folder(folder.to_owned());
    let head = HeadFile::read(&folder)?;
    let keyring = folder.keyring().read()?;
    if keyring.is_none() && head != Head::default() {
        return Err(Error::Corrupt(format!("{} is missing", folder.keyring().path().display())));
    }
    Ok(keyring)
}

pub struct SledBackend {
    folder: Folder,
    /// A compaction holds this lock.
    compaction_lock: Mutex<()>,
    /// Lock order: this comes before `tree`. It is `None` after an I/O error, until the next commit recovers.
    writer: Mutex<Option<WriteState>>,
    /// A trim removes large files, so this lock keeps it from running during the last step of a compaction.
    trim_lock: Mutex<()>,
    /// A commit holds the write lock while it is applied to sled, so that a scan sees all of it or none.
    apply_lock: RwLock<()>,
    /// The records of the commit that is being applied, which let reads by key continue meanwhile. Lock
    /// order: this comes before `tree`.
    applying: RwLock<HashMap<Bytes, Option<Bytes>>>,
    /// This is `None` while sled cannot be opened.
    tree: RwLock<Option<Tree>>,
}

struct WriteState {
    journal: Journal,
    head_file: HeadFile,
    head: Head,
}

impl SledBackend {
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        let backend = Self {
            folder: Folder(folder.into()),
            compaction_lock: Mutex::default(),
            writer: Mutex::default(),
            trim_lock: Mutex::default(),
            apply_lock: RwLock::default(),
            applying: RwLock::default(),
            tree: RwLock::default(),
        };
        *backend.writer.lock() = Some(backend.recover()?);
        Ok(backend)
    }

    /// Replays the journal into sled, and checks against the head file that no commit is missing.
    fn recover(&self) -> Result<WriteState> {
        let recorded = HeadFile::read(&self.folder)?;
        let head_file = HeadFile::open(&self.folder)?;
        let (journal, entries) = Journal::open(&self.folder)?;

        let mut slot = self.tree.write();
        if slot.is_some() {
            // sled could not be reopened on a disk that is still broken or full, and reads need it open.
            disk::check_free_space(&self.folder.0, MIN_FREE_BYTES).and_then(|()| head_file.sync())?;
        }
        // After a write error, sled keeps failing until it is reopened.
        slot.take_if(|tree| tree.sync().is_err());
        let tree = match &mut *slot {
            Some(tree) => tree,
            none => {
                compaction::recover(&self.folder)?;
                none.insert(Tree::open(&self.folder, self.folder.sled())?)
            }
        };
        let mut head = tree.head();
        for entry in &entries {
            if entry.previous == head {
                // A later entry may refer to a file that this one frees, so only `remove_orphans` removes
                // files here.
                tree.apply(entry)??;
                head = entry.head;
            }
        }
        if head.revision < recorded.revision || (head.revision == recorded.revision && head != recorded) {
            return Err(Error::Corrupt(format!(
                "{} had reached commit {}, but its files hold only the commits up to {}; restore the folder from a copy",
                self.folder.0.display(),
                recorded.revision,
                head.revision,
            )));
        }
        self.folder.keyring().finish_staged(head)?;
        tree.remove_orphans()?;
        drop(slot);

        let mut writer = WriteState { journal, head_file, head };
        self.checkpoint(&mut writer)?;
        Ok(writer)
    }

    fn read<T>(&self, read: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        read(self.tree.read().as_ref().ok_or_else(closed)?)
    }

    fn read_between_commits<T>(&self, read: impl FnOnce(&Tree) -> Result<T>) -> Result<T> {
        let _apply_guard = self.apply_lock.read();
        self.read(read)
    }

    fn checkpoint(&self, writer: &mut WriteState) -> Result<()> {
        self.read(Tree::sync)?;
        writer.head_file.set(writer.head)?;
        writer.head_file.sync()?;
        writer.journal.restart()
    }

    /// Does the part of a compaction that can run at the same time as commits.
    fn copy_concurrently(&self, mut copy: Compaction) -> Result<Compaction> {
        while self.read(|tree| copy.step(tree))? {}
        self.read(|tree| copy.catch_up(tree)).map(|()| copy)
    }

    /// Finishes a compaction. After the outer error the store needs recovery; after the inner error it is
    /// unchanged.
    ///
    /// Call this only just after a checkpoint. Writes wait throughout, and reads wait only for the swap.
    fn swap_in(&self, copy: Result<Compaction>) -> Result<Result<()>> {
        let _trim_guard = self.trim_lock.lock();
        if let Err(error) = copy.and_then(|copy| self.read(|tree| copy.catch_up(tree))) {
            if let Some(tree) = &*self.tree.read() {
                tree.track_changes(false);
            }
            // If no tree is open, the new folder may be the only complete one, so it is left for the
            // recovery.
            return self.read(|_| compaction::abandon(&self.folder)).map(|()| Err(error));
        }
        let mut slot = self.tree.write();
        *slot = None;
        compaction::swap(&self.folder)?;
        *slot = Some(Tree::open(&self.folder, self.folder.sled())?);
        Ok(Ok(()))
    }

    /// Call this only just after a checkpoint. Writes wait, so that they cannot make garbage faster than the
    /// compaction removes it.
    fn compact_if_due(&self) -> Result<()> {
        let Some(_compaction_guard) = self.compaction_lock.try_lock() else { return Ok(()) };
        if self.read(|tree| Ok(compaction::is_due(tree)))? {
            let copy = self.read(|tree| Compaction::begin(&self.folder, tree));
            if let Err(error) = self.swap_in(copy.and_then(|copy| self.copy_concurrently(copy)))? {
                tracing::warn!(%error, "sled could not be compacted, so its files keep their unused space for now");
            }
        }
        Ok(())
    }

    /// Returns the write state. After an I/O error, it recovers the store first.
    fn recovered_writer<'a>(&self, slot: &'a mut Option<WriteState>) -> Result<&'a mut WriteState> {
        match slot {
            Some(writer) => Ok(writer),
            none => Ok(none.insert(self.recover()?)),
        }
    }

    /// Makes the commit durable and visible. If a crash comes after the append, [`Self::recover`] finishes
    /// the commit.
    fn publish(&self, writer: &mut WriteState, entry: &JournalEntry) -> Result<()> {
        writer.journal.append(entry)?;
        writer.head_file.set(entry.head)?;
        let records = entry.records.iter().cloned().collect();
        let apply_guard = self.apply_lock.write();
        *self.applying.write() = records;
        // If only a part of the batch is applied, the tree is closed so that nobody reads that part.
        let applied =
            self.read(|tree| tree.apply(entry)).and_then(|it| it.inspect_err(|_| *self.tree.write() = None));
        let records = std::mem::take(&mut *self.applying.write());
        drop(apply_guard);
        drop(records);
        tree::remove_files(&applied?);
        writer.head = entry.head;
        if entry.has_keyring {
            self.folder.keyring().finish_staged(entry.head)?;
        }
        Ok(())
    }
}

fn closed() -> Error {
    Error::Unavailable("the store is closed after a disk error; the next write tries to open it again".into())
}

impl Backend for SledBackend {
    fn head(&self) -> Result<Head> {
        self.read_between_commits(|tree| Ok(tree.head()))
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let applying = self.applying.read();
        let get = |tree: &Tree, key: &Bytes| match applying.get(key) {
            Some(stored) => stored.as_ref().map(|stored| tree.load(stored)).transpose(),
            None => tree.get(key),
        };
        self.read(|tree| keys.iter().map(|key| get(tree, key)).collect())
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.read_between_commits(|tree| tree.scan(prefix, after, limit))
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let mut slot = self.writer.lock();
        let writer = self.recovered_writer(&mut slot)?;
        if writer.head != expected {
            return Ok(Outcome::Conflict);
        }
        disk::check_free_space_for(&self.folder.0, batch)?;
        let entry = JournalEntry::prepare(&self.folder, expected, batch)?;
        if let Err(error) = self.publish(writer, &entry) {
            tracing::error!(%error, "a commit failed part-way");
            *slot = None;
            return Ok(Outcome::Unknown);
        }
        if writer.journal.bytes() > CHECKPOINT_BYTES
            && let Err(error) = self.checkpoint(writer).and_then(|()| self.compact_if_due())
        {
            tracing::error!(%error, "a checkpoint failed; its commits stay in the journal");
            *slot = None;
        }
        Ok(Outcome::Committed)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.read_between_commits(|tree| tree.changes(after, limit))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        let _trim_guard = self.trim_lock.lock();
        while self.read(|tree| tree.trim_some(revision))? {}
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        self.folder.keyring().read()
    }

    fn reclaim(&self) -> Result<()> {
        let _compaction_guard = self.compaction_lock.lock();
        let mut slot = self.writer.lock();
        self.recovered_writer(&mut slot)?;
        disk::check_free_space(&self.folder.0, self.read(|tree| Ok(tree.live_bytes()))? + CHECKPOINT_BYTES)?;
        let copy = self.read(|tree| Compaction::begin(&self.folder, tree));
        let copy = MutexGuard::unlocked(&mut slot, || self.copy_concurrently(copy?));
        let truncated = self.recovered_writer(&mut slot).and_then(|writer| {
            self.checkpoint(writer)?;
            writer.journal.shrink_to(0)
        });
        let swapped = self.swap_in(truncated.clone().and(copy));
        if truncated.is_err() || swapped.is_err() {
            *slot = None;
        }
        swapped?
    }

    fn stored_bytes(&self) -> Result<u64> {
        let folder = &self.folder;
        let parts =
            [folder.head_file(), folder.journal(), folder.keyring().path(), folder.sled(), folder.large()];
        Ok(parts.iter().map(|part| disk::bytes_under(part)).sum())
    }

    fn info(&self) -> Info {
        Info::durable("sled", "0.34.7")
    }
}

impl Drop for SledBackend {
    /// Makes a checkpoint, so that the next start has nothing to replay.
    fn drop(&mut self) {
        let Some(mut writer) = self.writer.get_mut().take() else { return };
        if let Err(error) = self.checkpoint(&mut writer).and_then(|()| writer.journal.shrink_to(0)) {
            tracing::warn!(%error, "the last checkpoint failed; its commits stay in the journal");
        }
    }
}
