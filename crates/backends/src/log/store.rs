//! An open log: commits, reads and checkpoints.

use std::sync::Arc;

use memoryd_store::{Batch, Bytes, Change, Error, Head, Outcome, Result, page, scan_end, scan_start};
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::appender::Appender;
use super::entry::{NewEntry, Value};
use super::folder::Folder;
use super::head_file::{self, HeadFile};
use super::index::Index;
use super::keys::{change_key, record_key, record_of};
use super::load::{Loaded, load, rebuild};
use super::position::{LogState, ValuePointer};
use super::segments::Segments;
use crate::disk;
use crate::encoding::{decode, encode};

/// The right to change the saved index, which checkpoints, compactions and rebuilds need.
pub type Maintenance<'a> = MutexGuard<'a, ()>;

pub struct Writer {
    pub appender: Appender,
    head_file: Option<HeadFile>,
    /// This is true after an error, while the disk may hold more than the index.
    is_in_doubt: bool,
}

/// Lock order: the fields' order.
pub struct Log {
    pub folder: Folder,
    pub maintenance: Mutex<()>,
    writer: Mutex<Writer>,
    /// A read holds this from finding a value until it has read it, so that its segment is not removed.
    pub removal: RwLock<()>,
    pub index: RwLock<Index>,
    pub segments: Arc<Segments>,
}

impl Log {
    /// Opens or creates the store, and removes what a crash left of unfinished work.
    pub fn open(folder: Folder) -> Result<Self> {
        let acknowledged = head_file::read(&folder.head_file())?.map(|(_, head)| head);
        disk::create_folder(&folder.log())?;
        disk::sync(&folder.path)?;
        disk::sync(&folder.path.join(".."))?;
        let segments = Arc::new(Segments::list(folder.log())?);
        let Loaded { index, missing_trailer } = load(&folder, &segments, acknowledged)?;
        let LogState { head, keyring_checksum, first_segment, .. } = index.coverage.state;
        let end = index.coverage.end;
        folder.keyring().check(head, keyring_checksum)?;

        let mut appender = Appender::open(Arc::clone(&segments), end, !folder.allows_live_copies())?;
        appender.cut_off()?;
        missing_trailer.map_or(Ok(()), |trailer| appender.complete(&trailer))?;
        folder.keyring().recover(head)?;
        for unused in segments.numbers().into_iter().filter(|it| !(first_segment..=end.segment).contains(it))
        {
            segments.remove(unused)?;
        }
        let head_file = (!folder.allows_live_copies()).then(|| HeadFile::create(folder.head_file(), head));
        Ok(Self {
            maintenance: Mutex::default(),
            writer: Mutex::new(Writer { appender, head_file: head_file.transpose()?, is_in_doubt: false }),
            removal: RwLock::default(),
            index: RwLock::new(index),
            segments,
            folder,
        })
    }

    pub fn state(&self) -> LogState {
        self.index.read().coverage.state
    }

    // Reading

    /// Runs `read`, and runs it again on a new index if the saved one turns out to be damaged.
    fn read<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        let attempt = || {
            let _removal_guard = self.removal.read();
            read()
        };
        match attempt() {
            // Another thread may have rebuilt the index while this one waited for the lock.
            Err(Error::Corrupt(_)) => self.with_sound_index(&self.maintenance.lock(), attempt),
            outcome => outcome,
        }
    }

    /// Runs `work`. If that finds the saved index damaged, it builds a new index and runs `work` again.
    pub fn with_sound_index<T>(&self, _: &Maintenance<'_>, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::Corrupt(problem)) => {
                tracing::warn!(problem, "the index of keys is damaged, so it is built from the log");
                let _writer = self.writer()?;
                let LogState { head, trimmed, .. } = self.state();
                let mut fresh = rebuild(&self.folder, &self.segments, Some(head))?.index;
                fresh.trim(trimmed);
                let old = std::mem::replace(&mut *self.index.write(), fresh);
                drop(old);
            }
            outcome => return outcome,
        }
        work()
    }

    /// A damaged record is returned as empty, which no key opens.
    fn record(&self, pointer: ValuePointer) -> Result<Bytes> {
        Ok(self.segments.value(pointer)?.unwrap_or_default())
    }

    pub fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.read(|| {
            let index = self.index.read();
            let pointers = keys.iter().map(|key| index.get(&record_key(key))).collect::<Result<Vec<_>>>()?;
            drop(index);
            pointers.into_iter().map(|pointer| pointer.map(|it| self.record(it)).transpose()).collect()
        })
    }

    pub fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.read(|| {
            let start = record_key(&scan_start(prefix, after));
            let found = self.index.read().scan(start, &record_key(&scan_end(prefix)), limit)?;
            let records = found.iter().filter_map(|(key, pointer)| Some((record_of(key)?, *pointer)));
            page(records.map(|(key, pointer)| Ok((Bytes::from(key), self.record(pointer)?))), limit)
        })
    }

    /// A damaged entry of the change log counts as trimmed, so its readers start again from the records.
    pub fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.read(|| {
            let change = |previous: u64| {
                let pointer = self.index.read().get(&change_key(previous + 1))?;
                let bytes = pointer.map(|pointer| self.segments.value(pointer)).transpose()?.flatten();
                Ok(bytes.and_then(|bytes| decode(&bytes).ok()))
            };
            (after..self.state().head.revision).take(limit).map(change).collect()
        })
    }

    // Writing

    /// Locks the writer. After an error, it first undoes whatever was not acknowledged, because a failed sync
    /// leaves pages that only seem written.
    pub fn writer(&self) -> Result<MutexGuard<'_, Writer>> {
        let mut writer = self.writer.lock();
        if writer.is_in_doubt {
            writer.appender.cut_off()?;
            self.folder.keyring().finish_staged(self.state().head)?;
            writer.is_in_doubt = false;
        }
        Ok(writer)
    }

    /// Makes the entry durable, and then visible.
    pub fn append(&self, writer: &mut Writer, entry: NewEntry<'_>) -> Result<()> {
        let entry = writer.appender.append(entry).inspect_err(|_| writer.is_in_doubt = true)?;
        self.index.write().apply(entry);
        Ok(())
    }

    pub fn start_segment(&self) -> Result<u32> {
        let mut writer = self.writer()?;
        writer.appender.start_segment().inspect_err(|_| writer.is_in_doubt = true)?;
        Ok(writer.appender.end().segment)
    }

    pub fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        if self.index.read().is_full() {
            self.checkpoint(&self.maintenance.lock())?;
        }
        let mut writer = self.writer()?;
        let before = self.state();
        if before.head != expected {
            return Ok(Outcome::Conflict);
        }
        let head = expected.after(batch);
        let keyring_checksum =
            batch.keyring.as_ref().map(|it| crc32fast::hash(it)).or(before.keyring_checksum);
        let state =
            LogState { sequence: before.sequence + 1, is_commit: true, head, keyring_checksum, ..before };
        let change = encode(&batch.change(head.revision));
        let records = batch
            .records
            .iter()
            .map(|(key, value)| (record_key(key), value.as_ref().map(|it| Value::new(it))));
        let entry =
            NewEntry::new(state, records.chain([(change_key(head.revision), Some(Value::new(&change)))]))?;
        disk::check_free_space(&self.folder.path, entry.stored_bytes() as u64 + disk::reserve_for(batch))?;
        if let Some(keyring) = &batch.keyring {
            self.folder.keyring().stage(head, keyring).inspect_err(|_| writer.is_in_doubt = true)?;
        }
        let deleted_bytes = self.deleted_bytes(batch);
        let published = self.append(&mut writer, entry).and_then(|()| {
            writer.head_file.as_ref().map_or(Ok(()), |file| file.set(head))?;
            batch.keyring.as_ref().map_or(Ok(()), |_| self.folder.keyring().finish_staged(head))
        });
        if let Err(error) = published {
            tracing::error!(%error, "a commit failed part-way");
            writer.is_in_doubt = true;
            return Ok(Outcome::Unknown);
        }
        if deleted_bytes > 0 {
            self.index.write().deleted_bytes += deleted_bytes;
        }
        Ok(Outcome::Committed)
    }

    /// Deleting large values writes few bytes, so their size must also count towards the next checkpoint.
    fn deleted_bytes(&self, batch: &Batch) -> u64 {
        let deleted = batch.records.iter().filter(|(_, value)| value.is_none());
        let pointers = deleted.filter_map(|(key, _)| self.index.read().get(&record_key(key)).ok()?);
        pointers.map(|pointer| u64::from(pointer.length)).sum()
    }

    pub fn trim(&self, revision: u64) {
        let _writer = self.writer.lock();
        let revision = revision.min(self.state().head.revision);
        self.index.write().trim(revision);
    }

    // Checkpoints

    /// Saves the edits that are in RAM. Commits and reads continue meanwhile.
    pub fn checkpoint(&self, maintenance: &Maintenance<'_>) -> Result<()> {
        let wanted = self.index.read().coverage;
        self.with_sound_index(maintenance, || {
            // The first round may only finish a checkpoint that failed earlier.
            loop {
                let mut index = self.index.write();
                let saved = Arc::clone(&index.saved);
                let Some(frozen) = index.freeze() else { return Ok(()) };
                drop(index);
                saved.save(&frozen.edits, frozen.coverage)?;
                self.index.write().drop_frozen();
                if frozen.coverage.end >= wanted.end {
                    return Ok(());
                }
            }
        })
    }

    /// Leaves the store so that the next start has nothing to replay.
    pub fn close(&self) -> Result<()> {
        let mut writer = self.writer()?;
        writer.appender.cut_off()?;
        writer.head_file.as_ref().map_or(Ok(()), HeadFile::sync)?;
        drop(writer);
        self.checkpoint(&self.maintenance.lock())
    }
}
