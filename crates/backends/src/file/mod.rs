//! A backend of two plain files: `keyring`, and `records`, which is append-only until a compaction replaces
//! it.
//!
//! Any prefix of `records` is an earlier state of the store, so the file can be copied while it is in use.

mod entry;
mod records_file;

use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memoryd_store::{
    Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result, consecutive_changes, page, scan_end,
    scan_start,
};
use parking_lot::{Mutex, RwLock};

use self::entry::{COMMIT_MARK, FileEntry};
use self::records_file::RecordsFile;
use crate::disk::{self, IoResult, KeyringFile};

/// The file is compacted once it is three times its necessary size, plus this many bytes.
const SLACK_BYTES: u64 = 32 << 20;
/// The number of records that a compaction reads in one step. Commits wait during each step.
const STEP_RECORDS: usize = 1024;
const STEP_BYTES: u64 = 1 << 20;

pub struct FileBackend {
    folder: PathBuf,
    /// A compaction holds this lock. The value is the size of the change log after the last compaction.
    compaction_lock: Mutex<u64>,
    /// Lock order: this comes before `records_file`. The value is true after an error, while the disk may
    /// differ from `records_file`.
    write_lock: Mutex<bool>,
    records_file: RwLock<RecordsFile>,
}

impl FileBackend {
    pub fn open(folder: PathBuf) -> Result<Self> {
        disk::create_folder(&folder)?;
        disk::sync(&folder.join(".."))?;
        let mut records_file = RecordsFile::open(&folder.join("records"))?;
        records_file.replay()?;
        KeyringFile(&folder).finish_staged(records_file.head)?;
        if KeyringFile(&folder).read()?.map(|keyring| crc32fast::hash(&keyring))
            != records_file.keyring_checksum
        {
            return Err(Error::Corrupt(format!(
                "the keyring and the records in {} are from different commits; if the folder is a copy, copy it again",
                folder.display()
            )));
        }
        fs::remove_file(folder.join("records.new")).ok();
        Ok(Self {
            folder,
            compaction_lock: Mutex::new(0),
            write_lock: Mutex::new(false),
            records_file: RwLock::new(records_file),
        })
    }

    /// Undoes a commit whose result is in doubt, because a failed sync leaves pages that only seem written.
    fn recover(&self, is_in_doubt: &mut bool) -> Result<()> {
        if *is_in_doubt {
            let records_file = self.records_file.read();
            records_file
                .file
                .set_len(records_file.length)
                .and_then(|()| records_file.file.sync_data())
                .at(&records_file.path)?;
            KeyringFile(&self.folder).finish_staged(records_file.head)?;
            *is_in_doubt = false;
        }
        Ok(())
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        let records_file = self.records_file.read();
        let RecordsFile { file, path, length, .. } = &*records_file;
        file.write_all_at(bytes, *length).and_then(|()| file.sync_data()).at(path)?;
        file.write_all_at(&COMMIT_MARK, length + bytes.len() as u64).at(path)?;
        let entry = records_file.entry(*length)?;
        drop(records_file);
        self.records_file.write().apply(&entry);
        Ok(())
    }

    /// Writes the live records and the change log to `copy`. Returns the length of the old file that the copy
    /// covers.
    ///
    /// A copied record may be newer than that length. Replaying the later entries makes the copy consistent.
    fn copy_live(&self, copy: &RecordsFile) -> Result<u64> {
        let records_file = self.records_file.read();
        let RecordsFile { head, keyring_checksum, length, .. } = *records_file;
        let logged: Vec<_> = records_file.log.iter().map(|(_, offset)| *offset).collect();
        drop(records_file);
        let mut output = BufWriter::new(&copy.file);
        let mut write = |records: Vec<_>, change| {
            let bytes = FileEntry::encode(head, keyring_checksum, &records, change);
            output.write_all(&bytes).and_then(|()| output.write_all(&COMMIT_MARK)).at(&copy.path)
        };
        let mut last = None::<Bytes>;
        loop {
            let records = self.scan(b"", last.as_ref().map(|key| &key[..]), STEP_RECORDS)?;
            last = records.last().map(|(key, _)| key.clone());
            write(records.into_iter().map(|(key, value)| (key, Some(value))).collect(), None)?;
            if last.is_none() {
                break;
            }
        }
        for offset in logged {
            let change = self.records_file.read().entry(offset)?.table.change;
            write(Vec::new(), change)?;
        }
        output.flush().and_then(|()| copy.file.sync_data()).at(&copy.path).map(|()| length)
    }

    /// The caller must hold `compaction_lock`. Returns the size of the new file without its records.
    fn compact(&self) -> Result<u64> {
        let path = self.folder.join("records.new");
        disk::check_free_space(&self.folder, self.records_file.read().live_bytes + disk::MIN_FREE_BYTES)?;
        disk::write_synced(&path, b"")?;
        let compact = || {
            let mut copy = RecordsFile::open(&path)?;
            let copied = self.copy_live(&copy)?;
            copy.replay()?;
            let mut is_in_doubt = self.write_lock.lock();
            self.recover(&mut is_in_doubt)?;
            let old = self.records_file.read();
            for offset in (copied..old.length).step_by(STEP_BYTES as usize) {
                let mut bytes = vec![0; STEP_BYTES.min(old.length - offset) as usize];
                old.file.read_exact_at(&mut bytes, offset).at(&old.path)?;
                copy.file.write_all_at(&bytes, copy.length + offset - copied).at(&path)?;
            }
            copy.replay()?;
            copy.trim(old.log.front().map_or(u64::MAX, |(first, _)| first - 1));
            copy.file.sync_data().and_then(|()| fs::rename(&path, &old.path)).at(&path)?;
            copy.path.clone_from(&old.path);
            let overhead = copy.length.saturating_sub(copy.live_bytes);
            drop(old);
            *self.records_file.write() = copy;
            disk::sync(&self.folder).inspect_err(|_| *is_in_doubt = true).map(|()| overhead)
        };
        compact().inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn compact_if_due(&self) {
        let Some(mut overhead) = self.compaction_lock.try_lock() else { return };
        let RecordsFile { length, live_bytes, .. } = *self.records_file.read();
        if length > 3 * (live_bytes + *overhead) + SLACK_BYTES {
            *overhead = self.compact().unwrap_or_else(|error| {
                tracing::warn!(%error, "the records file could not be compacted, so it keeps its unused space for now");
                *overhead + SLACK_BYTES
            });
        }
    }
}

impl Backend for FileBackend {
    fn head(&self) -> Result<Head> {
        Ok(self.records_file.read().head)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let records_file = self.records_file.read();
        keys.iter()
            .map(|key| records_file.records.get(key).map(|&pointer| records_file.value(pointer)).transpose())
            .collect()
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let records_file = self.records_file.read();
        let end = scan_end(prefix);
        let later = records_file.records.range(Bytes::from(scan_start(prefix, after))..);
        let within = later.take_while(|(key, _)| ***key < end);
        page(within.map(|(key, &pointer)| Ok((key.clone(), records_file.value(pointer)?))), limit)
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let mut is_in_doubt = self.write_lock.lock();
        let keyring = KeyringFile(&self.folder);
        self.recover(&mut is_in_doubt)?;
        let RecordsFile { head, keyring_checksum, .. } = *self.records_file.read();
        if head != expected {
            return Ok(Outcome::Conflict);
        }
        disk::check_free_space_for(&self.folder, batch)?;
        let head = head.after(batch);
        let new_keyring = batch.keyring.as_ref();
        let keyring_checksum = new_keyring.map(|new| crc32fast::hash(new)).or(keyring_checksum);
        let entry =
            FileEntry::encode(head, keyring_checksum, &batch.records, Some(batch.change(head.revision)));
        *is_in_doubt = true;
        if let Some(new) = new_keyring {
            keyring.stage(head, new)?;
        }
        if let Err(error) =
            self.append(&entry).and_then(|()| new_keyring.map_or(Ok(()), |_| keyring.finish_staged(head)))
        {
            tracing::error!(%error, "a commit failed part-way");
            return Ok(Outcome::Unknown);
        }
        *is_in_doubt = false;
        drop(is_in_doubt);
        self.compact_if_due();
        Ok(Outcome::Committed)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let records_file = self.records_file.read();
        let found = records_file.changes(after).take(limit).collect::<Result<_>>()?;
        Ok(consecutive_changes(after, limit, records_file.head.revision, found))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.records_file.write().trim(revision);
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        KeyringFile(&self.folder).read()
    }

    fn reclaim(&self) -> Result<()> {
        let mut overhead = self.compaction_lock.lock();
        self.compact().map(|new| *overhead = new)
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(disk::bytes_under(&self.folder))
    }

    fn info(&self) -> Info {
        Info::durable("file", env!("CARGO_PKG_VERSION"))
    }
}
