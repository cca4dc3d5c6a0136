//! One query against one space.
//!
//! Each step knows its own error, and keeps every memory that could still be among the best.

use roaring::RoaringBitmap;

use super::codes::rotated;
use super::kernels::BLOCK;
use super::{FEW, Space, SpaceId, Spaces};
use crate::Slot;
use crate::best::Best;

/// Bounds the reads when very many vectors are too alike for their codes to tell apart.
const MOST_NEAR_TIES: usize = 1024;
/// The codes of this many memories are fetched from RAM while an earlier one is compared.
const FETCH_AHEAD: usize = 8;

/// What a memory's cosine, or its relevance, lies between.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub slot: Slot,
    pub low: f32,
    pub high: f32,
}

impl Bounds {
    pub fn middle(&self) -> f32 {
        self.low.midpoint(self.high)
    }

    pub fn scored(&self) -> (f32, Slot) {
        (self.middle(), self.slot)
    }
}

/// What `wanted` of these are sure to reach.
fn floor(bounds: &[Bounds], wanted: usize) -> f32 {
    Best::of(bounds.iter().map(|bounds| (bounds.low, bounds.slot)), wanted).lowest()
}

/// Those that could be among the `wanted` highest.
pub fn contenders(bounds: &[Bounds], wanted: usize) -> Vec<Slot> {
    let surest = Best::of(bounds.iter().map(|bounds| (bounds.low, bounds.slot)), wanted);
    let (floor, mut slots) = (floor(bounds, wanted), surest.slots());
    let hopeful = bounds.iter().filter(|bounds| bounds.high > floor).map(Bounds::scored);
    slots.extend(Best::of(hopeful, wanted + MOST_NEAR_TIES).slots());
    slots.sort_unstable();
    slots.dedup();
    slots
}

pub struct Search<'a> {
    spaces: &'a Spaces,
    space: &'a Space,
    query: Vec<f32>,
    members: RoaringBitmap,
}

impl Spaces {
    /// `None` if no memory of `within` has a vector in that space.
    pub fn search(&self, id: &SpaceId, query: &[f64], within: &RoaringBitmap) -> Option<Search<'_>> {
        let space = &self.spaces[*self.numbers.get(id)? as usize];
        let members = within & &space.members;
        (!members.is_empty()).then(|| Search { spaces: self, space, query: rotated(query), members })
    }
}

impl Search<'_> {
    pub fn members(&self) -> &RoaringBitmap {
        &self.members
    }

    /// Of its best piece. `None` if it is not searched.
    pub fn cosine(&self, slot: Slot) -> Option<Bounds> {
        self.members.contains(slot).then(|| self.refine(slot))
    }

    fn pieces(&self, slot: Slot) -> std::ops::Range<usize> {
        self.spaces.of(slot).map_or(0..0, super::Run::pieces)
    }

    fn refine(&self, slot: Slot) -> Bounds {
        let cosines = self.pieces(slot).map(|piece| self.space.fine.cosine_bounds(piece, &self.query));
        let (low, high) = cosines.fold((f32::MIN, f32::MIN), |a, b| (a.0.max(b.0), a.1.max(b.1)));
        Bounds { slot, low, high }
    }

    fn refine_all(&self, slots: &[Slot]) -> Vec<Bounds> {
        let firsts: Vec<usize> = slots.iter().map(|&slot| self.pieces(slot).start).collect();
        let refine = |(position, &slot): (usize, &Slot)| {
            firsts.get(position + FETCH_AHEAD).inspect(|&&piece| self.space.fine.prefetch(piece));
            self.refine(slot)
        };
        slots.iter().enumerate().map(refine).collect()
    }

    /// Every member that could be among the `wanted` nearest, with many of the next nearest.
    pub fn nearest(&self, wanted: usize) -> Vec<Bounds> {
        if self.members.len() as usize <= FEW.max(4 * wanted).max(self.space.fine.len() / 32) {
            return self.refine_all(&self.members.iter().collect::<Vec<_>>());
        }
        let ceilings = self.space.signs.cosine_ceilings(&self.query);
        let mut leaders = Best::new(2 * wanted + 44);
        for (start, block) in ceilings.blocks() {
            if block.highest >= leaders.floor() {
                self.members_from(start, &block.ceilings, leaders.floor(), |ceiling, slot| {
                    leaders.offer(ceiling, slot)
                });
            }
        }
        let (floor, mut slots) = (floor(&self.refine_all(&leaders.slots()), wanted), Vec::new());
        for (start, block) in ceilings.blocks().filter(|(_, block)| block.highest >= floor) {
            self.members_from(start, &block.ceilings, floor, |_, slot| slots.push(slot));
        }
        // A memory's pieces lie side by side.
        slots.dedup();
        self.refine_all(&slots)
    }

    /// Calls `visit` for each piece of a block that belongs to a member and could reach `floor`.
    fn members_from(
        &self,
        start: usize,
        ceilings: &[f32; BLOCK],
        floor: f32,
        mut visit: impl FnMut(f32, Slot),
    ) {
        let mut lanes =
            (0..BLOCK).fold(0u32, |lanes, lane| lanes | u32::from(ceilings[lane] >= floor) << lane);
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            if let Some(&slot) =
                self.space.owners.get(start + lane).filter(|&&slot| self.members.contains(slot))
            {
                visit(ceilings[lane], slot);
            }
        }
    }
}
