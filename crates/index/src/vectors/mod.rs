//! The vector index: a scan of short codes, narrowed by finer ones.

mod codes;
mod kernels;
mod search;
mod signs;

use memoryd_protocol::Name;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use self::codes::FineCodes;
pub use self::codes::{Codes, dot, unit};
pub use self::search::{Bounds, Search, contenders};
use self::signs::SignCodes;
use crate::{DEAD, Slot};

/// Up to this many memories, comparing every fine code beats scanning the signs first.
const FEW: usize = 1024;

/// Vectors that can be compared with one another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpaceId {
    pub model: Name,
    pub dimensions: usize,
}

pub struct Space {
    id: SpaceId,
    members: RoaringBitmap,
    fine: FineCodes,
    signs: SignCodes,
    /// By piece: its memory, or [`DEAD`].
    owners: Vec<Slot>,
}

impl Space {
    fn new(id: SpaceId, fine: FineCodes) -> Self {
        Self { id, members: RoaringBitmap::new(), fine, signs: SignCodes::default(), owners: Vec::new() }
    }

    /// A small space is never scanned by its signs, and has none.
    fn update_signs(&mut self) {
        if self.fine.len() >= FEW {
            self.signs.catch_up(&self.fine);
        }
    }
}

/// Where a memory's codes are: a run of pieces in one space.
#[derive(Clone, Copy)]
pub struct Run {
    space: u32,
    start: u32,
    end: u32,
}

impl Run {
    fn pieces(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub struct Spaces {
    spaces: Vec<Space>,
    numbers: foldhash::HashMap<SpaceId, u32>,
    /// By slot.
    runs: Vec<Option<Run>>,
    live_pieces: usize,
    dead_pieces: usize,
}

/// A space's codes, and for each run of them in turn, its slot and length.
#[derive(Serialize, Deserialize)]
pub struct SavedSpace(SpaceId, FineCodes, Vec<(Slot, u32)>);

impl Spaces {
    /// The live codes only, under the slots that their memories are moving to.
    pub fn save(&self, moved_to: &[Slot]) -> Vec<SavedSpace> {
        let save = |space: &Space| {
            let (mut fine, mut runs) = (FineCodes::new(space.id.dimensions), Vec::new());
            for (slot, run) in space.members.iter().filter_map(|slot| Some((slot, self.of(slot)?))) {
                fine.extend(&space.fine, run.pieces());
                runs.push((moved_to[slot as usize], run.end - run.start));
            }
            SavedSpace(space.id.clone(), fine, runs)
        };
        self.spaces.iter().filter(|space| !space.members.is_empty()).map(save).collect()
    }

    pub fn restore(saved: Vec<SavedSpace>) -> Self {
        let mut spaces = Self::default();
        for (number, SavedSpace(id, fine, runs)) in (0..).zip(saved) {
            spaces.live_pieces += fine.len();
            spaces.numbers.insert(id.clone(), number);
            let mut space = Space::new(id, fine);
            space.update_signs();
            spaces.spaces.push(space);
            let mut start = 0;
            for (slot, length) in runs {
                spaces.place(slot, Run { space: number, start, end: start + length });
                start += length;
            }
        }
        spaces
    }

    pub fn all(&self) -> impl Iterator<Item = (&SpaceId, &RoaringBitmap)> {
        self.spaces.iter().map(|space| (&space.id, &space.members))
    }

    pub fn of(&self, slot: Slot) -> Option<Run> {
        *self.runs.get(slot as usize)?
    }

    fn place(&mut self, slot: Slot, run: Run) {
        if self.runs.len() <= slot as usize {
            self.runs.resize(slot as usize + 1, None);
        }
        self.runs[slot as usize] = Some(run);
        let space = &mut self.spaces[run.space as usize];
        space.members.insert(slot);
        space.owners.resize(space.fine.len(), DEAD);
        space.owners[run.pieces()].fill(slot);
    }

    fn take(&mut self, slot: Slot) -> Option<Run> {
        let run = self.runs.get_mut(slot as usize)?.take()?;
        let space = &mut self.spaces[run.space as usize];
        space.members.remove(slot);
        space.owners[run.pieces()].fill(DEAD);
        Some(run)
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
        let run = Run { space: number, start, end: space.fine.len() as u32 };
        self.live_pieces += run.pieces().len();
        self.place(slot, run);
    }

    pub fn hand_over(&mut self, from: Slot, to: Slot) {
        if let Some(run) = self.take(from) {
            self.place(to, run);
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        let pieces = self.take(slot).map_or(0, |run| run.pieces().len());
        self.live_pieces -= pieces;
        self.dead_pieces += pieces;
    }

    pub fn is_wasteful(&self) -> bool {
        self.dead_pieces > self.live_pieces.max(4096)
    }

    pub fn compact(&mut self, moved_to: &[Slot]) {
        *self = Self::restore(self.save(moved_to));
    }
}
