//! Searches one vector space for one query.
//!
//! Each step has a known error bound, and keeps every memory that could still be among the best.

use roaring::RoaringBitmap;

use super::codes::RotatedVector;
use super::kernels::{self, PREFETCH_DISTANCE};
use super::rotation::rotated;
use super::scan::{Bounds, Scan};
use super::space::{MIN_FOR_SIGN_SCAN, Space};
use super::space_id::SpaceId;
use super::spaces::VectorIndex;
use crate::Slot;
use crate::top_k::TopK;

/// Limits the number of reads when many vectors are too similar for their codes to tell apart.
const MAX_NEAR_TIES: usize = 1024;
/// If fewer than one in this many pieces are selected, comparing their fine codes is faster than a scan.
const SIGN_SCAN_SHARE: usize = 10;
/// A search for one memory's neighbours finds this many.
const NEIGHBOURS: usize = 32;

/// Returns the slots that could be among the `wanted` highest. With `is_rough`, it leaves out most near ties.
pub fn top_candidates(bounds: &[Bounds], wanted: usize, is_rough: bool) -> Vec<Slot> {
    let by_lower_bound = || TopK::of(bounds.iter().map(|bounds| (bounds.low, bounds.slot)), wanted);
    let threshold = by_lower_bound().lowest();
    let mut slots = by_lower_bound().slots();
    let possible = bounds.iter().filter(|bounds| bounds.high > threshold).map(Bounds::scored);
    slots.extend(TopK::of(possible, wanted + if is_rough { wanted } else { MAX_NEAR_TIES }).slots());
    slots.sort_unstable();
    slots.dedup();
    slots
}

pub struct VectorSearch<'a> {
    spaces: &'a VectorIndex,
    space: &'a Space,
    query: RotatedVector,
    members: RoaringBitmap,
}

impl VectorIndex {
    /// Returns `None` if no memory of `within` has a vector in that space.
    pub fn search(&self, id: &SpaceId, query: &[f64], within: &RoaringBitmap) -> Option<VectorSearch<'_>> {
        let space = self.space(id)?;
        let members = within & &space.members;
        let query = RotatedVector::new(rotated(query));
        (!members.is_empty()).then_some(VectorSearch { spaces: self, space, query, members })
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

    fn refine(&self, slot: Slot) -> Bounds {
        let cosines = self.spaces.pieces(slot).map(|piece| self.space.code(piece).cosine(&self.query));
        let (low, high) = self.query.bounds_of(cosines.fold(-1.0, f32::max));
        Bounds { slot, low, high }
    }

    /// Returns every member that could be among the `wanted` nearest, and most of those whose cosine is within
    /// `near_miss` of theirs.
    pub fn nearest(&self, wanted: usize, near_miss: f32) -> Vec<Bounds> {
        let Self { spaces, space, query, members } = self;
        if members.len() as usize
            > MIN_FOR_SIGN_SCAN.max(4 * wanted).max(space.owners.len() / SIGN_SCAN_SHARE)
        {
            let is_wanted = |slot| members.contains(slot);
            return Scan { space, query, wanted, first_piece: 0, least: f32::MIN, near_miss, is_wanted }
                .run();
        }
        let firsts: Vec<usize> = members.iter().map(|slot| spaces.first_piece(slot)).collect();
        let refine = |(position, slot): (usize, Slot)| {
            if let Some(&piece) = firsts.get(position + PREFETCH_DISTANCE) {
                kernels::prefetch(space.code(piece).0);
            }
            self.refine(slot)
        };
        members.iter().enumerate().map(refine).collect()
    }

    /// Returns a member's first piece, for use with [`Self::cosine_with`].
    pub fn vector_of(&self, slot: Slot) -> RotatedVector {
        RotatedVector::new(self.space.code(self.spaces.first_piece(slot)).decoded())
    }

    /// Estimates the cosine of a member's first piece with another member's.
    pub fn cosine_with(&self, slot: Slot, vector: &RotatedVector) -> f32 {
        self.space.code(self.spaces.first_piece(slot)).cosine(vector).min(1.0)
    }

    /// Returns the wanted members that are nearest to the member `slot`, with their cosines, nearest first.
    ///
    /// It compares about `budget` vectors at most, and subtracts their number. If the space has more, it takes
    /// the last of those that were added after the member's own.
    pub fn neighbours(
        &self,
        slot: Slot,
        least: f32,
        budget: &mut usize,
        is_wanted: impl Fn(Slot) -> bool + Sync,
    ) -> Vec<(f32, Slot)> {
        let Self { spaces, space, members, .. } = self;
        let (query, total) = (&self.vector_of(slot), space.owners.len());
        let first_piece = if total <= *budget { 0 } else { spaces.first_piece(slot).max(total - *budget) };
        if first_piece == total {
            return Vec::new();
        }
        *budget -= total - first_piece;
        let slots: Vec<Slot> = if members.len() as usize <= MIN_FOR_SIGN_SCAN {
            members.iter().filter(|&slot| is_wanted(slot)).collect()
        } else {
            let is_wanted = |slot| members.contains(slot) && is_wanted(slot);
            let found =
                Scan { space, query, wanted: NEIGHBOURS, first_piece, least, near_miss: 0.0, is_wanted }
                    .run();
            TopK::of(found.iter().map(Bounds::scored), NEIGHBOURS).slots()
        };
        let mut nearest: Vec<_> =
            slots.into_iter().map(|slot| (self.cosine_with(slot, query), slot)).collect();
        nearest.retain(|(cosine, _)| *cosine >= least);
        nearest.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        nearest
    }
}
