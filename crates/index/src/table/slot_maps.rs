//! Hash maps that hold only slots. The keys stay in the rows, so each call says how to read a slot's key.

use std::hash::{BuildHasher, Hash};
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use memoryd_protocol::Digest;
use roaring::RoaringBitmap;

use crate::Slot;
use crate::groups::Groups;

/// Keys are hashed before any of them is inserted, so that the processor waits for several places in the table at once.
const HASHED_AT_ONCE: usize = 256;

/// Maps each key to one slot.
#[derive(Default)]
pub struct SlotMap {
    slots: HashTable<Slot>,
    hasher: RandomState,
}

impl SlotMap {
    /// If slots share a key, the last takes it, and `displace` is called with each of the others.
    pub fn of<K: Hash + Eq>(
        slots: &[Slot],
        key_of: impl Fn(Slot) -> K,
        mut displace: impl FnMut(Slot),
    ) -> Self {
        let (mut table, hasher) = (HashTable::with_capacity(slots.len()), RandomState::default());
        let hash_of = |slot: &Slot| hasher.hash_one(key_of(*slot));
        for slots in slots.chunks(HASHED_AT_ONCE) {
            let hashes: Vec<u64> = slots.iter().map(hash_of).collect();
            for (&slot, hash) in slots.iter().zip(hashes) {
                match table.find_mut(hash, |&other| key_of(other) == key_of(slot)) {
                    Some(other) => displace(std::mem::replace(other, slot)),
                    None => drop(table.insert_unique(hash, slot, hash_of)),
                }
            }
        }
        Self { slots: table, hasher }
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
///
/// Only some writes look a digest up, so the map is built when the first of them does.
#[derive(Default)]
pub struct DigestMap(OnceLock<(SlotMap, Groups<Digest>)>);

impl DigestMap {
    /// A slot that has no digest is left out.
    pub fn set(&mut self, slot: Slot, is_member: bool, digest_of: impl Fn(Slot) -> Option<Digest>) {
        let Some((first, others)) = self.0.get_mut() else { return };
        let Some(digest) = digest_of(slot) else { return };
        match first.entry(&Some(digest), digest_of) {
            Entry::Vacant(first) if is_member => drop(first.insert(slot)),
            Entry::Occupied(first) if *first.get() == slot && !is_member => drop(first.remove()),
            _ => others.set(&digest, slot, is_member),
        }
    }

    /// Returns the slots of `live` that have the digest, in order.
    pub fn get(
        &self,
        digest: Digest,
        live: &RoaringBitmap,
        digest_of: impl Fn(Slot) -> Option<Digest>,
    ) -> RoaringBitmap {
        let (first, others) = self.0.get_or_init(|| {
            let slots: Vec<Slot> = live.iter().filter(|&slot| digest_of(slot).is_some()).collect();
            let mut others = Groups::default();
            let displace =
                |slot| digest_of(slot).into_iter().for_each(|digest| others.set(&digest, slot, true));
            (SlotMap::of(&slots, &digest_of, displace), others)
        });
        let mut slots = others.get(&digest).cloned().unwrap_or_default();
        slots.extend(first.get(&Some(digest), digest_of));
        slots
    }
}
