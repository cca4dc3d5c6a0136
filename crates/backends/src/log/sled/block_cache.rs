//! Keeps blocks that were read lately, because sled copies a whole page to find the block of a key.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use sled::IVec;

use super::block;
use crate::log::keys::Key;

/// This holds the pointers of about 300,000 records. A full cache is emptied.
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct BlockCache {
    /// Each block is under its bound.
    blocks: BTreeMap<Key, IVec>,
    bytes: usize,
}

impl BlockCache {
    /// Misses if `key` is below the block's first key, since it may then belong in an earlier block.
    pub fn block_of(&self, key: &[u8]) -> Option<&IVec> {
        let (_, bytes) = self.blocks.range::<[u8], _>((Included(key), Unbounded)).next()?;
        (block::first_key(bytes)? <= key).then_some(bytes)
    }

    pub fn insert(&mut self, bound: &[u8], bytes: IVec) {
        self.remove(bound);
        if self.bytes + bytes.len() > MAX_BYTES {
            *self = Self::default();
        }
        self.bytes += bytes.len();
        self.blocks.insert(Key::from_slice(bound), bytes);
    }

    pub fn remove(&mut self, bound: &[u8]) {
        self.bytes -= self.blocks.remove(bound).map_or(0, |bytes| bytes.len());
    }
}
