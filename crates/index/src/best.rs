//! Keeps the highest few of many scores.

use crate::Slot;

/// Among equals the later slot, which is the newer write, wins. A slot offered twice counts once.
pub struct Best {
    count: usize,
    kept: Vec<(f32, Slot)>,
    floor: f32,
}

impl Best {
    /// `count` is 1 or more.
    pub fn new(count: usize) -> Self {
        Self { count, kept: Vec::new(), floor: f32::NEG_INFINITY }
    }

    pub fn of(scores: impl Iterator<Item = (f32, Slot)>, count: usize) -> Self {
        let mut best = Self::new(count);
        scores.for_each(|(score, slot)| best.offer(score, slot));
        best
    }

    /// No lower score can be among the best.
    pub fn floor(&self) -> f32 {
        self.floor
    }

    pub fn offer(&mut self, score: f32, slot: Slot) {
        if score >= self.floor {
            self.kept.push((score, slot));
            if self.kept.len() == 2 * self.count + 32 {
                self.cut();
            }
        }
    }

    fn cut(&mut self) {
        self.kept.sort_unstable_by_key(|&(score, slot)| {
            std::cmp::Reverse(u64::from(slot) << 32 | u64::from(ordered(score)))
        });
        self.kept.dedup_by_key(|(_, slot)| *slot);
        if self.kept.len() >= self.count {
            let rank = |&(score, slot): &(f32, Slot)| std::cmp::Reverse((ordered(score), slot));
            self.floor = self.kept.select_nth_unstable_by_key(self.count - 1, rank).1.0;
            self.kept.truncate(self.count);
        }
    }

    /// The lowest score of the best, if as many were offered as it keeps.
    pub fn lowest(mut self) -> f32 {
        self.cut();
        self.floor
    }

    /// In no order.
    pub fn slots(mut self) -> Vec<Slot> {
        self.cut();
        self.kept.into_iter().map(|(_, slot)| slot).collect()
    }
}

/// An integer that sorts as the float does.
fn ordered(score: f32) -> u32 {
    if score.is_sign_negative() { !score.to_bits() } else { score.to_bits() | 1 << 31 }
}
