//! Reads what is left of a damaged folder from its values and journal, without sled and without writing.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;
use std::path::Path;

use memoryd_store::{Bytes, Change, Error, Result, SalvageSource};

use super::anchor::Anchor;
use super::folder::Folder;
use super::held::Held;
use super::journal;
use super::tree::{self, CHANGE, RECORD, VALUES};
use super::values::{self, Edit, MARK, Place, Values};
use crate::disk::{self, IoResult};

/// Above any frame, since a larger value has a file of its own.
const FRAME_BYTES: usize = 256 << 10;
const READ_BYTES: u64 = 4 << 20;

struct Salvage {
    folder: Folder,
    values: Values,
    records: BTreeMap<Vec<u8>, Bytes>,
    /// The keys that the commit being read has had frames for.
    seen: HashSet<Vec<u8>>,
    revision: u64,
    /// The revisions of which no entry of the change log was found.
    gaps: Vec<Range<u64>>,
    /// Bytes in which no frame was found.
    skipped: u64,
}

impl Salvage {
    /// `end` is where its frame ends, if it is in the values file.
    fn take(&mut self, (key, held): Edit<'_>, end: Option<u64>) {
        if let Some(key) = key.strip_prefix(RECORD) {
            let placed = held.and_then(Held::inline).zip(end).map(|(value, end)| Place::of(value, end));
            match placed.map(|place| Held::Placed(place).encode()).or(held.map(Bytes::from)) {
                Some(held) => self.records.insert(key.to_vec(), held),
                None => self.records.remove(key),
            };
            self.seen.insert(key.to_vec());
        } else if let Some(Ok(revision)) = key.strip_prefix(CHANGE).map(TryInto::try_into) {
            let revision = u64::from_be_bytes(revision);
            // With nothing held, it ends a copy that has all the commits before.
            self.gaps.extend(held.map(|_| self.revision + 1..revision).filter(|gap| !gap.is_empty()));
            self.revision = self.revision.max(revision);
            let change = held.and_then(|held| self.values.load(&self.folder, held).ok());
            // What a commit wrote and damage took must not be stood in for by an older value.
            let written = change.and_then(|change| tree::decode::<Change>(&change).ok()).map(|it| it.keys);
            for lost in written.iter().flatten().filter(|key| !self.seen.contains(&key[..])) {
                self.records.remove(&lost[..]);
            }
            self.seen = HashSet::new();
        }
    }

    fn read_values(&mut self, file: &File, path: &Path) -> Result<()> {
        let (mut window, mut start, mut at, mut has_more) = (Vec::new(), 0, 0, true);
        while has_more || at < window.len() {
            if has_more && window.len() - at < FRAME_BYTES {
                window.drain(..at);
                (start, at) = (start + at as u64, 0);
                has_more = file.take(READ_BYTES).read_to_end(&mut window).at(path)? > 0;
            } else if let Some((edit, length)) = values::read_frame(&window[at..], start + at as u64) {
                at += length;
                self.take(edit, Some(start + at as u64));
            } else {
                let rest = &window[at + 1..];
                let length = 1 + memchr::memchr(MARK[0], rest).unwrap_or(rest.len());
                (at, self.skipped) = (at + length, self.skipped + length as u64);
            }
        }
        Ok(())
    }
}

impl SalvageSource for Salvage {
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
        let last = Anchor::read(&self.folder).map_or(0, |head| head.revision);
        let gaps = self.gaps.iter().map(|gap| gap.end.saturating_sub(gap.start));
        let missed = gaps.sum::<u64>() + last.saturating_sub(self.revision);
        let skipped = format!("{} bytes of the values file are unreadable", self.skipped);
        let lost =
            format!("{missed} commits are lost or damaged, so what they deleted or replaced may be back");
        [(self.skipped, skipped), (missed, lost)].into_iter().filter(|it| it.0 > 0).map(|it| it.1).collect()
    }
}

pub fn salvage(folder: &Path) -> Result<Box<dyn SalvageSource>> {
    let folder = Folder(folder.to_owned());
    // A swap that was cut off leaves only the new folder.
    let sled =
        Some(folder.sled()).filter(|sled| sled.exists()).unwrap_or(folder.sled().with_extension("new"));
    let path = sled.join(VALUES);
    let file = File::open(&path).at(&folder.sled().join(VALUES))?;
    let values = Values::over(file.try_clone().at(&path)?, path.clone())?;
    let journal = disk::read_if_there(&folder.journal())?.unwrap_or_default();
    let mut salvage = Salvage {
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
    // Those that go on from one another up to the end, and on from the values, also mend damage there.
    let chain = entries.chunk_by(|a, b| a.head == b.previous).next().unwrap_or_default();
    if chain.last().is_some_and(|last| last.head.revision >= salvage.revision) {
        salvage.gaps.iter_mut().for_each(|gap| gap.end = gap.end.min(chain[0].head.revision));
        for (key, held) in chain.iter().flat_map(tree::edits_of) {
            salvage.take((&key, held.map(|held| &held[..])), None);
        }
    }
    Ok(Box::new(salvage))
}
