//! Reads what is left of a damaged store from its values file and journal. It does not open sled, and writes
//! nothing.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;
use std::path::Path;

use memoryd_store::{Bytes, Change, Error, Result, SalvageSource};

use super::folder::Folder;
use super::head_file::HeadFile;
use super::journal;
use super::pointer::ValuePointer;
use super::stored_value::StoredValue;
use super::tree::{self, CHANGE, RECORD, VALUES};
use super::values::{self, Edit, MAGIC, Values};
use crate::disk::{self, IoResult};

/// No frame is this long, because a large value has its own file.
const FRAME_BYTES: usize = 256 << 10;
const READ_BYTES: u64 = 4 << 20;

struct SledSalvage {
    folder: Folder,
    values: Values,
    records: BTreeMap<Vec<u8>, Bytes>,
    /// The keys that have had a frame in the commit that is being read.
    seen: HashSet<Vec<u8>>,
    revision: u64,
    /// The revisions whose entries of the change log were not found.
    gaps: Vec<Range<u64>>,
    /// The number of bytes in which no valid frame was found.
    skipped: u64,
}

impl SledSalvage {
    /// `end` is the offset at which the edit's frame ends, or `None` if the edit comes from the journal.
    fn apply(&mut self, (key, stored): Edit<'_>, end: Option<u64>) {
        if let Some(key) = key.strip_prefix(RECORD) {
            let pointer = stored
                .and_then(StoredValue::inline)
                .zip(end)
                .map(|(value, end)| ValuePointer::of(value, end));
            match pointer.map(|pointer| StoredValue::Pointer(pointer).encode()).or(stored.map(Bytes::from)) {
                Some(stored) => self.records.insert(key.to_vec(), stored),
                None => self.records.remove(key),
            };
            self.seen.insert(key.to_vec());
        } else if let Some(Ok(revision)) = key.strip_prefix(CHANGE).map(TryInto::try_into) {
            let revision = u64::from_be_bytes(revision);
            // An entry without a value marks the end of a compaction, which covers all earlier commits.
            self.gaps.extend(stored.map(|_| self.revision + 1..revision).filter(|gap| !gap.is_empty()));
            self.revision = self.revision.max(revision);
            let change = stored.and_then(|stored| self.values.load(&self.folder, stored).ok());
            // If damage destroyed a record that this commit wrote, an older value must not take its place.
            let written = change.and_then(|change| tree::decode::<Change>(&change).ok()).map(|it| it.keys);
            for lost in written.iter().flatten().filter(|key| !self.seen.contains(&key[..])) {
                self.records.remove(&lost[..]);
            }
            self.seen = HashSet::new();
        }
    }

    fn read_values(&mut self, file: &File, path: &Path) -> Result<()> {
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
                has_more = file.take(READ_BYTES).read_to_end(&mut window).at(path)? > 0;
            } else if let Some((edit, length)) = values::read_frame(&window[at..], start + at as u64) {
                at += length;
                self.apply(edit, Some(start + at as u64));
            } else {
                let rest = &window[at + 1..];
                let length = 1 + memchr::memchr(MAGIC[0], rest).unwrap_or(rest.len());
                at += length;
                self.skipped += length as u64;
            }
        }
        Ok(())
    }
}

impl SalvageSource for SledSalvage {
    fn keyring(&self) -> Result<Bytes> {
        let missing = || Error::Corrupt(format!("{} is missing", self.folder.keyring().path().display()));
        self.folder.keyring().read()?.ok_or_else(missing)
    }

    fn next_key(&self, prefix: &[u8], after: Option<&[u8]>) -> Option<Bytes> {
        let (key, _) =
            self.records.range::<[u8], _>((after.map_or(Included(prefix), Excluded), Unbounded)).next()?;
        key.starts_with(prefix).then(|| Bytes::from(key.clone()))
    }

    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.values.load(&self.folder, self.records.get(key)?).ok()
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn losses(&self) -> Vec<String> {
        let last = HeadFile::read(&self.folder).map_or(0, |head| head.revision);
        let gaps = self.gaps.iter().map(|gap| gap.end.saturating_sub(gap.start));
        let missed = gaps.sum::<u64>() + last.saturating_sub(self.revision);
        let mut losses = Vec::new();
        if self.skipped > 0 {
            losses.push(format!("{} bytes of the values file are unreadable", self.skipped));
        }
        if missed > 0 {
            losses.push(format!(
                "{missed} commits are lost or damaged, so memories that they deleted or replaced may be back"
            ));
        }
        losses
    }
}

/// Opens a damaged sled store for reading whatever is left of it.
pub fn salvage(folder: &Path) -> Result<Box<dyn SalvageSource>> {
    let folder = Folder(folder.to_owned());
    // An interrupted swap leaves only the new folder.
    let sled =
        Some(folder.sled()).filter(|sled| sled.exists()).unwrap_or(folder.sled().with_extension("new"));
    let path = sled.join(VALUES);
    let file = File::open(&path).at(&folder.sled().join(VALUES))?;
    let values = Values::from_file(file.try_clone().at(&path)?, path.clone())?;
    let journal = disk::read_if_exists(&folder.journal())?.unwrap_or_default();
    let mut salvage = SledSalvage {
        folder,
        values,
        records: BTreeMap::new(),
        seen: HashSet::new(),
        revision: 0,
        gaps: Vec::new(),
        skipped: 0,
    };
    salvage.read_values(&file, &path)?;

    let entries = journal::read_entries(&journal);
    // If the journal's consecutive entries reach at least as far as the values file, replaying them also
    // repairs damage in that file.
    let chain = entries.chunk_by(|a, b| a.head == b.previous).next().unwrap_or_default();
    if chain.last().is_some_and(|last| last.head.revision >= salvage.revision) {
        for gap in &mut salvage.gaps {
            gap.end = gap.end.min(chain[0].head.revision);
        }
        for (key, stored) in chain.iter().flat_map(tree::edits_of) {
            salvage.apply((&key, stored.map(|stored| &stored[..])), None);
        }
    }
    Ok(Box::new(salvage))
}
