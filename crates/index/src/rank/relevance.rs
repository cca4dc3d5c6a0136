//! Computes a memory's relevance from its signals. `docs/recall.md` explains each part.
//!
//! Each part measures its own evidence on an absolute scale, so no score is relative to the best hit.

use memoryd_protocol::{Explanation, Millis, Weighting};

/// The cosine's share of a memory's own evidence. The words have the rest.
const MEANING: f64 = 0.55;
/// In a hybrid search, a memory without a vector gets this share of its words' evidence in place of a cosine.
const GUESSED_MEANING: f64 = 0.65;
/// A turn gains these shares of its gap to a neighbour's cosine, and of its gap to its session's best
/// evidence.
const NEIGHBOURS: f64 = 0.1;
const SESSION: f64 = 0.33;
/// A turn loses these shares if it only asks, or opens by acknowledging the turn before. Neither is often the
/// answer.
const QUESTION_PENALTY: f64 = 0.15;
const ACKNOWLEDGEMENT_PENALTY: f64 = 0.05;

/// The best of many passages matches by chance, so a memory with more words than this loses some evidence. It
/// loses a tenth each time that its length doubles, and keeps at least `LEAST_LENGTH_PRIOR`.
const SHORT_WORDS: f32 = 60.0;
const LENGTH_EXPONENT: f32 = 0.15;
const LEAST_LENGTH_PRIOR: f32 = 0.7;
/// An agent's reply keeps this share, because it mostly restates what the person said.
pub const REPLY_PRIOR: f32 = 0.8;
/// Neither loss applies to a passage that has the whole query, which is no chance match. They fade with this
/// power of the share that it has.
const COVERAGE_EXPONENT: i32 = 4;

/// Each of these boosts adds its share of the gap between the evidence and 1.
const AUTHOR: f64 = 0.2;
const DATE: f64 = 0.6;
const WHEN: f64 = 0.2;
const TOPIC: f64 = 0.2;
const INSTRUCTION: f64 = 0.2;
/// Together they add at most this share.
const ALL_BOOSTS: f64 = 0.95;
/// Boosts apply in full only from this much evidence, so that they cannot make an unrelated memory a match.
const FULL_EVIDENCE: f64 = 0.3;
/// A date counts this much even without evidence. The second figure is for a memory within the period, when the
/// query has only one word besides the time.
const DATE_ALONE: [f64; 2] = [0.1, 0.4];
/// If the query is only a time, the date has this share of the score. Outside the period it counts for little.
const DATE_DECIDES: f64 = 0.7;
const OUTSIDE_PERIOD: f64 = 0.1;

/// A copy of a better hit keeps this share of its score.
const COPY: f64 = 0.1;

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
    pub is_acknowledgement: bool,
    pub is_instruction: bool,
    /// The query's words that its best passage has, with one bit for each, and their share of the query.
    pub query_words: u64,
    pub coverage: f32,
    /// The share of the query that it has and the two turns before it lack.
    pub introduces: f32,
    /// The shares of its evidence that it loses as a long memory, and as an agent's reply.
    pub length_loss: f32,
    pub reply_loss: f32,
    pub is_copy: bool,
    /// The number of the query's words besides its time, if it names a time.
    pub subject_words: Option<usize>,
    pub by_named_author: bool,
    pub date: f32,
    pub mentions_time: bool,
    /// The share of the query that consists of names and codes which the memory contains as written.
    pub exact: f32,
    /// Whether the query has a vector.
    pub is_hybrid: bool,
}

pub fn length_prior(words: u16) -> f32 {
    let words = f32::from(words);
    if words <= SHORT_WORDS {
        1.0
    } else {
        (SHORT_WORDS / words).powf(LENGTH_EXPONENT).max(LEAST_LENGTH_PRIOR)
    }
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
        let kept = (1.0 - QUESTION_PENALTY * f64::from(self.is_question))
            * (1.0 - ACKNOWLEDGEMENT_PENALTY * f64::from(self.is_acknowledgement));
        let nearer = cosine.map_or(0.0, |own| (f64::from(self.meaning_beside) - own.max(0.0)).max(0.0));
        let mut parts = Explanation {
            words: kept * word_share * f64::from(self.words),
            meaning: kept * meaning,
            neighbours: kept * word_share * f64::from(self.words_around - self.words) + NEIGHBOURS * nearer,
            session: SESSION * (f64::from(self.session) - self.own(cosine)).max(0.0),
            ..Explanation::default()
        };
        let by_chance = f64::from(1.0 - self.coverage.powi(COVERAGE_EXPONENT));
        let [length_loss, reply_loss] =
            [self.length_loss, self.reply_loss].map(|it| by_chance * f64::from(it));
        parts.length -= parts.total() * length_loss;
        parts.reply -= parts.total() * reply_loss;
        if self.subject_words == Some(0) {
            parts.scale(1.0 - DATE_DECIDES);
            parts.date =
                DATE_DECIDES * f64::from(self.date) * if self.date < 1.0 { OUTSIDE_PERIOD } else { 1.0 };
        } else {
            self.add_boosts(&mut parts);
        }
        let exact = EXACT * f64::from(self.exact).powi(2) * (1.0 - length_loss) * (1.0 - reply_loss);
        parts.exact = (1.0 - parts.total()) * exact;
        parts.repeat -= parts.total() * (1.0 - COPY) * f64::from(self.is_copy);
        parts
    }

    fn add_boosts(&self, parts: &mut Explanation) {
        let evidence = parts.total();
        let strength = (evidence / FULL_EVIDENCE).min(1.0).powi(2);
        let date_alone = DATE_ALONE[usize::from(self.subject_words == Some(1) && self.date == 1.0)];
        let boosts = [
            strength * AUTHOR * f64::from(self.by_named_author),
            strength.max(date_alone) * DATE * f64::from(self.date),
            strength * WHEN * f64::from(self.mentions_time),
            strength * TOPIC * f64::from(self.introduces),
            strength * INSTRUCTION * f64::from(self.is_instruction),
        ];
        let gap = (1.0 - evidence) * ALL_BOOSTS / boosts.iter().sum::<f64>().max(ALL_BOOSTS);
        [parts.author, parts.date, parts.when, parts.topic, parts.instruction] =
            boosts.map(|boost| gap * boost);
    }
}

/// Blends relevance with a recency that halves every half-life. A time in the future counts as now.
pub fn apply_recency(weighting: &Weighting, parts: &mut Explanation, age_ms: Millis) {
    let total = weighting.relevance() + weighting.recency();
    parts.scale(weighting.relevance() / total);
    parts.recency = weighting.recency() / total * (-(age_ms.max(0) as f64) / weighting.half_life_ms()).exp2();
}
