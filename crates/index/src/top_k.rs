//! Selects the k highest of many scores.

use crate::Slot;

/// On a tie, the later slot wins, because it is the newer write. A slot that is offered several times in a
/// row counts once, with its highest score.
pub struct TopK {
    count: usize,
    kept: Vec<(f32, Slot)>,
    threshold: f32,
}

impl TopK {
    /// `count` must be at least 1.
    pub fn new(count: usize) -> Self {
        Self { count, kept: Vec::new(), threshold: f32::NEG_INFINITY }
    }

    pub fn of(scores: impl Iterator<Item = (f32, Slot)>, count: usize) -> Self {
        let mut best = Self::new(count);
        scores.for_each(|(score, slot)| best.offer(score, slot));
        best
    }

    /// Returns the score below which nothing can enter the top k.
    pub fn threshold(&self) -> f32 {
        self.threshold
    }

    pub fn offer(&mut self, score: f32, slot: Slot) {
        match self.kept.last_mut() {
            Some((highest, last)) if *last == slot => *highest = highest.max(score),
            _ if score < self.threshold => {}
            _ => {
                if self.kept.len() >= 2 * self.count + 16 {
                    self.truncate();
                }
                self.kept.push((score, slot));
            }
        }
    }

    /// Brings the threshold up to date, if enough has been offered to make that worth its cost.
    pub fn raise_threshold(&mut self) {
        if self.kept.len() > self.count + self.count / 8 {
            self.truncate();
        }
    }

    fn truncate(&mut self) {
        if self.kept.len() >= self.count {
            let better_first = |a: &(f32, Slot), b: &(f32, Slot)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
            self.threshold = self.kept.select_nth_unstable_by(self.count - 1, better_first).1.0;
            self.kept.truncate(self.count);
        }
    }

    /// Returns the lowest score of the top k, or negative infinity if fewer than k were offered.
    pub fn lowest(mut self) -> f32 {
        self.truncate();
        self.threshold
    }

    /// Returns the slots of the top k, unsorted.
    pub fn slots(mut self) -> Vec<Slot> {
        self.truncate();
        self.kept.into_iter().map(|(_, slot)| slot).collect()
    }
}
