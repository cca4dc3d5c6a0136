//! What the records' file holds, and where.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memoryd_store::{Bytes, Change, Error, Head, Result};

use super::entry::{Entry, MARK, Spot, has_mark};
use crate::disk::{self, IoResult};

/// What an entry's table takes for a record, besides its key.
const RECORD_OVERHEAD: u64 = 16;

pub struct Contents {
    pub file: File,
    pub path: PathBuf,
    /// Of the entries that have been applied.
    pub length: u64,
    pub head: Head,
    pub keyring_checksum: Option<u32>,
    pub records: BTreeMap<Bytes, Spot>,
    /// The revision and offset of each commit that is not trimmed.
    pub log: VecDeque<(u64, u64)>,
    pub live_bytes: u64,
}

impl Contents {
    /// With nothing applied yet.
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

    /// Applies the file's further entries, and cuts off one that is torn.
    pub fn read_on(&mut self) -> Result<()> {
        let (path, mut is_mended) = (&self.path.clone(), false);
        let end = self.file.metadata().at(path)?.len();
        while let Some(entry) = Entry::read(&self.file, self.length, end).at(path)? {
            if !has_mark(&self.file, entry.mark_at(), entry.end().min(end)).at(path)? {
                let mut values = entry.records().flat_map(|(_, spot)| spot);
                if !values.all(|spot| self.value(spot).is_ok()) {
                    break;
                }
                self.file
                    .sync_data()
                    .and_then(|()| self.file.write_all_at(&MARK, entry.mark_at()))
                    .at(path)?;
                is_mended = true;
            }
            self.apply(&entry);
        }
        if has_mark(&self.file, self.length, end).at(path)? {
            return Err(self.damaged(self.length));
        }
        if is_mended || self.length < end {
            self.file.set_len(self.length).and_then(|()| self.file.sync_data()).at(path)?;
        }
        Ok(())
    }

    /// `entry` is the one that starts at `length`.
    pub fn apply(&mut self, entry: &Entry) {
        for (key, spot) in entry.records() {
            let size = |spot: Spot| u64::from(spot.length) + key.len() as u64 + RECORD_OVERHEAD;
            let old = match spot {
                Some(spot) => self.records.insert(key.clone(), spot),
                None => self.records.remove(key),
            };
            self.live_bytes = self.live_bytes + spot.map_or(0, size) - old.map_or(0, size);
        }
        self.log.extend(entry.table.change.as_ref().map(|change| (change.head.revision, self.length)));
        (self.head, self.keyring_checksum, self.length) =
            (entry.table.head, entry.table.keyring_checksum, entry.end());
    }

    pub fn value(&self, spot: Spot) -> Result<Bytes> {
        spot.read(&self.file).at(&self.path)?.ok_or_else(|| self.damaged(spot.offset))
    }

    pub fn entry(&self, offset: u64) -> Result<Entry> {
        let end = self.file.metadata().at(&self.path)?.len();
        Entry::read(&self.file, offset, end).at(&self.path)?.ok_or_else(|| self.damaged(offset))
    }

    /// The commits after a revision, as far as they are not trimmed.
    pub fn changes(&self, after: u64) -> impl Iterator<Item = Result<Change>> {
        let later = self.log.range(self.log.partition_point(|(revision, _)| *revision <= after)..);
        later.map(|&(_, offset)| self.entry(offset)?.table.change.ok_or_else(|| self.damaged(offset)))
    }

    pub fn trim(&mut self, revision: u64) {
        self.log.drain(..self.log.partition_point(|(logged, _)| *logged <= revision));
    }
}
