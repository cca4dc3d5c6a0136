//! A store of format 1, as a list of where its values are.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use memoryd_store::{Bytes, Change, Head, Result, SalvageSource, scan_start};

use crate::disk::{self, IoResult};
use crate::keyring_file::KeyringFile;

pub enum Location {
    /// The value is in the store's main file.
    Main {
        offset: u64,
        length: u32,
        checksum: u32,
    },
    OwnFile(PathBuf),
    /// The value was found in the journal.
    Loaded(Bytes),
    Lost,
}

pub struct OldStore {
    pub folder: PathBuf,
    pub main_path: PathBuf,
    pub main_file: File,
    pub head: Head,
    pub records: BTreeMap<Vec<u8>, Location>,
    /// The latest entries of the change log, by revision.
    pub changes: BTreeMap<u64, Change>,
    pub lost_commits: u64,
    pub has_lost_records: bool,
}

/// The most keys in the entries of the change log that are kept. Format 1 trimmed the rest.
const CHANGE_KEYS: usize = 100_000;

impl OldStore {
    pub fn open(folder: PathBuf, main_path: PathBuf) -> Result<Self> {
        Ok(Self {
            folder,
            main_file: File::open(&main_path).at(&main_path)?,
            main_path,
            head: Head::default(),
            records: BTreeMap::new(),
            changes: BTreeMap::new(),
            lost_commits: 0,
            has_lost_records: false,
        })
    }

    /// Returns `None` if the value is damaged.
    pub fn value(&self, location: &Location) -> Result<Option<Bytes>> {
        Ok(match location {
            &Location::Main { offset, length, checksum } => {
                let mut value = vec![0; length as usize];
                self.main_file.read_exact_at(&mut value, offset).at(&self.main_path)?;
                (crc32fast::hash(&value) == checksum).then(|| value.into())
            }
            Location::OwnFile(path) => disk::read_if_exists(path)?.map(Bytes::from),
            Location::Loaded(value) => Some(value.clone()),
            Location::Lost => None,
        })
    }

    pub fn set(&mut self, key: &[u8], location: Option<Location>) {
        match location {
            Some(location) => self.records.insert(key.to_vec(), location),
            None => self.records.remove(key),
        };
    }

    /// Returns about how many bytes the records need in a log.
    pub fn live_bytes(&self) -> u64 {
        let size = |location: &Location| match location {
            Location::Main { length, .. } => u64::from(*length),
            Location::OwnFile(path) => disk::bytes_under(path),
            Location::Loaded(value) => value.len() as u64,
            Location::Lost => 0,
        };
        self.records.iter().map(|(key, location)| size(location) + 2 * (key.len() as u64 + 12)).sum()
    }

    /// Keeps the consecutive entries of the change log that end at the head. Returns the revision before them.
    pub fn trim_changes(&mut self) -> u64 {
        let mut trimmed = self.head.revision;
        let mut keys = 0;
        while let Some(change) = self.changes.get(&trimmed).filter(|_| keys < CHANGE_KEYS && trimmed > 0) {
            keys += change.keys.len();
            trimmed -= 1;
        }
        self.changes.retain(|revision, _| (trimmed + 1..=self.head.revision).contains(revision));
        trimmed
    }

    /// Adds an entry of the change log. Each has at least one key, so older ones can be dropped at once.
    pub fn add_change(&mut self, change: Change) {
        self.changes.insert(change.head.revision, change);
        if self.changes.len() > CHANGE_KEYS {
            self.changes.pop_first();
        }
    }
}

impl SalvageSource for OldStore {
    fn keyring(&self) -> Result<Bytes> {
        KeyringFile(&self.folder).read_existing()
    }

    fn next_key(&self, prefix: &[u8], after: Option<&[u8]>) -> Option<Bytes> {
        let (key, _) = self.records.range(scan_start(prefix, after)..).next()?;
        key.starts_with(prefix).then(|| Bytes::from(key.clone()))
    }

    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.value(self.records.get(key)?).ok()?
    }

    fn revision(&self) -> u64 {
        self.head.revision
    }

    fn lost_commits(&self) -> u64 {
        self.lost_commits
    }

    fn has_lost_records(&self) -> bool {
        self.has_lost_records
    }
}
