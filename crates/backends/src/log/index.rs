//! The current index of the log: the edits since the last checkpoint, in RAM, over the saved index.
//!
//! A commit changes only the part in RAM, so it never waits for sled to write.

use std::sync::Arc;

use memoryd_store::Result;

use super::entry::Entry;
use super::key_index::{Edits, KeyIndex};
use super::keys::{Key, change_key, successor};
use super::position::{Coverage, ValuePointer};

/// A checkpoint is due after this many edited keys, or this many bytes written or deleted. That bounds the
/// replay after a crash.
const CHECKPOINT_KEYS: usize = 32_768;
const CHECKPOINT_BYTES: u64 = 8 << 20;
/// Commits wait for the checkpoint once this many keys are unsaved.
const MAX_UNSAVED_KEYS: usize = 8 * CHECKPOINT_KEYS;

/// The edits that a checkpoint is saving.
pub struct Frozen {
    pub edits: Edits,
    pub coverage: Coverage,
    written_bytes: u64,
}

pub struct Index {
    pub saved: Arc<dyn KeyIndex>,
    frozen: Option<Arc<Frozen>>,
    recent: Edits,
    /// The size of the entries in `recent`.
    written_bytes: u64,
    /// The size of the values that `recent` deletes.
    pub deleted_bytes: u64,
    pub coverage: Coverage,
}

impl Index {
    pub fn new(saved: Arc<dyn KeyIndex>) -> Self {
        let coverage = saved.summary().coverage;
        Self { saved, frozen: None, recent: Edits::new(), written_bytes: 0, deleted_bytes: 0, coverage }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<ValuePointer>> {
        match self.recent.get(key).or_else(|| self.frozen.as_ref()?.edits.get(key)) {
            Some(edit) => Ok(*edit),
            None => self.saved.get(key),
        }
    }

    /// Returns the key's edit, if there has been one since the last checkpoint began.
    pub fn recent_edit(&self, key: &[u8]) -> Option<Option<ValuePointer>> {
        self.recent.get(key).copied()
    }

    /// Returns the first `limit` keys from `start` up to, but not including, `end`.
    pub fn scan(&self, mut start: Key, end: &[u8], limit: usize) -> Result<Vec<(Key, ValuePointer)>> {
        let step = limit.clamp(16, 1024);
        let mut found = Vec::new();
        while found.len() < limit && *start < *end {
            let saved = self.saved.scan(&start, end, step)?;
            let mut merged: Edits = saved.into_iter().map(|(key, pointer)| (key, Some(pointer))).collect();
            for edits in self.frozen.iter().map(|frozen| &frozen.edits).chain([&self.recent]) {
                let within = edits.range(start.clone()..Key::from(end)).take(step);
                merged.extend(within.map(|(key, edit)| (key.clone(), *edit)));
            }
            // Each part gave its first `step` keys, so only the first `step` merged keys are complete.
            start = merged.keys().nth(step - 1).map_or_else(|| Key::from(end), |last| successor(last));
            found.extend(merged.into_iter().take(step).filter_map(|(key, edit)| Some((key, edit?))));
        }
        found.truncate(limit);
        Ok(found)
    }

    pub fn apply(&mut self, entry: Entry) {
        if self.coverage.state.sequence == 0 {
            self.coverage.start = entry.start;
            self.coverage.state.trimmed = entry.state.trimmed;
        }
        self.recent.extend(entry.edits);
        self.written_bytes += u64::from(entry.end.offset - entry.start.offset);
        self.trim(entry.state.trimmed);
        let trimmed = self.coverage.state.trimmed;
        self.coverage.state = entry.state;
        self.coverage.state.trimmed = trimmed;
        self.coverage.end = entry.end;
    }

    /// The next entry makes the trim durable.
    pub fn trim(&mut self, revision: u64) {
        let state = &mut self.coverage.state;
        self.recent.extend((state.trimmed..revision).map(|previous| (change_key(previous + 1), None)));
        state.trimmed = state.trimmed.max(revision);
    }

    pub fn is_checkpoint_due(&self) -> bool {
        self.frozen.is_some()
            || self.recent.len() >= CHECKPOINT_KEYS
            || self.written_bytes + self.deleted_bytes >= CHECKPOINT_BYTES
    }

    pub fn is_full(&self) -> bool {
        self.recent.len() >= MAX_UNSAVED_KEYS
    }

    /// Returns the most bytes of the log that can be live.
    pub fn live_bytes(&self) -> u64 {
        let frozen = self.frozen.as_ref().map_or(0, |frozen| frozen.written_bytes);
        self.saved.summary().live_bytes + frozen + self.written_bytes
    }

    /// Returns the edits to save, which are those of a failed checkpoint if there was one.
    pub fn freeze(&mut self) -> Option<Arc<Frozen>> {
        if self.frozen.is_none() && self.coverage != self.saved.summary().coverage {
            self.deleted_bytes = 0;
            self.frozen = Some(Arc::new(Frozen {
                edits: std::mem::take(&mut self.recent),
                coverage: self.coverage,
                written_bytes: std::mem::take(&mut self.written_bytes),
            }));
        }
        self.frozen.clone()
    }

    /// Call this once the frozen edits are saved.
    pub fn drop_frozen(&mut self) {
        self.frozen = None;
    }
}
