//! From what is known of one memory to its relevance. `docs/recall.md` explains each part.
//!
//! Every part says how strong its own evidence is, so nothing is scaled to the best hit.

use memoryd_protocol::{Explanation, Millis, Weighting};

/// The cosine's share of a memory's own evidence. The words have the rest.
const MEANING: f64 = 0.5;
/// Where others have a cosine and a memory has none, this share of its words' evidence stands in.
const GUESSED_MEANING: f64 = 0.6;
/// How much of the way a turn goes towards a neighbour's cosine, and towards its session's best evidence.
const NEIGHBOURS: f64 = 0.1;
const SESSION: f64 = 0.33;
/// What a turn loses by ending in a question, which is seldom the answer.
const ASKS: f64 = 0.12;

/// How much of what the evidence leaves open each circumstance adds.
const AUTHOR: f64 = 0.2;
const DATE: f64 = 0.4;
const WHEN: f64 = 0.2;
/// Circumstances count in full from this much evidence, so they cannot make an unrelated memory a match.
const FULL_EVIDENCE: f64 = 0.3;
/// A date counts a little with no evidence at all, for "what happened yesterday?".
const DATE_ALONE: f64 = 0.15;

/// How much of what is then left open is added for holding the whole query as written.
const EXACT: f64 = 0.95;

/// Each from 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signals {
    /// The evidence of its own words, and of those with the words of the turns around it.
    pub words: f32,
    pub words_around: f32,
    /// The higher cosine of the turns beside it.
    pub meaning_beside: f32,
    /// The highest [`Self::own`] in its session.
    pub session: f32,
    pub asks: bool,
    pub by_named_author: bool,
    pub date: f32,
    pub tells_when: bool,
    /// The share of the query that is names and codes which it has as written.
    pub exact: f32,
    /// Whether the query has a vector.
    pub is_hybrid: bool,
}

impl Signals {
    /// What the words count for, and the meaning.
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
        let kept = if self.asks { 1.0 - ASKS } else { 1.0 };
        let nearer = cosine.map_or(0.0, |own| (f64::from(self.meaning_beside) - own.max(0.0)).max(0.0));
        let mut parts = Explanation {
            words: kept * word_share * f64::from(self.words),
            meaning: kept * meaning,
            neighbours: kept * word_share * f64::from(self.words_around - self.words) + NEIGHBOURS * nearer,
            session: SESSION * (f64::from(self.session) - self.own(cosine)).max(0.0),
            ..Explanation::default()
        };
        let evidence = parts.total();
        let (open, strength) = (1.0 - evidence, (evidence / FULL_EVIDENCE).min(1.0).powi(2));
        parts.author = open * strength * AUTHOR * f64::from(self.by_named_author);
        parts.date = open * strength.max(DATE_ALONE) * DATE * f64::from(self.date);
        parts.when = open * strength * WHEN * f64::from(self.tells_when);
        parts.exact = (1.0 - parts.total()) * EXACT * f64::from(self.exact).powi(2);
        parts
    }
}

/// Blends relevance with a recency that halves every half-life. The future counts as now.
pub fn weigh(weighting: &Weighting, parts: &mut Explanation, age_ms: Millis) {
    let whole = weighting.relevance() + weighting.recency();
    parts.scale(weighting.relevance() / whole);
    parts.recency = weighting.recency() / whole * (-(age_ms.max(0) as f64) / weighting.half_life_ms()).exp2();
}
