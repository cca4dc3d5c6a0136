//! Holds the vector spaces, and maps each memory to its codes.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::codes::Codes;
use super::space::{SavedSpace, Space};
use super::space_id::SpaceId;
use crate::part::{PartReader, Snapshot};
use crate::slot::{DEAD, Slot};

/// A memory's space, and its first piece there.
#[derive(Clone, Copy)]
struct Location {
    space: u32,
    piece: u32,
}

const NOWHERE: Location = Location { space: DEAD, piece: DEAD };

#[derive(Default)]
pub struct VectorIndex {
    spaces: Vec<Space>,
    numbers: foldhash::HashMap<SpaceId, u32>,
    /// Indexed by slot.
    locations: Vec<Location>,
    live_pieces: usize,
    dead_pieces: usize,
}

impl VectorIndex {
    fn of_spaces(spaces: Vec<Space>) -> Self {
        let mut index = Self::default();
        for (number, space) in (0..).zip(&spaces) {
            index.numbers.insert(space.id.clone(), number);
            let mut previous = DEAD;
            for (piece, owner) in (0..).zip(space.owners.iter()) {
                *(if owner == DEAD { &mut index.dead_pieces } else { &mut index.live_pieces }) += 1;
                if owner != DEAD && owner != previous {
                    index.locate(owner, Location { space: number, piece });
                }
                previous = owner;
            }
        }
        Self { spaces, ..index }
    }

    pub fn save(&self, snapshot: &mut Snapshot) -> Vec<SavedSpace> {
        self.spaces.iter().map(|space| space.save(snapshot)).collect()
    }

    pub fn restore(saved: Vec<SavedSpace>, reader: PartReader<'_>) -> Option<Self> {
        saved
            .into_iter()
            .map(|space| Space::restore(space, reader))
            .collect::<Option<_>>()
            .map(Self::of_spaces)
    }

    pub fn all(&self) -> impl Iterator<Item = (&SpaceId, &RoaringBitmap)> {
        self.spaces.iter().map(|space| (&space.id, &space.members))
    }

    pub(super) fn space(&self, id: &SpaceId) -> Option<&Space> {
        Some(&self.spaces[*self.numbers.get(id)? as usize])
    }

    fn location(&self, slot: Slot) -> Option<Location> {
        self.locations.get(slot as usize).copied().filter(|location| location.space != DEAD)
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.location(slot).is_some()
    }

    /// `slot` must have vectors.
    pub(super) fn first_piece(&self, slot: Slot) -> usize {
        self.locations[slot as usize].piece as usize
    }

    pub(super) fn pieces(&self, slot: Slot) -> Range<usize> {
        let Some(Location { space, piece }) = self.location(slot) else { return 0..0 };
        let (owners, first) = (&self.spaces[space as usize].owners, piece as usize);
        first..(first + 1..owners.len()).find(|&piece| owners.get(piece) != slot).unwrap_or(owners.len())
    }

    fn locate(&mut self, slot: Slot, location: Location) {
        self.locations.resize(self.locations.len().max(slot as usize + 1), NOWHERE);
        self.locations[slot as usize] = location;
    }

    pub fn insert(&mut self, slot: Slot, codes: Codes) {
        let number = *self.numbers.entry(codes.space).or_insert_with_key(|id| {
            self.spaces.push(Space::new(id.clone()));
            self.spaces.len() as u32 - 1
        });
        let space = &mut self.spaces[number as usize];
        let first = space.owners.len();
        space.push(slot, &codes.words);
        self.live_pieces += space.owners.len() - first;
        self.locate(slot, Location { space: number, piece: first as u32 });
    }

    /// Gives a memory's pieces to another slot, or to [`DEAD`]. Returns their number.
    pub fn transfer(&mut self, from: Slot, to: Slot) -> usize {
        let Some(location) = self.location(from) else { return 0 };
        let pieces = self.pieces(from);
        let space = &mut self.spaces[location.space as usize];
        pieces.clone().for_each(|piece| space.owners.set(piece, to));
        space.members.remove(from);
        if to != DEAD {
            space.members.insert(to);
            self.locate(to, location);
        }
        self.locate(from, NOWHERE);
        pieces.len()
    }

    pub fn remove(&mut self, slot: Slot) {
        let pieces = self.transfer(slot, DEAD);
        self.live_pieces -= pieces;
        self.dead_pieces += pieces;
    }

    pub fn has_dead_pieces(&self) -> bool {
        self.dead_pieces > 0
    }

    pub fn needs_compaction(&self) -> bool {
        self.dead_pieces > self.live_pieces.max(4096)
    }

    pub fn compact(&mut self, new_slots: &[Slot]) {
        let spaces = std::mem::take(self).spaces.into_iter().filter(|space| !space.members.is_empty());
        *self = Self::of_spaces(spaces.map(|space| space.compacted(new_slots)).collect());
    }
}
