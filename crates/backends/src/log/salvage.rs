//! Reads what is left of a damaged log. It does not use the index, and writes nothing.

use std::collections::BTreeMap;

use memoryd_store::{Bytes, Result, SalvageSource, scan_start};

use super::folder::Folder;
use super::head_file;
use super::keys::record_of;
use super::position::{LogState, Position, ValuePointer};
use super::replay::replay;
use super::segments::Segments;

struct LogSalvage {
    folder: Folder,
    segments: Segments,
    records: BTreeMap<Vec<u8>, ValuePointer>,
    revision: u64,
    lost_commits: u64,
    /// Whether the log's beginning, or records that a compaction had moved, are lost.
    has_lost_records: bool,
}

pub fn salvage(folder: Folder) -> Result<Box<dyn SalvageSource>> {
    let acknowledged = head_file::read(&folder.head_file())?.map(|(_, head)| head);
    let segments = Segments::list(folder.log())?;
    let mut records = BTreeMap::new();
    let mut start = None;
    let mut last = LogState::default();
    let mut lost_commits = 0;
    let mut lost_entries = 0;
    replay(&segments, Position::default(), acknowledged, |entry| {
        if start.is_some() {
            let previous_revision = entry.state.head.revision.saturating_sub(entry.state.is_commit.into());
            lost_commits += previous_revision.saturating_sub(last.head.revision);
            lost_entries += entry.state.sequence.saturating_sub(last.sequence + 1);
        }
        start.get_or_insert(entry.start);
        last = entry.state;
        for (key, pointer) in entry.edits.iter().filter_map(|(key, pointer)| Some((record_of(key)?, pointer)))
        {
            match pointer {
                Some(pointer) => records.insert(key.to_vec(), *pointer),
                None => records.remove(key),
            };
        }
        Ok(())
    })?;
    let has_lost_records =
        lost_entries > lost_commits || start > Some(Position::start_of(last.first_segment));
    let revision = last.head.revision;
    lost_commits += acknowledged.map_or(0, |head| head.revision.saturating_sub(revision));
    Ok(Box::new(LogSalvage { folder, segments, records, revision, lost_commits, has_lost_records }))
}

impl SalvageSource for LogSalvage {
    fn keyring(&self) -> Result<Bytes> {
        self.folder.keyring().read_existing()
    }

    fn next_key(&self, prefix: &[u8], after: Option<&[u8]>) -> Option<Bytes> {
        let (key, _) = self.records.range(scan_start(prefix, after)..).next()?;
        key.starts_with(prefix).then(|| Bytes::from(key.clone()))
    }

    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.segments.value(*self.records.get(key)?).ok()?
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn lost_commits(&self) -> u64 {
        self.lost_commits
    }

    fn has_lost_records(&self) -> bool {
        self.has_lost_records
    }
}
