//! The scores from which a hit counts as relevant. `docs/recall.md` explains the rule.

/// No hit with a lower score is relevant. A loose paraphrase that shares no word scores a little more.
pub const LEAST_RELEVANT: f64 = 0.125;
/// A hit with this score is relevant in a store of any size.
const ALWAYS_RELEVANT: f64 = 0.45;

/// Returns the score that the best of `memories` unrelated memories seldom reaches. The best of many chance
/// matches grows with the logarithm of their number.
pub fn chance_score(memories: u64) -> f64 {
    (0.065 * (memories as f64).ln() - 0.06).clamp(LEAST_RELEVANT, ALWAYS_RELEVANT)
}
