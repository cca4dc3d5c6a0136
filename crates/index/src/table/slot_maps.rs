//! Hash maps that hold only slots. The keys stay in the rows, so each call says how to read a slot's key.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use memoryd_protocol::Digest;

use crate::Slot;
use crate::groups::Groups;

/// Maps each key to one slot.
#[derive(Default)]
pub struct SlotMap {
    slots: HashTable<Slot>,
    hasher: RandomState,
}

impl SlotMap {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { slots: HashTable::with_capacity(capacity), hasher: RandomState::default() }
    }

    pub fn get<K: Hash + Eq>(&self, key: &K, key_of: impl Fn(Slot) -> K) -> Option<Slot> {
        self.slots.find(self.hasher.hash_one(key), |&slot| key_of(slot) == *key).copied()
    }

    fn entry<K: Hash + Eq>(&mut self, key: &K, key_of: impl Fn(Slot) -> K) -> Entry<'_, Slot> {
        let Self { slots, hasher } = self;
        slots.entry(hasher.hash_one(key), |&it| key_of(it) == *key, |&it| hasher.hash_one(key_of(it)))
    }

    /// A new slot takes the key from any other. A slot that has lost its key that way is not removed again.
    pub fn set<K: Hash + Eq>(&mut self, slot: Slot, is_member: bool, key_of: impl Fn(Slot) -> K) {
        match self.entry(&key_of(slot), key_of) {
            entry if is_member => drop(entry.insert(slot)),
            Entry::Occupied(holder) if *holder.get() == slot => drop(holder.remove()),
            _ => {}
        }
    }
}

/// Maps each digest to its slots, of which there is usually one.
#[derive(Default)]
pub struct DigestMap {
    first: SlotMap,
    others: Groups<Digest>,
}

impl DigestMap {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { first: SlotMap::with_capacity(capacity), others: Groups::default() }
    }

    /// A slot that has no digest is left out.
    pub fn set(&mut self, slot: Slot, is_member: bool, digest_of: impl Fn(Slot) -> Option<Digest>) {
        let Some(digest) = digest_of(slot) else { return };
        match self.first.entry(&Some(digest), digest_of) {
            Entry::Vacant(first) if is_member => drop(first.insert(slot)),
            Entry::Occupied(first) if *first.get() == slot && !is_member => drop(first.remove()),
            _ => self.others.set(&digest, slot, is_member),
        }
    }

    pub fn get(
        &self,
        digest: Digest,
        digest_of: impl Fn(Slot) -> Option<Digest>,
    ) -> impl Iterator<Item = Slot> {
        self.first
            .get(&Some(digest), digest_of)
            .into_iter()
            .chain(self.others.get(&digest).into_iter().flatten())
    }
}
