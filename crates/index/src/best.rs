//! Keeps the highest few of many scores.

use crate::Slot;

/// The `count` highest, in no order. Among equals the later slot, which is the newer write, wins.
pub fn best(scores: impl Iterator<Item = (f32, Slot)>, count: usize) -> Vec<(f32, Slot)> {
    let cut = |kept: &mut Vec<(f32, Slot)>| {
        let lowest =
            kept.select_nth_unstable_by(count - 1, |a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1))).1.0;
        kept.truncate(count);
        lowest
    };
    let (mut kept, mut floor) = (Vec::new(), f32::NEG_INFINITY);
    for scored in scores {
        if scored.0 >= floor {
            kept.push(scored);
            if kept.len() == 2 * count + 64 {
                floor = cut(&mut kept);
            }
        }
    }
    if kept.len() > count {
        cut(&mut kept);
    }
    kept
}
