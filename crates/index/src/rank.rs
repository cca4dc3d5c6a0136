//! From a query to a short list, and from a short list to scores.
//!
//! No score depends on the other hits: each says how strong its own evidence is.

use memoryd_protocol::{Millis, Tier, Weighting};
use roaring::RoaringBitmap;

use crate::best::best;
use crate::{Index, Pick, Slot, SpaceId, Terms};

/// The cosine's part of a hybrid relevance. The words have the rest.
const MEANING_SHARE: f64 = 0.5;

/// How much of what the query's words leave open those of its background can add.
const BACKGROUND_SHARE: f32 = 0.5;

/// How much of a turn's words count for the turns beside it, and for how many of the best turns.
const NEIGHBOUR_SHARE: f32 = 0.5;
const LENDERS: usize = 64;

/// How the evidence of words and of meaning make one relevance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fusion {
    Hybrid,
    /// The cosine alone. Words stand in only for a memory that is not embedded yet.
    Semantic,
}

impl Fusion {
    pub fn relevance(self, words: f64, cosine: Option<f64>) -> f64 {
        match (self, cosine) {
            (_, None) => words,
            (Self::Semantic, Some(cosine)) => cosine,
            (Self::Hybrid, Some(cosine)) => (1.0 - MEANING_SHARE) * words + MEANING_SHARE * cosine.max(0.0),
        }
    }
}

/// What to look for.
pub struct Probe {
    pub terms: Option<Terms>,
    /// Words of what the query refers to, which count for less.
    pub background: Option<Terms>,
    /// A vector of unit length, and the space to compare it in.
    pub vector: Option<(SpaceId, Vec<f64>)>,
    pub fusion: Fusion,
    /// Lists every memory with a vector, in place of trusting the codes.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub pick: Pick,
    pub observed_at: Millis,
    /// The evidence of its words, from 0 to 1.
    pub words: f64,
    /// Whether it has vectors in the probe's space, to be read and compared.
    pub has_vectors: bool,
}

impl Index {
    /// An answer often lacks the words of the question before it, and a question those of its answer.
    fn lend_to_neighbours(&self, evidence: &mut [f32], within: &RoaringBitmap) {
        let Some(turns) = self.table.in_tier(Tier::Session) else { return };
        let matches = (turns & within)
            .into_iter()
            .map(|slot| (evidence[slot as usize], slot))
            .filter(|hit| hit.0 > 0.0);
        for (lent, slot) in best(matches, LENDERS) {
            for neighbour in self.table.neighbours(slot) {
                let own = &mut evidence[neighbour as usize];
                *own += (1.0 - *own) * NEIGHBOUR_SHARE * lent;
            }
        }
    }

    /// A list that holds the `wanted` most relevant memories of `within`, and as few others as it can.
    pub fn shortlist(&self, probe: &Probe, within: &RoaringBitmap, wanted: usize) -> Vec<Candidate> {
        let mut evidence = probe.terms.as_ref().map(|terms| self.words.evidence(terms)).unwrap_or_default();
        if let Some(background) = &probe.background {
            for (own, borrowed) in evidence.iter_mut().zip(self.words.evidence(background)) {
                *own += (1.0 - *own) * BACKGROUND_SHARE * borrowed;
            }
        }
        if probe.fusion == Fusion::Hybrid && probe.vector.is_some() && !evidence.is_empty() {
            self.lend_to_neighbours(&mut evidence, within);
        }
        let words = |slot: Slot| evidence.get(slot as usize).copied().unwrap_or(0.0);
        let space = probe.vector.as_ref().and_then(|(id, vector)| Some((self.spaces.find(id)?, vector)));
        let embedded = space.map_or_else(RoaringBitmap::new, |(space, _)| within & space.members());

        let by_meaning = match space {
            Some((space, vector)) if !probe.exact => {
                let relevance = |slot, cosine: f32| {
                    probe.fusion.relevance(words(slot).into(), Some(cosine.into())) as f32
                };
                self.spaces.search(space, vector, &embedded, wanted, relevance)
            }
            _ => embedded.iter().collect(),
        };
        let words_alone = match probe.fusion {
            Fusion::Hybrid => within - &embedded,
            Fusion::Semantic => self.unembedded(within),
        };
        let by_words =
            best(words_alone.iter().map(|slot| (words(slot), slot)).filter(|hit| hit.0 > 0.0), wanted);

        let candidate = |slot: Slot, has_vectors| {
            let row = self.table.row(slot);
            Candidate {
                pick: row.pick(),
                observed_at: row.observed_at,
                words: words(slot).into(),
                has_vectors,
            }
        };
        let by_meaning = by_meaning.into_iter().map(|slot| candidate(slot, true));
        by_meaning.chain(by_words.into_iter().map(|(_, slot)| candidate(slot, false))).collect()
    }
}

/// `query` has unit length.
pub fn cosine(query: &[f64], vector: &[f64]) -> f64 {
    let (dot, squares) =
        query.iter().zip(vector).fold((0.0, 0.0), |sums, (q, x)| (sums.0 + q * x, sums.1 + x * x));
    (dot / f64::sqrt(squares)).clamp(-1.0, 1.0)
}

/// Blends relevance with a recency that halves every half-life. The future counts as now.
pub fn score(weighting: &Weighting, relevance: f64, age_ms: Millis) -> f64 {
    let recency = (-(age_ms.max(0) as f64) / weighting.half_life_ms()).exp2();
    (weighting.relevance() * relevance + weighting.recency() * recency)
        / (weighting.relevance() + weighting.recency())
}
