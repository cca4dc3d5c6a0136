//! The vector index: a scan of short codes, narrowed by finer ones.
//!
//! Each step knows its own error, and keeps every memory that could still be among the best. The caller
//! reads the full vectors of the few that are left.

mod codes;
mod kernels;
mod signs;

use memoryd_protocol::Name;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

pub use self::codes::{Codes, unit};
use self::codes::{FineCodes, rotated};
use self::signs::SignCodes;
use crate::Slot;
use crate::best::best;

/// Up to this many memories, comparing every fine code beats scanning the signs first.
const FEW: usize = 1024;
/// Bounds the reads when very many vectors are too alike for their codes to tell apart.
const MOST_NEAR_TIES: usize = 1024;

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
}

impl Space {
    /// A small space is never scanned by its signs, and has none.
    fn update_signs(&mut self) {
        if self.fine.len() >= FEW {
            self.signs.catch_up(&self.fine);
        }
    }

    pub fn members(&self) -> &RoaringBitmap {
        &self.members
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
            let mut space = Space { id, members: RoaringBitmap::new(), fine, signs: SignCodes::default() };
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

    pub fn find(&self, id: &SpaceId) -> Option<&Space> {
        Some(&self.spaces[*self.numbers.get(id)? as usize])
    }

    pub fn of(&self, slot: Slot) -> Option<Run> {
        *self.runs.get(slot as usize)?
    }

    fn place(&mut self, slot: Slot, run: Run) {
        if self.runs.len() <= slot as usize {
            self.runs.resize(slot as usize + 1, None);
        }
        self.runs[slot as usize] = Some(run);
        self.spaces[run.space as usize].members.insert(slot);
    }

    fn take(&mut self, slot: Slot) -> Option<Run> {
        let run = self.runs.get_mut(slot as usize)?.take()?;
        self.spaces[run.space as usize].members.remove(slot);
        Some(run)
    }

    pub fn insert(&mut self, slot: Slot, codes: Codes) {
        let number = *self.numbers.entry(codes.space).or_insert_with_key(|id| {
            let (fine, signs) = (FineCodes::new(id.dimensions), SignCodes::default());
            self.spaces.push(Space { id: id.clone(), members: RoaringBitmap::new(), fine, signs });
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

    /// The memories of `within` that could be among the `wanted` most relevant, by their best piece.
    ///
    /// `within` holds only members of `space`, and `relevance` never falls as the cosine rises.
    pub fn search(
        &self,
        space: &Space,
        query: &[f64],
        within: &RoaringBitmap,
        wanted: usize,
        relevance: impl Fn(Slot, f32) -> f32,
    ) -> Vec<Slot> {
        let query = rotated(query);
        let pieces = |slot| self.of(slot).map_or(0..0, Run::pieces);
        let refine = |slot| {
            let cosines = pieces(slot).map(|piece| space.fine.cosine_bounds(piece, &query));
            let (low, high) = cosines.fold((f32::MIN, f32::MIN), |a, b| (a.0.max(b.0), a.1.max(b.1)));
            Bounds { slot, low: relevance(slot, low), high: relevance(slot, high) }
        };

        let selected = within.len() as usize;
        let refined: Vec<Bounds> = if selected <= FEW.max(4 * wanted).max(space.fine.len() / 32) {
            within.iter().map(refine).collect()
        } else {
            let ceilings = space.signs.cosine_ceilings(&query);
            let ceiling =
                |slot| relevance(slot, ceilings[pieces(slot)].iter().fold(f32::MIN, |a, &b| a.max(b)));
            let ceilings: Vec<(f32, Slot)> = within.iter().map(|slot| (ceiling(slot), slot)).collect();
            let leaders = best(ceilings.iter().copied(), 2 * wanted + 32);
            let floor = floor(&leaders.iter().map(|&(_, slot)| refine(slot)).collect::<Vec<_>>(), wanted);
            ceilings.iter().filter(|(ceiling, _)| *ceiling >= floor).map(|&(_, slot)| refine(slot)).collect()
        };

        let floor = floor(&refined, wanted);
        let contenders = refined.iter().filter(|bounds| bounds.high >= floor);
        let middles = contenders.map(|bounds| (bounds.low.midpoint(bounds.high), bounds.slot));
        best(middles, wanted + MOST_NEAR_TIES).into_iter().map(|(_, slot)| slot).collect()
    }
}

/// What a memory's relevance lies between.
struct Bounds {
    slot: Slot,
    low: f32,
    high: f32,
}

/// A relevance that `wanted` of these are sure to reach, or all of them if there are fewer.
fn floor(refined: &[Bounds], wanted: usize) -> f32 {
    let surest = best(refined.iter().map(|bounds| (bounds.low, bounds.slot)), wanted);
    surest.iter().fold(f32::MAX, |floor, (low, _)| floor.min(*low))
}
