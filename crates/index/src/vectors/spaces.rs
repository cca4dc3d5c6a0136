//! Stores the codes of each vector space, and maps each memory to its codes.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::codes::{Codes, FineCodes};
use super::signs::SignCodes;
use super::space_id::SpaceId;
use crate::slot::{DEAD, Slot};

/// Up to this many memories, comparing every fine code is faster than scanning the sign codes first.
pub const MIN_FOR_SIGN_SCAN: usize = 1024;

pub struct Space {
    id: SpaceId,
    pub members: RoaringBitmap,
    pub fine: FineCodes,
    pub signs: SignCodes,
    /// The slot of each piece's memory, or [`DEAD`].
    pub owners: Vec<Slot>,
}

impl Space {
    fn new(id: SpaceId, fine: FineCodes) -> Self {
        Self { id, members: RoaringBitmap::new(), fine, signs: SignCodes::default(), owners: Vec::new() }
    }

    /// A small space is never scanned by its sign codes, so they are not built for it.
    fn update_signs(&mut self) {
        if self.fine.len() >= MIN_FOR_SIGN_SCAN {
            self.signs.catch_up(&self.fine);
        }
    }
}

/// The location of a memory's codes, which are consecutive pieces in one space.
#[derive(Clone, Copy)]
pub struct PieceRange {
    space: u32,
    start: u32,
    end: u32,
}

impl PieceRange {
    pub fn pieces(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub struct VectorIndex {
    spaces: Vec<Space>,
    numbers: foldhash::HashMap<SpaceId, u32>,
    /// Indexed by slot.
    ranges: Vec<Option<PieceRange>>,
    live_pieces: usize,
    dead_pieces: usize,
}

/// A space's id and codes, followed by each memory's slot and number of pieces, in the order of the codes.
#[derive(Serialize, Deserialize)]
pub struct SavedSpace(SpaceId, FineCodes, Vec<(Slot, u32)>);

impl VectorIndex {
    /// Saves only the live codes, under the slots that `new_slots` assigns to their memories.
    pub fn save(&self, new_slots: &[Slot]) -> Vec<SavedSpace> {
        let save = |space: &Space| {
            let mut fine = FineCodes::new(space.id.dimensions);
            let mut ranges = Vec::new();
            for (slot, range) in space.members.iter().filter_map(|slot| Some((slot, self.of(slot)?))) {
                fine.extend(&space.fine, range.pieces());
                ranges.push((new_slots[slot as usize], range.end - range.start));
            }
            SavedSpace(space.id.clone(), fine, ranges)
        };
        self.spaces.iter().filter(|space| !space.members.is_empty()).map(save).collect()
    }

    pub fn restore(saved: Vec<SavedSpace>) -> Self {
        let mut spaces = Self::default();
        for (number, SavedSpace(id, fine, ranges)) in (0..).zip(saved) {
            spaces.live_pieces += fine.len();
            spaces.numbers.insert(id.clone(), number);
            let mut space = Space::new(id, fine);
            space.update_signs();
            spaces.spaces.push(space);
            let mut start = 0;
            for (slot, length) in ranges {
                spaces.assign(slot, PieceRange { space: number, start, end: start + length });
                start += length;
            }
        }
        spaces
    }

    pub fn all(&self) -> impl Iterator<Item = (&SpaceId, &RoaringBitmap)> {
        self.spaces.iter().map(|space| (&space.id, &space.members))
    }

    pub(super) fn space(&self, id: &SpaceId) -> Option<&Space> {
        Some(&self.spaces[*self.numbers.get(id)? as usize])
    }

    pub fn of(&self, slot: Slot) -> Option<PieceRange> {
        *self.ranges.get(slot as usize)?
    }

    fn assign(&mut self, slot: Slot, range: PieceRange) {
        if self.ranges.len() <= slot as usize {
            self.ranges.resize(slot as usize + 1, None);
        }
        self.ranges[slot as usize] = Some(range);
        let space = &mut self.spaces[range.space as usize];
        space.members.insert(slot);
        space.owners.resize(space.fine.len(), DEAD);
        space.owners[range.pieces()].fill(slot);
    }

    fn take(&mut self, slot: Slot) -> Option<PieceRange> {
        let range = self.ranges.get_mut(slot as usize)?.take()?;
        let space = &mut self.spaces[range.space as usize];
        space.members.remove(slot);
        space.owners[range.pieces()].fill(DEAD);
        Some(range)
    }

    pub fn insert(&mut self, slot: Slot, codes: Codes) {
        let number = *self.numbers.entry(codes.space).or_insert_with_key(|id| {
            self.spaces.push(Space::new(id.clone(), FineCodes::new(id.dimensions)));
            self.spaces.len() as u32 - 1
        });
        let space = &mut self.spaces[number as usize];
        let start = space.fine.len() as u32;
        space.fine.extend(&codes.pieces, 0..codes.pieces.len());
        space.update_signs();
        let range = PieceRange { space: number, start, end: space.fine.len() as u32 };
        self.live_pieces += range.pieces().len();
        self.assign(slot, range);
    }

    pub fn transfer(&mut self, from: Slot, to: Slot) {
        if let Some(range) = self.take(from) {
            self.assign(to, range);
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        let pieces = self.take(slot).map_or(0, |range| range.pieces().len());
        self.live_pieces -= pieces;
        self.dead_pieces += pieces;
    }

    pub fn needs_compaction(&self) -> bool {
        self.dead_pieces > self.live_pieces.max(4096)
    }

    pub fn compact(&mut self, new_slots: &[Slot]) {
        *self = Self::restore(self.save(new_slots));
    }
}
