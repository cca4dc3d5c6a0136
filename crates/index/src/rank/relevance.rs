//! Computes a memory's relevance from its signals. `docs/recall.md` explains each part.
//!
//! Each part measures its own evidence on an absolute scale, so no score is relative to the best hit.

use memoryd_protocol::{Explanation, Millis, Weighting};

/// The cosine's share of a memory's own evidence. The words have the rest.
const MEANING: f64 = 0.5;
/// In a hybrid search, a memory without a vector gets this share of its words' evidence in place of a cosine.
const GUESSED_MEANING: f64 = 0.6;
/// A turn gains these shares of its gap to a neighbour's cosine, and of its gap to its session's best
/// evidence.
const NEIGHBOURS: f64 = 0.1;
const SESSION: f64 = 0.33;
/// A turn that ends in a question loses this share, because a question is seldom the answer.
const QUESTION_PENALTY: f64 = 0.12;

/// Each of these boosts adds its share of the gap between the evidence and 1.
const AUTHOR: f64 = 0.2;
const DATE: f64 = 0.4;
const WHEN: f64 = 0.2;
/// Boosts apply in full only from this much evidence, so that they cannot make an unrelated memory a match.
const FULL_EVIDENCE: f64 = 0.3;
/// A date counts a little even without evidence, for queries such as "what happened yesterday?".
const DATE_ALONE: f64 = 0.15;

/// A memory that contains the whole query as written gains this share of the remaining gap to 1.
const EXACT: f64 = 0.95;

/// The signals of one memory. Each number is between 0 and 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signals {
    /// The evidence of the memory's own words. `words_around` also counts the words of the neighbouring
    /// turns.
    pub words: f32,
    pub words_around: f32,
    /// The higher cosine of the two adjacent turns.
    pub meaning_beside: f32,
    /// The highest [`Self::own`] in its session.
    pub session: f32,
    pub is_question: bool,
    pub by_named_author: bool,
    pub date: f32,
    pub mentions_time: bool,
    /// The share of the query that consists of names and codes which the memory contains as written.
    pub exact: f32,
    /// Whether the query has a vector.
    pub is_hybrid: bool,
}

impl Signals {
    /// Returns the weight of the words, and the score for the meaning.
    fn shares(&self, cosine: Option<f64>) -> (f64, f64) {
        match cosine {
            Some(cosine) => (1.0 - MEANING, MEANING * cosine.max(0.0)),
            None if self.is_hybrid => (1.0 - MEANING + MEANING * GUESSED_MEANING, 0.0),
            None => (1.0, 0.0),
        }
    }

    pub fn own(&self, cosine: Option<f64>) -> f64 {
        let (word_share, meaning) = self.shares(cosine);
        word_share * f64::from(self.words_around) + meaning
    }

    /// The total never falls as the cosine rises.
    pub fn explain(&self, cosine: Option<f64>) -> Explanation {
        let (word_share, meaning) = self.shares(cosine);
        let kept = if self.is_question { 1.0 - QUESTION_PENALTY } else { 1.0 };
        let nearer = cosine.map_or(0.0, |own| (f64::from(self.meaning_beside) - own.max(0.0)).max(0.0));
        let mut parts = Explanation {
            words: kept * word_share * f64::from(self.words),
            meaning: kept * meaning,
            neighbours: kept * word_share * f64::from(self.words_around - self.words) + NEIGHBOURS * nearer,
            session: SESSION * (f64::from(self.session) - self.own(cosine)).max(0.0),
            ..Explanation::default()
        };
        let evidence = parts.total();
        let gap = 1.0 - evidence;
        let strength = (evidence / FULL_EVIDENCE).min(1.0).powi(2);
        parts.author = gap * strength * AUTHOR * f64::from(self.by_named_author);
        parts.date = gap * strength.max(DATE_ALONE) * DATE * f64::from(self.date);
        parts.when = gap * strength * WHEN * f64::from(self.mentions_time);
        parts.exact = (1.0 - parts.total()) * EXACT * f64::from(self.exact).powi(2);
        parts
    }
}

/// Blends relevance with a recency that halves every half-life. A time in the future counts as now.
pub fn apply_recency(weighting: &Weighting, parts: &mut Explanation, age_ms: Millis) {
    let total = weighting.relevance() + weighting.recency();
    parts.scale(weighting.relevance() / total);
    parts.recency = weighting.recency() / total * (-(age_ms.max(0) as f64) / weighting.half_life_ms()).exp2();
}
