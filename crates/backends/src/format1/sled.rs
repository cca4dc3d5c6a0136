//! Reads a `sled` store of format 1 from its values file and its journal. It does not need sled's own files.
//!
//! ```text
//! frame of `sled/values`   magic (2) | CRC-32 XOR offset (4) | key's length (2) | value's length (4) | key | value
//! entry of `journal`       format (1) | length (8) | CRC-32 (4) | MessagePack
//! ```
//!
//! A commit is its records' frames, followed by the frame of its entry in the change log. After a crash, the
//! commits of the journal were appended again.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memoryd_store::{Bytes, Change, Head, Result};

use super::store::{Location, OldStore};
use crate::disk::{self, IoResult};
use crate::log::head_file;

const MAGIC: [u8; 2] = [0xc1, b'v'];
const FRAME_HEADER_BYTES: usize = 12;
/// No frame is this long, because a large value has its own file.
const FRAME_BYTES: usize = 256 << 10;
const READ_BYTES: u64 = 4 << 20;

/// The previous head, the head, the records, the entry of the change log, and whether the keyring changed.
type JournalEntry = (Head, Head, Vec<(Bytes, Option<Bytes>)>, Bytes, bool);

/// An interrupted compaction leaves only the new folder.
pub fn values_path(folder: &Path) -> PathBuf {
    let sled = folder.join("sled");
    if sled.exists() { sled } else { sled.with_extension("new") }.join("values")
}

struct Reader {
    store: OldStore,
    /// The keys that have had a frame in the commit that is being read.
    seen: HashSet<Vec<u8>>,
    /// The revisions whose entries of the change log were not found.
    gaps: Vec<Range<u64>>,
    has_skipped_bytes: bool,
}

pub fn read(folder: &Path) -> Result<OldStore> {
    let store = OldStore::open(folder.to_owned(), values_path(folder))?;
    let mut reader = Reader { store, seen: HashSet::new(), gaps: Vec::new(), has_skipped_bytes: false };
    reader.read_values()?;
    reader.replay_journal(&disk::read_if_exists(&folder.join("journal"))?.unwrap_or_default())?;

    let Reader { mut store, gaps, .. } = reader;
    let revision = store.head.revision;
    let acknowledged = head_file::read(&folder.join("head"))?.map(|(_, head)| head).unwrap_or_default();
    if let Some(head) = store.changes.get(&revision).map(|change| change.head) {
        store.head = head;
    } else if acknowledged.revision == revision {
        store.head = acknowledged;
    }
    let missing = gaps.iter().map(|gap| gap.end.saturating_sub(gap.start));
    store.lost_commits = missing.sum::<u64>() + acknowledged.revision.saturating_sub(revision);
    Ok(store)
}

impl Reader {
    /// `end` is the offset at which the value ends, or `None` if it comes from the journal.
    fn locate(&self, stored: &[u8], end: Option<u64>) -> Location {
        match (stored, end) {
            ([0, value @ ..], Some(end)) => Location::Main {
                offset: end - value.len() as u64,
                length: value.len() as u32,
                checksum: crc32fast::hash(value),
            },
            ([0, value @ ..], None) => Location::Loaded(Bytes::from(value)),
            ([1, name @ ..], _) => {
                Location::OwnFile(self.store.folder.join("large").join(&*String::from_utf8_lossy(name)))
            }
            _ => Location::Lost,
        }
    }

    fn change(&self, location: &Location) -> Result<Option<Change>> {
        Ok(self.store.value(location)?.and_then(|bytes| rmp_serde::from_slice(&bytes).ok()))
    }

    fn add_record(&mut self, key: &[u8], location: Option<Location>) {
        self.store.set(key, location);
        self.seen.insert(key.to_vec());
    }

    fn end_commit(&mut self, revision: u64, change: &Location) -> Result<()> {
        // A commit that is read again begins a replay, which also covers the gaps after it.
        for gap in &mut self.gaps {
            gap.end = gap.end.min(revision);
        }
        self.gaps.extend(Some(self.store.head.revision + 1..revision).filter(|gap| !gap.is_empty()));
        self.store.head.revision = revision;
        let seen = std::mem::take(&mut self.seen);
        if let Some(change) = self.change(change)? {
            // If damage destroyed a record that this commit wrote, an older value must not take its place.
            for lost in change.keys.iter().filter(|key| !seen.contains(&key[..])) {
                self.store.set(lost, Some(Location::Lost));
            }
            self.store.add_change(change);
        }
        Ok(())
    }

    fn add_frame(&mut self, key: &[u8], location: Option<Location>) -> Result<()> {
        match (key, location) {
            ([b'r', key @ ..], location) => self.add_record(key, location),
            ([b'c', revision @ ..], location) => {
                let revision = u64::from_be_bytes(revision.try_into().unwrap_or_default());
                match location {
                    Some(change) => self.end_commit(revision, &change)?,
                    // This ends a compaction's copy, which covers all earlier commits and was synced whole.
                    None => {
                        self.store.head.revision = revision;
                        self.store.has_lost_records |= self.has_skipped_bytes;
                        self.seen = HashSet::new();
                    }
                }
            }
            // A compaction copied the entries of the change log without their keys.
            (_, Some(change)) => {
                if let Some(change) = self.change(&change)? {
                    self.store.add_change(change);
                }
            }
            (_, None) => {}
        }
        Ok(())
    }

    fn read_values(&mut self) -> Result<()> {
        let file = self.store.main_file.try_clone().at(&self.store.main_path)?;
        let mut window = Vec::new();
        // `start` is the window's offset in the file, and `at` is the position within the window.
        let mut start = 0;
        let mut at = 0;
        let mut has_more = true;
        while has_more || at < window.len() {
            if has_more && window.len() - at < FRAME_BYTES {
                window.drain(..at);
                start += at as u64;
                at = 0;
                has_more = (&file).take(READ_BYTES).read_to_end(&mut window).at(&self.store.main_path)? > 0;
            } else if let Some((key, stored)) = read_frame(&window[at..], start + at as u64) {
                at += FRAME_HEADER_BYTES + key.len() + stored.len();
                let location = (!stored.is_empty()).then(|| self.locate(stored, Some(start + at as u64)));
                self.add_frame(key, location)?;
            } else {
                let rest = &window[at + 1..];
                at += 1 + memchr::memchr(MAGIC[0], rest).unwrap_or(rest.len());
                self.has_skipped_bytes = true;
            }
        }
        Ok(())
    }

    /// The journal may hold only commits from before the last checkpoint, and then it is ignored.
    fn replay_journal(&mut self, mut journal: &[u8]) -> Result<()> {
        let entries: Vec<_> = std::iter::from_fn(|| read_journal_entry(&mut journal)).collect();
        let chain =
            entries.chunk_by(|(_, head, ..), (previous, ..)| head == previous).next().unwrap_or_default();
        if chain.last().is_some_and(|(_, head, ..)| head.revision >= self.store.head.revision) {
            for (_, head, records, change, _) in chain {
                for (key, stored) in records {
                    self.add_record(key, stored.as_ref().map(|stored| self.locate(stored, None)));
                }
                self.end_commit(head.revision, &self.locate(change, None))?;
            }
        }
        Ok(())
    }
}

/// Returns the key and the stored value of the frame that `bytes` starts with. An empty value deletes.
fn read_frame(bytes: &[u8], offset: u64) -> Option<(&[u8], &[u8])> {
    let (checksum, checked) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
    let (&[k0, k1, stored_length @ ..], rest) = checked.split_first_chunk::<6>()?;
    let (key, rest) = rest.split_at_checked(u16::from_be_bytes([k0, k1]).into())?;
    let stored = rest.get(..u32::from_be_bytes(stored_length) as usize)?;
    let actual = crc32fast::hash(&checked[..6 + key.len() + stored.len()]) ^ offset as u32;
    (actual.to_be_bytes() == *checksum).then_some((key, stored))
}

/// Takes one whole entry off the front of `rest`.
fn read_journal_entry(rest: &mut &[u8]) -> Option<JournalEntry> {
    let (length, checksum) = rest.split_off(..13)?.strip_prefix(&[1])?.split_first_chunk()?;
    let body = rest.split_off(..u64::from_be_bytes(*length).try_into().ok()?)?;
    (crc32fast::hash(body).to_be_bytes() == checksum).then(|| rmp_serde::from_slice(body).ok())?
}
