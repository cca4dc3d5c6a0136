//! Maps from a key to the set of slots that have it.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;
use roaring::{MultiOps, RoaringBitmap};

use crate::Slot;

/// Keeps a bitmap for each key, which suits keys that many memories share.
pub struct Groups<K>(HashMap<K, RoaringBitmap>);

impl<K> Default for Groups<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

/// Adds `slots` to a set, or removes them.
pub fn set_members(set: &mut RoaringBitmap, slots: &[Slot], are_members: bool) {
    if are_members {
        set.extend(slots);
    } else {
        slots.iter().for_each(|&slot| _ = set.remove(slot));
    }
}

impl<K: Hash + Eq + Clone> Groups<K> {
    pub fn set(&mut self, name: &K, slot: Slot, is_member: bool) {
        self.set_all(name, &[slot], is_member);
    }

    pub fn set_all(&mut self, name: &K, slots: &[Slot], are_members: bool) {
        let group = match self.0.get_mut(name) {
            Some(group) => group,
            None => self.0.entry(name.clone()).or_default(),
        };
        set_members(group, slots, are_members);
        if group.is_empty() {
            self.0.remove(name);
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, name: &K) -> Option<&RoaringBitmap> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &RoaringBitmap)> {
        self.0.iter()
    }

    pub fn any_of(&self, names: &[K]) -> RoaringBitmap {
        names.iter().filter_map(|name| self.0.get(name)).union()
    }
}

/// Suits keys that usually belong to one memory. A key's first slot is stored without a bitmap.
pub struct SparseGroups<K> {
    first: HashMap<K, Slot>,
    others: Groups<K>,
}

impl<K> Default for SparseGroups<K> {
    fn default() -> Self {
        Self { first: HashMap::default(), others: Groups::default() }
    }
}

impl<K: Hash + Eq + Copy> SparseGroups<K> {
    pub fn set(&mut self, keys: impl IntoIterator<Item = K>, slot: Slot, is_member: bool) {
        for key in keys {
            match self.first.entry(key) {
                Entry::Vacant(first) if is_member => drop(first.insert(slot)),
                Entry::Occupied(first) if *first.get() == slot && is_member => {}
                Entry::Occupied(first) if *first.get() == slot => drop(first.remove()),
                _ => self.others.set(&key, slot, is_member),
            }
        }
    }

    /// A key may be returned twice.
    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.first.keys().chain(self.others.0.keys()).copied()
    }

    pub fn get(&self, key: &K) -> impl Iterator<Item = Slot> + use<'_, K> {
        self.first.get(key).copied().into_iter().chain(self.others.get(key).into_iter().flatten())
    }
}
