//! Frees the log's garbage, one segment at a time.
//!
//! The oldest segment always goes first. No older value can then remain anywhere, so its deletions need not be
//! kept.

use memoryd_store::Result;

use super::entry::{Entries, NewEntry, Value};
use super::keys::{END_OF_KEYS, Key, successor};
use super::position::{LogState, Position, ValuePointer};
use super::store::{Log, Maintenance};
use crate::disk;

/// With this factor, compaction copies at most one byte for each byte that is written.
const MAX_GROWTH: u64 = 2;
const SLACK_BYTES: u64 = 32 << 20;
/// Commits wait while this many bytes, or one larger value, are appended.
const STEP_BYTES: u64 = 1 << 20;
/// A compaction gives space back, so it may use all of the disk's reserve but this.
const MIN_FREE_BYTES: u64 = 1 << 20;

type Located = (Key, ValuePointer);

pub fn is_due(log: &Log) -> bool {
    let index = log.index.read();
    index.coverage.state.first_segment < index.coverage.end.segment
        && log.segments.total_bytes() > MAX_GROWTH * index.live_bytes() + SLACK_BYTES
}

/// Compacts every segment that exists now, and then the index.
pub fn compact_all(log: &Log) -> Result<()> {
    let last = log.start_segment()?;
    loop {
        // The lock is released between segments, so that checkpoints can keep up with commits.
        let maintenance = log.maintenance.lock();
        if log.state().first_segment >= last {
            log.checkpoint(&maintenance)?;
            return log.with_sound_index(&maintenance, || {
                let saved = log.index.read().saved.clone();
                saved.shrink()
            });
        }
        compact_oldest(log, &maintenance)?;
    }
}

/// Appends the live values of the oldest segment to the log, and removes the segment.
///
/// It must not be the segment that is being written.
pub fn compact_oldest(log: &Log, maintenance: &Maintenance<'_>) -> Result<()> {
    let segment = log.state().first_segment;
    if log.index.read().is_checkpoint_due() {
        // On a full disk the checkpoint may fail until this compaction has freed some space.
        log.checkpoint(maintenance).ok();
    }
    let bytes = log.segments.read_rest(Position::start_of(segment))?;
    let live = log.with_sound_index(maintenance, || live_values(log, segment, &bytes))?;
    let mut step = Vec::new();
    let mut step_bytes = 0;
    for (key, pointer) in live {
        step_bytes += pointer.stored_bytes(&key);
        step.push((key, pointer));
        if step_bytes >= STEP_BYTES {
            move_values(log, &bytes, std::mem::take(&mut step), segment)?;
            step_bytes = 0;
        }
    }
    move_values(log, &bytes, step, segment + 1)?;

    // A start replays the log from the checkpoint on, so that must not lie in a removed segment.
    if log.index.read().saved.summary().coverage.end.segment <= segment {
        log.checkpoint(maintenance)?;
    }
    // Reads that begin from now on find no value in the segment, so only earlier ones must end.
    drop(log.removal.write());
    log.segments
        .numbers()
        .into_iter()
        .take_while(|&old| old <= segment)
        .try_for_each(|old| log.segments.remove(old))
}

fn live_values(log: &Log, segment: u32, bytes: &[u8]) -> Result<Vec<Located>> {
    let mut live = Vec::new();
    let mut end = Position::start_of(segment);
    for entry in Entries::new(bytes, end) {
        if entry.start != end {
            break;
        }
        end = entry.end;
        for (key, pointer) in entry.edits.into_iter().filter_map(|(key, pointer)| Some((key, pointer?))) {
            if log.index.read().get(&key)? == Some(pointer) {
                live.push((key, pointer));
            }
        }
    }
    if bytes.is_empty() || end.offset as usize != bytes.len() {
        indexed_values(log, segment)
    } else {
        Ok(live)
    }
}

/// Searches the whole index. That is needed only if damage has destroyed some of the segment's tables.
fn indexed_values(log: &Log, segment: u32) -> Result<Vec<Located>> {
    let mut live = Vec::new();
    let mut start = Key::new();
    loop {
        let page = log.index.read().scan(start, END_OF_KEYS, 1024)?;
        let Some((last, _)) = page.last() else { return Ok(live) };
        start = successor(last);
        live.extend(page.into_iter().filter(|(_, pointer)| pointer.position.segment == segment));
    }
}

/// Appends those of `values` that no commit has replaced meanwhile. `bytes` is their segment.
fn move_values(log: &Log, bytes: &[u8], mut values: Vec<Located>, first_segment: u32) -> Result<()> {
    let mut writer = log.writer()?;
    // No checkpoint has run since the values were found, so any later edit of them is still in RAM.
    let index = log.index.read();
    values.retain(|(key, pointer)| index.recent_edit(key).is_none_or(|edit| edit == Some(*pointer)));
    let before = index.coverage.state;
    drop(index);
    let records = values.into_iter().map(|(key, ValuePointer { position, length, checksum })| {
        let stored = bytes.get(position.offset as usize..position.plus(length as usize).offset as usize);
        (key, Some(Value { bytes: stored.unwrap_or_default(), checksum }))
    });
    let state = LogState { sequence: before.sequence + 1, is_commit: false, first_segment, ..before };
    let entry = NewEntry::new(state, records)?;
    disk::check_free_space(&log.folder.path, entry.stored_bytes() as u64 + MIN_FREE_BYTES)?;
    log.append(&mut writer, entry)
}
