//! Scans a space's sign codes for the vectors nearest to a query.
//!
//! The threshold is a cosine that enough memories are known to reach. The most promising vectors are compared
//! first, so it is nearly final before the others are looked at.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use foldhash::HashSet;

use super::codes::RotatedVector;
use super::kernels::{self, BLOCK, PREFETCH_DISTANCE};
use super::signs::{Bound, SignQuery};
use super::space::Space;
use crate::slot::{DEAD, Slot};
use crate::top_k::TopK;

/// A thread scans this many chunks before it compares any of their vectors.
const STRIPE_CHUNKS: usize = 32;
/// The first round takes about this many vectors for each wanted memory, and each later round this many times more.
const ROUND_GROWTH: usize = 6;
/// More threads than this would only wait for the RAM.
const MAX_THREADS: usize = 4;
/// Threads share their threshold in multiples of this.
const THRESHOLD_UNIT: f32 = 1.0 / (1 << 20) as f32;

static CORES: std::sync::LazyLock<usize> =
    std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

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

pub struct Scan<'a, F> {
    pub space: &'a Space,
    pub query: &'a RotatedVector,
    pub wanted: usize,
    /// The scan starts in the chunk that has this piece.
    pub first_piece: usize,
    /// No memory with a lower cosine is wanted.
    pub least: f32,
    /// A memory that is compared is also returned if it misses the threshold by no more than this.
    pub near_miss: f32,
    pub is_wanted: F,
}

/// What the threads of one scan share.
struct Progress {
    signs: SignQuery,
    next_chunk: AtomicUsize,
    threshold: AtomicI32,
}

impl Progress {
    /// Returns the highest threshold of any thread.
    fn share(&self, threshold: f32) -> f32 {
        let own = (threshold / THRESHOLD_UNIT).floor() as i32;
        let mut highest = self.threshold.load(Ordering::Relaxed);
        if own > highest {
            highest = self.threshold.fetch_max(own, Ordering::Relaxed).max(own);
        }
        highest as f32 * THRESHOLD_UNIT
    }
}

impl<F: Fn(Slot) -> bool + Sync> Scan<'_, F> {
    /// Returns every memory that could be among the `wanted` nearest.
    pub fn run(&self) -> Vec<Bounds> {
        let first_chunk = self.first_piece >> self.space.chunk_bits;
        let progress = Progress {
            signs: SignQuery::new(&self.query.components, &self.space.centre),
            next_chunk: first_chunk.into(),
            threshold: i32::MIN.into(),
        };
        let threads = ((self.space.chunks.len() - first_chunk) / STRIPE_CHUNKS).min(MAX_THREADS).min(*CORES);
        let mut found = std::thread::scope(|scope| {
            // If a thread cannot start, the others take its chunks.
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, || self.work(&progress)).ok();
            let helpers: Vec<_> = (1..threads).filter_map(start).collect();
            let mut found = self.work(&progress);
            for helper in helpers {
                found.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            found
        });
        let threshold = progress.share(self.least);
        found.retain(|bounds| bounds.high >= threshold - self.near_miss);
        found.sort_by_key(|bounds| bounds.slot);
        found.dedup_by(|next, kept| {
            let is_same = next.slot == kept.slot;
            if is_same {
                (kept.low, kept.high) = (kept.low.max(next.low), kept.high.max(next.high));
            }
            is_same
        });
        found
    }

    /// Scans stripes until none is left, and returns the bounds of single pieces.
    fn work(&self, progress: &Progress) -> Vec<Bounds> {
        let space = self.space;
        let mut found =
            Found { pieces: Vec::new(), best: TopK::new(self.wanted), counted: HashSet::default() };
        let mut bounds = Vec::new();
        while let number = progress.next_chunk.fetch_add(STRIPE_CHUNKS, Ordering::Relaxed)
            && number < space.chunks.len()
        {
            let first = number << space.chunk_bits;
            let pieces = (space.owners.len() - first).min(STRIPE_CHUNKS << space.chunk_bits);
            bounds.clear();
            bounds.reserve(pieces.div_ceil(BLOCK));
            for chunk in space.chunks[number..].iter().take(STRIPE_CHUNKS) {
                chunk.signs.scan(&progress.signs, &mut bounds);
            }
            let mut ceiling = Bound::MAX;
            for floor in floors_of_rounds(&bounds, self.wanted) {
                let least = floor.max(progress.signs.least_bound(self.threshold(progress, &found)));
                let positions = positions_between(&bounds, least, ceiling).into_iter();
                let candidates =
                    positions.filter(|&at| at < pieces).map(|at| (first + at, bounds.as_flattened()[at]));
                self.compare(candidates.collect(), progress, &mut found);
                if least > floor || floor == Bound::MIN {
                    break;
                }
                ceiling = floor - 1;
            }
        }
        found.pieces
    }

    fn threshold(&self, progress: &Progress, found: &Found) -> f32 {
        progress.share(found.best.threshold().max(self.least))
    }

    /// Narrows pieces down by their whole sign codes, and compares the rest by their fine codes.
    fn compare(&self, candidates: Vec<(usize, Bound)>, progress: &Progress, found: &mut Found) {
        let (space, signs) = (self.space, &progress.signs);
        let least = signs.least_bound(self.threshold(progress, found));
        let mut left = Vec::new();
        for (position, &(piece, by_half)) in candidates.iter().enumerate() {
            if let Some(&(later, _)) = candidates.get(position + 2 * PREFETCH_DISTANCE) {
                let (chunk, at) = space.chunk_of(later);
                chunk.signs.prefetch(at, signs);
            }
            let (chunk, at) = space.chunk_of(piece);
            if chunk.signs.whole_bound(at, signs, by_half) >= least {
                kernels::prefetch_item(space.owners.at(piece));
                left.push(piece);
            }
        }
        left.retain(|&piece| space.owners.get(piece) != DEAD && (self.is_wanted)(space.owners.get(piece)));
        for (position, &piece) in left.iter().enumerate() {
            if let Some(&later) = left.get(position + PREFETCH_DISTANCE) {
                kernels::prefetch(space.code(later).0);
            }
            let cosine = space.code(piece).cosine(self.query);
            let threshold = found.best.threshold();
            if cosine + self.query.widest_error() >= self.least.max(threshold - self.near_miss) {
                let (slot, (low, high)) = (space.owners.get(piece), self.query.bounds_of(cosine));
                found.pieces.push(Bounds { slot, low, high });
                if low > threshold && found.counted.insert(slot) {
                    found.best.offer(low, slot);
                }
            }
        }
        found.best.raise_threshold();
        self.threshold(progress, found);
    }
}

/// What one thread has found.
struct Found {
    pieces: Vec<Bounds>,
    best: TopK,
    /// A memory must count only once towards the threshold, although it has several pieces.
    counted: HashSet<Slot>,
}

/// Returns the positions of the bounds from `least` to `most`, in order.
fn positions_between(blocks: &[[Bound; BLOCK]], least: Bound, most: Bound) -> Vec<usize> {
    // Most blocks have none, and a branch on that would often be mispredicted.
    let (mut masks, mut count) = (vec![(0, 0); blocks.len()], 0);
    for (number, block) in (0u32..).zip(blocks) {
        let lanes =
            kernels::set_bits(std::array::from_fn(|lane| (block[lane] >= least) & (block[lane] <= most)));
        masks[count] = (number, lanes);
        count += usize::from(lanes != 0);
    }
    let mut positions = Vec::with_capacity(2 * count);
    for &(number, mut lanes) in &masks[..count] {
        while lanes != 0 {
            positions.push(number as usize * BLOCK + lanes.trailing_zeros() as usize);
            lanes &= lanes - 1;
        }
    }
    positions
}

/// Returns the lowest bound that each round takes.
fn floors_of_rounds(blocks: &[[Bound; BLOCK]], wanted: usize) -> impl Iterator<Item = Bound> + use<> {
    // The highest bound of each lane in a group of blocks is quick to find, and few good vectors share one.
    let highest_of = |group: &[[Bound; BLOCK]]| {
        group.iter().fold([Bound::MIN; BLOCK], |highest, block| {
            std::array::from_fn(|lane| highest[lane].max(block[lane]))
        })
    };
    let group_blocks = (blocks.len() / 32).clamp(1, 64);
    let mut highest = blocks.chunks(group_blocks).map(highest_of).collect::<Vec<_>>().into_flattened();
    let sizes = std::iter::successors(Some(wanted), |size| size.checked_mul(ROUND_GROWTH)).skip(1);
    let sizes: Vec<usize> = sizes.take_while(|&size| size < highest.len()).collect();
    let mut floors = vec![Bound::MIN];
    for size in sizes.into_iter().rev() {
        floors.push(*highest.select_nth_unstable_by(size, |a, b| b.cmp(a)).1);
        highest.truncate(size);
    }
    floors.into_iter().rev()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::vectors::codes::Codes;
    use crate::vectors::rotation::{cosine, rotated, unit};

    #[test]
    fn a_scan_that_threads_share_finds_the_nearest_of_the_wanted_memories() {
        let mut random = StdRng::seed_from_u64(1);
        let mut vector = || unit(&(0..96).map(|_| random.random_range(-1.0..1.0)).collect::<Vec<f64>>());
        // With three pieces each, some memories lie in two chunks.
        let memories: Vec<Vec<_>> = (0..12_000).map(|_| (0..3).map(|_| vector()).collect()).collect();
        let codes = |pieces| Codes::new("model".into(), pieces);
        let mut space = Space::new(codes(&memories[0]).space);
        space.chunk_bits = 8;
        (0..).zip(&memories).for_each(|(slot, pieces)| space.push(slot, &codes(pieces).words));
        assert!(space.chunks.len() >= MAX_THREADS * STRIPE_CHUNKS);

        let mut hits = 0;
        for round in 0..40 {
            let (exact, is_wanted) = (vector(), |slot: Slot| slot.is_multiple_of(1 + round % 4));
            let best =
                |pieces: &Vec<Vec<f64>>| pieces.iter().map(|it| cosine(&exact, it)).fold(-1.0, f64::max);
            let scored = memories.iter().map(|pieces| best(pieces) as f32).zip(0..);
            let nearest = TopK::of(scored.filter(|&(_, slot)| is_wanted(slot)), 10).slots();
            let (space, query) = (&space, &RotatedVector::new(rotated(&exact)));
            let found =
                Scan { space, query, wanted: 10, first_piece: 0, least: f32::MIN, near_miss: 0.0, is_wanted }
                    .run();
            assert!(found.len() < 500 && found.iter().all(|bounds| is_wanted(bounds.slot)));
            hits += found.iter().filter(|bounds| nearest.contains(&bounds.slot)).count();
        }
        assert!(hits >= 396, "{hits} of 400");
    }
}
