//! Searches one vector space for one query.
//!
//! Each step has a known error bound, and keeps every memory that could still be among the best.

use roaring::RoaringBitmap;

use super::codes::rotated;
use super::kernels::BLOCK;
use super::space_id::SpaceId;
use super::spaces::{MIN_FOR_SIGN_SCAN, PieceRange, Space, VectorIndex};
use crate::Slot;
use crate::top_k::TopK;

/// Limits the number of reads when many vectors are too similar for their codes to tell apart.
const MAX_NEAR_TIES: usize = 1024;
/// Codes are prefetched this many memories ahead of the one that is being compared.
const PREFETCH_DISTANCE: usize = 8;
/// A search for one memory's neighbours compares this many by their fine codes.
const NEIGHBOUR_CANDIDATES: usize = 32;

/// The lower and upper bounds of a memory's cosine or relevance.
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

/// Returns the score that at least `wanted` of the memories are certain to reach.
fn threshold(bounds: &[Bounds], wanted: usize) -> f32 {
    TopK::of(bounds.iter().map(|bounds| (bounds.low, bounds.slot)), wanted).lowest()
}

/// Returns the slots that could be among the `wanted` highest.
pub fn top_candidates(bounds: &[Bounds], wanted: usize) -> Vec<Slot> {
    let by_lower_bound = TopK::of(bounds.iter().map(|bounds| (bounds.low, bounds.slot)), wanted);
    let threshold = threshold(bounds, wanted);
    let mut slots = by_lower_bound.slots();
    let possible = bounds.iter().filter(|bounds| bounds.high > threshold).map(Bounds::scored);
    slots.extend(TopK::of(possible, wanted + MAX_NEAR_TIES).slots());
    slots.sort_unstable();
    slots.dedup();
    slots
}

pub struct VectorSearch<'a> {
    spaces: &'a VectorIndex,
    space: &'a Space,
    query: Vec<f32>,
    members: RoaringBitmap,
}

impl VectorIndex {
    /// Returns `None` if no memory of `within` has a vector in that space.
    pub fn search(&self, id: &SpaceId, query: &[f64], within: &RoaringBitmap) -> Option<VectorSearch<'_>> {
        let space = self.space(id)?;
        let members = within & &space.members;
        (!members.is_empty()).then(|| VectorSearch { spaces: self, space, query: rotated(query), members })
    }
}

impl VectorSearch<'_> {
    pub fn members(&self) -> &RoaringBitmap {
        &self.members
    }

    /// Returns the cosine bounds of the memory's best piece, or `None` if the memory is not part of this
    /// search.
    pub fn cosine(&self, slot: Slot) -> Option<Bounds> {
        self.members.contains(slot).then(|| self.refine(slot))
    }

    fn pieces(&self, slot: Slot) -> std::ops::Range<usize> {
        self.spaces.of(slot).map_or(0..0, PieceRange::pieces)
    }

    fn refine(&self, slot: Slot) -> Bounds {
        let cosines = self.pieces(slot).map(|piece| self.space.fine.cosine_bounds(piece, &self.query));
        let (low, high) = cosines.fold((f32::MIN, f32::MIN), |a, b| (a.0.max(b.0), a.1.max(b.1)));
        Bounds { slot, low, high }
    }

    fn refine_all(&self, slots: &[Slot]) -> Vec<Bounds> {
        let firsts: Vec<usize> = slots.iter().map(|&slot| self.pieces(slot).start).collect();
        let refine = |(position, &slot): (usize, &Slot)| {
            if let Some(&piece) = firsts.get(position + PREFETCH_DISTANCE) {
                self.space.fine.prefetch(piece);
            }
            self.refine(slot)
        };
        slots.iter().enumerate().map(refine).collect()
    }

    /// Returns every member that could be among the `wanted` nearest, and many of the next nearest.
    pub fn nearest(&self, wanted: usize) -> Vec<Bounds> {
        if self.members.len() as usize <= MIN_FOR_SIGN_SCAN.max(4 * wanted).max(self.space.fine.len() / 32) {
            return self.refine_all(&self.members.iter().collect::<Vec<_>>());
        }
        let upper_bounds = self.space.signs.cosine_upper_bounds(&self.query, 0);
        let mut best = TopK::new(2 * wanted + 44);
        for (start, block) in upper_bounds.blocks() {
            if block.highest >= best.threshold() {
                self.members_from(start, &block.upper_bounds, best.threshold(), |upper_bound, slot| {
                    best.offer(upper_bound, slot)
                });
            }
        }
        let threshold = threshold(&self.refine_all(&best.slots()), wanted);
        let mut slots = Vec::new();
        for (start, block) in upper_bounds.blocks().filter(|(_, block)| block.highest >= threshold) {
            self.members_from(start, &block.upper_bounds, threshold, |_, slot| slots.push(slot));
        }
        // A memory's pieces are consecutive, so `dedup` removes every repeat.
        slots.dedup();
        self.refine_all(&slots)
    }

    /// Returns a member's first piece, for use with [`Self::cosine_with`].
    pub fn vector_of(&self, slot: Slot) -> Vec<f32> {
        self.space.fine.decoded(self.pieces(slot).start).collect()
    }

    /// Estimates the cosine of a member's first piece with another member's.
    pub fn cosine_with(&self, slot: Slot, vector: &[f32]) -> f32 {
        let (low, high) = self.space.fine.cosine_bounds(self.pieces(slot).start, vector);
        low.midpoint(high)
    }

    /// Returns the wanted members that are nearest to the member `slot`, with their cosines, nearest first.
    ///
    /// It compares at most `budget` vectors, and subtracts their number. If the space has more, it takes the
    /// last of those that were added after the member's own.
    pub fn neighbours(
        &self,
        slot: Slot,
        least: f32,
        budget: &mut usize,
        is_wanted: impl Fn(Slot) -> bool,
    ) -> Vec<(f32, Slot)> {
        let (vector, total) = (self.vector_of(slot), self.space.fine.len());
        let first = if total <= *budget { 0 } else { self.pieces(slot).start.max(total - *budget) };
        if first == total {
            return Vec::new();
        }
        *budget -= total - first;
        let slots: Vec<Slot> = if self.members.len() as usize <= MIN_FOR_SIGN_SCAN {
            self.members.iter().filter(|&slot| is_wanted(slot)).collect()
        } else {
            let mut best = TopK::new(NEIGHBOUR_CANDIDATES);
            for (start, block) in self.space.signs.cosine_upper_bounds(&vector, first).blocks() {
                let threshold = best.threshold().max(least);
                if block.highest >= threshold {
                    self.members_from(start, &block.upper_bounds, threshold, |upper_bound, slot| {
                        if is_wanted(slot) {
                            best.offer(upper_bound, slot);
                        }
                    });
                }
            }
            best.slots()
        };
        let mut nearest: Vec<_> =
            slots.into_iter().map(|slot| (self.cosine_with(slot, &vector), slot)).collect();
        nearest.retain(|(cosine, _)| *cosine >= least);
        nearest.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        nearest
    }

    /// Calls `visit` for each piece of a block that belongs to a member and could reach `threshold`.
    fn members_from(
        &self,
        start: usize,
        upper_bounds: &[f32; BLOCK],
        threshold: f32,
        mut visit: impl FnMut(f32, Slot),
    ) {
        let mut lanes =
            (0..BLOCK).fold(0u32, |lanes, lane| lanes | u32::from(upper_bounds[lane] >= threshold) << lane);
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            if let Some(&slot) =
                self.space.owners.get(start + lane).filter(|&&slot| self.members.contains(slot))
            {
                visit(upper_bounds[lane], slot);
            }
        }
    }
}
