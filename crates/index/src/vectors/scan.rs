//! Scans a space's sign codes for the vectors nearest to a query.
//!
//! The threshold is a cosine that enough memories are known to reach. It rises during the scan, so ever fewer
//! vectors need their fine codes read.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use super::codes::RotatedVector;
use super::kernels;
use super::signs::SignQuery;
use super::space::Space;
use crate::slot::{DEAD, Slot};
use crate::top_k::TopK;

/// The threshold is brought up to date after this many blocks.
const STEP_BLOCKS: usize = 16;
/// A thread is worth starting for this many chunks.
const CHUNKS_PER_THREAD: usize = 32;
/// More threads than this would only wait for the RAM.
const MAX_THREADS: usize = 4;
/// Threads share their threshold in multiples of this.
const THRESHOLD_UNIT: f32 = 1.0 / (1 << 20) as f32;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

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
        let threads =
            ((self.space.chunks.len() - first_chunk) / CHUNKS_PER_THREAD).min(MAX_THREADS).min(*CORES);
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

    /// Scans chunks until none is left, and returns the bounds of single pieces.
    fn work(&self, progress: &Progress) -> Vec<Bounds> {
        let space = self.space;
        let (mut found, mut best) = (Vec::new(), TopK::new(self.wanted));
        let (mut fetched, mut fetching) = (Vec::new(), Vec::new());
        loop {
            let number = progress.next_chunk.fetch_add(1, Ordering::Relaxed);
            let Some(chunk) = space.chunks.get(number) else { return found };
            let first = number << space.chunk_bits;
            // A memory must count only once towards the threshold, although it has several pieces.
            let mut counted = first.checked_sub(1).map_or(DEAD, |piece| space.owners.get(piece));
            let blocks = chunk.signs.blocks();
            // The fine codes of one step arrive while the next is scanned, so the last step scans nothing.
            for start in (0..blocks + STEP_BLOCKS).step_by(STEP_BLOCKS) {
                let threshold = progress.share(best.threshold().max(self.least));
                let step = start.min(blocks)..blocks.min(start + STEP_BLOCKS);
                chunk.signs.candidates(step, &progress.signs, threshold, |at| {
                    kernels::prefetch(space.code(first + at).0);
                    kernels::prefetch(std::slice::from_ref(space.owners.at(first + at)));
                    fetching.push(first + at);
                });
                for piece in fetched.drain(..) {
                    let cosine = space.code(piece).cosine(self.query);
                    if cosine + self.query.widest_error() >= self.least.max(threshold - self.near_miss)
                        && let slot = space.owners.get(piece)
                        && slot != DEAD
                        && (self.is_wanted)(slot)
                    {
                        let (low, high) = self.query.bounds_of(cosine);
                        found.push(Bounds { slot, low, high });
                        if low > threshold && std::mem::replace(&mut counted, slot) != slot {
                            best.offer(low, slot);
                        }
                    }
                }
                best.raise_threshold();
                std::mem::swap(&mut fetched, &mut fetching);
            }
        }
    }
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
        assert!(space.chunks.len() >= MAX_THREADS * CHUNKS_PER_THREAD);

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
