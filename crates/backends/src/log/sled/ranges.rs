//! Digests of what sled should hold, one for each range of keys.
//!
//! A range is compared with its digest when it is first used, so a start need not read the whole tree.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use memoryd_store::{Bytes, Error, Result};
use serde::{Deserialize, Serialize};

use super::tree::Tree;
use crate::log::keys::{END_OF_KEYS, Key};
use crate::log::position::ValuePointer;

/// A range with more than twice this many keys is split into ranges of this many.
const RANGE_KEYS: usize = 2048;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    keys: u64,
    /// The sum of the checksums of each key with its pointer.
    sum: u64,
}

impl Digest {
    fn of_key(key: &[u8], pointer: ValuePointer) -> u64 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(key);
        hasher.update(&pointer.to_bytes());
        hasher.finalize().into()
    }

    fn of(keys: &[(Key, ValuePointer)]) -> Self {
        let sums = keys.iter().map(|(key, pointer)| Self::of_key(key, *pointer));
        Self { keys: keys.len() as u64, sum: sums.fold(0, u64::wrapping_add) }
    }

    fn count_edit(&mut self, key: &[u8], old: Option<ValuePointer>, new: Option<ValuePointer>) {
        let [old_sum, new_sum] = [old, new].map(|it| it.map_or(0, |pointer| Self::of_key(key, pointer)));
        self.sum = self.sum.wrapping_add(new_sum).wrapping_sub(old_sum);
        self.keys = (self.keys + u64::from(new.is_some())).saturating_sub(old.is_some().into());
    }
}

/// Each range's digest under its lowest key. A range ends where the next begins, and the first begins at the
/// empty key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ranges(BTreeMap<Bytes, Digest>);

impl Default for Ranges {
    fn default() -> Self {
        Self([(Bytes::new(), Digest::default())].into())
    }
}

impl Ranges {
    pub fn keys(&self) -> u64 {
        self.0.values().map(|digest| digest.keys).sum()
    }

    /// Returns the lowest key of the range that holds `key`.
    pub fn start_of(&self, key: &[u8]) -> &[u8] {
        let mut earlier =
            self.0.range::<serde_bytes::Bytes, _>((Unbounded, Included(serde_bytes::Bytes::new(key))));
        earlier.next_back().map_or(&[], |(start, _)| start)
    }

    /// Returns the key that follows the range that holds `key`.
    pub fn end_of(&self, key: &[u8]) -> &[u8] {
        let mut later =
            self.0.range::<serde_bytes::Bytes, _>((Excluded(serde_bytes::Bytes::new(key)), Unbounded));
        later.next().map_or(END_OF_KEYS, |(start, _)| start)
    }

    /// Returns the contents of the range that begins at `start`, or `Corrupt` if they differ from its digest.
    pub fn read(&self, tree: &Tree, start: &[u8]) -> Result<Vec<(Key, ValuePointer)>> {
        let expected = self.0.get(serde_bytes::Bytes::new(start)).copied().unwrap_or_default();
        let found = tree.scan(start, self.end_of(start), expected.keys as usize + 1)?;
        if Digest::of(&found) != expected {
            return Err(Error::Corrupt("sled holds other keys than it was given".into()));
        }
        Ok(found)
    }

    pub fn starts(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(|start| &start[..])
    }

    pub fn count_edit(&mut self, key: &[u8], old: Option<ValuePointer>, new: Option<ValuePointer>) {
        let start = Bytes::from(self.start_of(key));
        self.0.entry(start).or_default().count_edit(key, old, new);
    }

    /// Splits the ranges that have grown, and drops the empty ones. Returns the starts of the ranges it read.
    pub fn rebalance(&mut self, tree: &Tree) -> Result<Vec<Key>> {
        let is_large = |(_, digest): &(&Bytes, &Digest)| digest.keys as usize > 2 * RANGE_KEYS;
        let large: Vec<_> = self.0.iter().filter(is_large).map(|(start, _)| Key::from_slice(start)).collect();
        let mut starts = Vec::new();
        for first in large {
            for (number, keys) in self.read(tree, &first)?.chunks(RANGE_KEYS).enumerate() {
                let start = if number == 0 { &first } else { &keys[0].0 };
                self.0.insert(Bytes::from(start.to_vec()), Digest::of(keys));
                starts.push(start.clone());
            }
        }
        self.0.retain(|start, digest| digest.keys > 0 || start.is_empty());
        Ok(starts)
    }
}
