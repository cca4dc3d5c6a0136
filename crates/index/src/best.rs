//! Keeps the highest few of many scores.

use crate::Slot;

/// Among equals the later slot, which is the newer write, wins. A slot offered several times in a row
/// counts once.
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
        match self.kept.last_mut() {
            Some((held, last)) if *last == slot => *held = held.max(score),
            _ if score < self.floor => {}
            _ => {
                if self.kept.len() >= 2 * self.count + 16 {
                    self.cut();
                }
                self.kept.push((score, slot));
            }
        }
    }

    fn cut(&mut self) {
        if self.kept.len() >= self.count {
            let better_first = |a: &(f32, Slot), b: &(f32, Slot)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
            self.floor = self.kept.select_nth_unstable_by(self.count - 1, better_first).1.0;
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
