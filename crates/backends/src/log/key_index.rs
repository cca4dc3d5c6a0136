//! The index of the log's keys as of the last checkpoint, and its implementation in RAM.

use std::collections::BTreeMap;

use memoryd_store::Result;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::keys::Key;
use super::position::{Coverage, ValuePointer};

/// The latest edit of each key. `None` deletes.
pub type Edits = BTreeMap<Key, Option<ValuePointer>>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Summary {
    pub coverage: Coverage,
    /// The number of bytes of the log that the indexed values need.
    pub live_bytes: u64,
}

impl Summary {
    pub fn count_edit(&mut self, key: &[u8], old: Option<ValuePointer>, new: Option<ValuePointer>) {
        let size = |pointer: Option<ValuePointer>| pointer.map_or(0, |pointer| pointer.stored_bytes(key));
        self.live_bytes = (self.live_bytes + size(new)).saturating_sub(size(old));
    }
}

/// The error `Corrupt` from any method means that the index must be built again from the log.
///
/// `save` and `shrink` run one at a time, and reads continue during them.
pub trait KeyIndex: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<ValuePointer>>;

    /// Returns the first `limit` keys from `start` up to, but not including, `end`.
    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<(Key, ValuePointer)>>;

    /// Applies the edits that bring the index to `coverage`. After an error, it is called again with the same.
    fn save(&self, edits: &Edits, coverage: Coverage) -> Result<()>;

    fn summary(&self) -> Summary;

    /// Frees the space that removed keys still take.
    fn shrink(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct MemoryIndex {
    keys: RwLock<BTreeMap<Key, ValuePointer>>,
    summary: Mutex<Summary>,
}

impl KeyIndex for MemoryIndex {
    fn get(&self, key: &[u8]) -> Result<Option<ValuePointer>> {
        Ok(self.keys.read().get(key).copied())
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<(Key, ValuePointer)>> {
        let keys = self.keys.read();
        let within = keys.range(Key::from(start)..Key::from(end)).take(limit);
        Ok(within.map(|(key, pointer)| (key.clone(), *pointer)).collect())
    }

    fn save(&self, edits: &Edits, coverage: Coverage) -> Result<()> {
        let mut summary = Summary { coverage, ..self.summary() };
        for (key, &new) in edits {
            let old = match new {
                Some(pointer) => self.keys.write().insert(key.clone(), pointer),
                None => self.keys.write().remove(key),
            };
            summary.count_edit(key, old, new);
        }
        *self.summary.lock() = summary;
        Ok(())
    }

    fn summary(&self) -> Summary {
        *self.summary.lock()
    }
}
