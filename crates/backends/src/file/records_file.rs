//! The `records` file, with an index in RAM of where each value and each commit is.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memoryd_store::{Bytes, Change, Error, Head, Result};

use super::entry::{COMMIT_MARK, FileEntry, ValuePointer, has_mark};
use crate::disk::{self, IoResult};

/// The bytes that a record takes in an entry's table, besides its key.
const RECORD_OVERHEAD: u64 = 16;

pub struct RecordsFile {
    pub file: File,
    pub path: PathBuf,
    /// The total length of the entries that have been applied.
    pub length: u64,
    pub head: Head,
    pub keyring_checksum: Option<u32>,
    pub records: BTreeMap<Bytes, ValuePointer>,
    /// The revision and offset of each commit that is not trimmed.
    pub log: VecDeque<(u64, u64)>,
    pub live_bytes: u64,
}

impl RecordsFile {
    /// Opens the file without reading it. [`Self::replay`] builds the index.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            file: disk::open_private(path)?,
            path: path.into(),
            length: 0,
            head: Head::default(),
            keyring_checksum: None,
            records: BTreeMap::new(),
            log: VecDeque::new(),
            live_bytes: 0,
        })
    }

    fn damaged(&self, offset: u64) -> Error {
        Error::Corrupt(format!("{} is unreadable at byte {offset}", self.path.display()))
    }

    /// Applies the entries from `length` on, and truncates a torn entry at the end.
    pub fn replay(&mut self) -> Result<()> {
        let path = &self.path.clone();
        let mut has_added_mark = false;
        let end = self.file.metadata().at(path)?.len();
        while let Some(entry) = FileEntry::read(&self.file, self.length, end).at(path)? {
            if !has_mark(&self.file, entry.mark_at(), entry.end().min(end)).at(path)? {
                let mut values = entry.records().flat_map(|(_, pointer)| pointer);
                if !values.all(|pointer| self.value(pointer).is_ok()) {
                    break;
                }
                self.file
                    .sync_data()
                    .and_then(|()| self.file.write_all_at(&COMMIT_MARK, entry.mark_at()))
                    .at(path)?;
                has_added_mark = true;
            }
            self.apply(&entry);
        }
        if has_mark(&self.file, self.length, end).at(path)? {
            return Err(self.damaged(self.length));
        }
        if has_added_mark || self.length < end {
            self.file.set_len(self.length).and_then(|()| self.file.sync_data()).at(path)?;
        }
        Ok(())
    }

    /// `entry` must be the one that starts at `length`.
    pub fn apply(&mut self, entry: &FileEntry) {
        for (key, pointer) in entry.records() {
            let size = |pointer: ValuePointer| u64::from(pointer.length) + key.len() as u64 + RECORD_OVERHEAD;
            let old = match pointer {
                Some(pointer) => self.records.insert(key.clone(), pointer),
                None => self.records.remove(key),
            };
            self.live_bytes = self.live_bytes + pointer.map_or(0, size) - old.map_or(0, size);
        }
        self.log.extend(entry.table.change.as_ref().map(|change| (change.head.revision, self.length)));
        self.head = entry.table.head;
        self.keyring_checksum = entry.table.keyring_checksum;
        self.length = entry.end();
    }

    pub fn value(&self, pointer: ValuePointer) -> Result<Bytes> {
        pointer.read(&self.file).at(&self.path)?.ok_or_else(|| self.damaged(pointer.offset))
    }

    pub fn entry(&self, offset: u64) -> Result<FileEntry> {
        let end = self.file.metadata().at(&self.path)?.len();
        FileEntry::read(&self.file, offset, end).at(&self.path)?.ok_or_else(|| self.damaged(offset))
    }

    /// Returns the commits after a revision, except those that are trimmed.
    pub fn changes(&self, after: u64) -> impl Iterator<Item = Result<Change>> {
        let later = self.log.range(self.log.partition_point(|(revision, _)| *revision <= after)..);
        later.map(|&(_, offset)| self.entry(offset)?.table.change.ok_or_else(|| self.damaged(offset)))
    }

    pub fn trim(&mut self, revision: u64) {
        self.log.drain(..self.log.partition_point(|(logged, _)| *logged <= revision));
    }
}
