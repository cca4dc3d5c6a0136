//! Slots in the order of a key that is kept elsewhere, so that each takes only four bytes.

use crate::Slot;

/// A block is split in two once it has this many slots.
const BLOCK_SLOTS: usize = 1024;

/// A block's position, and a position in that block.
type Cursor = (usize, usize);

/// No block is empty. Every call must give a slot the same key, and no two slots may have the same key.
#[derive(Default)]
pub struct SortedSlots(Vec<Vec<Slot>>);

impl SortedSlots {
    pub fn from_sorted(slots: &[Slot]) -> Self {
        Self(slots.chunks(BLOCK_SLOTS / 2).map(<[Slot]>::to_vec).collect())
    }

    /// Finds the first slot that is not before the wanted place, or else the end of the last block.
    fn find(&self, is_before: impl Fn(Slot) -> bool) -> Cursor {
        let Some(last) = self.0.last() else { return (0, 0) };
        let ends_before = |block: &Vec<Slot>| is_before(block[block.len() - 1]);
        if ends_before(last) {
            return (self.0.len() - 1, last.len());
        }
        let block = self.0.partition_point(ends_before);
        (block, self.0[block].partition_point(|&slot| is_before(slot)))
    }

    pub fn insert<K: Ord>(&mut self, slot: Slot, key_of: impl Fn(Slot) -> K) {
        let key = key_of(slot);
        let (position, at) = self.find(|other| key_of(other) < key);
        let Some(block) = self.0.get_mut(position) else { return self.0.push(vec![slot]) };
        block.insert(at, slot);
        if block.len() >= BLOCK_SLOTS {
            let later = block.split_off(BLOCK_SLOTS / 2);
            block.shrink_to_fit();
            self.0.insert(position + 1, later);
        }
    }

    pub fn remove<K: Ord>(&mut self, slot: Slot, key_of: impl Fn(Slot) -> K) {
        let key = key_of(slot);
        let (position, at) = self.find(|other| key_of(other) < key);
        if let Some(block) = self.0.get_mut(position).filter(|block| block.get(at) == Some(&slot)) {
            block.remove(at);
            if block.is_empty() {
                self.0.remove(position);
            }
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot> {
        self.0.iter().flatten().copied()
    }

    /// Returns the slots from the first that is not before the start, up to the last that is before the end.
    pub fn range<S: Fn(Slot) -> bool, E: Fn(Slot) -> bool>(
        &self,
        is_before_start: S,
        is_before_end: E,
    ) -> impl DoubleEndedIterator<Item = Slot> + use<'_, S, E> {
        let start = self.find(is_before_start);
        let end = self.find(is_before_end).max(start);
        (start.0..self.0.len().min(end.0 + 1)).flat_map(move |position| {
            let block = &self.0[position];
            let from = if position == start.0 { start.1 } else { 0 };
            let to = if position == end.0 { end.1 } else { block.len() };
            block[from..to].iter().copied()
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_set_through_splits_and_removals() {
        let mut random = StdRng::seed_from_u64(1);
        let key_of = |slot: Slot| (slot.wrapping_mul(0x9e37_79b9) >> 20, slot);
        let (mut sorted, mut model) = (SortedSlots::default(), BTreeSet::new());
        for step in 0..30_000 {
            let slot = random.random_range(0..6000);
            if model.remove(&key_of(slot)) {
                sorted.remove(slot, key_of);
            } else if step < 15_000 {
                model.insert(key_of(slot));
                sorted.insert(slot, key_of);
            }
            if step % 500 == 0 {
                let [start, end] = [(); 2].map(|()| random.random_range(0..4200));
                let found = sorted.range(|it| key_of(it).0 < start, |it| key_of(it).0 < end);
                let expected = model.iter().filter(|(key, _)| (start..end).contains(key));
                assert!(found.rev().eq(expected.rev().map(|(_, slot)| *slot)));
                assert!(sorted.iter().eq(model.iter().map(|(_, slot)| *slot)));
            }
        }
    }
}
