//! A scored hit, and the steps that need the exact scores of all hits: relevance and later memories.

use std::cmp::Ordering;

use foldhash::{HashMap, HashSet};
use memoryd_index::{Candidate, LEAST_RELEVANT, Relation, chance_score};
use memoryd_protocol::{Explanation, Id, Tier};

/// Once a tier has a relevant hit, the query is on its subject, and its other hits need only this share of the
/// chance score.
const ON_SUBJECT: f64 = 0.5;
/// A best hit with this many times the next one's score is no chance match, however many memories there are.
const STANDS_OUT: f64 = 2.0;
/// A cosine by itself is about this much higher than the hybrid score of a chance match.
const COSINE_OFFSET: f64 = 0.1;

/// A later neighbour gets its closeness plus this share of the earlier hit's score, up to the second figure.
const NEIGHBOUR_BASE: f64 = 0.25;
const NEIGHBOUR_MOST: f64 = 0.95;
/// Many turns are near one another, so a later turn gets only this share, and displaces no good hit.
const NEIGHBOUR_TURN: f64 = 0.55;
/// The best hit's nearest later fact is among this many first hits.
const ASSURED_PLACES: usize = 5;
/// Puts a hit just above another without changing its score visibly.
const TIE_BREAK: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct Ranked {
    pub candidate: Candidate,
    pub similarity: Option<f64>,
    /// The position of the piece that has that similarity, and the number of pieces.
    pub piece: Option<(usize, usize)>,
    pub parts: Explanation,
}

impl Ranked {
    pub fn id(&self) -> Id {
        self.candidate.version_ref.id
    }

    pub fn score(&self) -> f64 {
        self.parts.total()
    }

    /// Sorts the best first, with the later memory winning a tie, and keeps `count`.
    pub fn keep_best(ranked: &mut Vec<Self>, count: usize) {
        let key = |hit: &Self| (hit.score(), hit.similarity, hit.candidate.stated_at, hit.id());
        ranked.sort_unstable_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(Ordering::Equal));
        ranked.truncate(count);
    }

    /// Keeps the relevant hits, and their later neighbours. `ranked` must be sorted.
    pub fn keep_relevant(ranked: &mut Vec<Self>, is_semantic: bool) {
        ranked.retain(|hit| !hit.candidate.is_copy());
        let score = |hit: &Self| {
            hit.score() - if is_semantic && hit.similarity.is_some() { COSINE_OFFSET } else { 0.0 }
        };
        let is_beyond_chance = |hit: &&Self| score(hit) >= chance_score(hit.candidate.peers);
        let tiers: HashSet<Tier> =
            ranked.iter().filter(is_beyond_chance).map(|hit| hit.candidate.version_ref.tier).collect();
        let is_on_subject = |hit: &&Self| {
            tiers.contains(&hit.candidate.version_ref.tier)
                && score(hit) >= LEAST_RELEVANT.max(ON_SUBJECT * chance_score(hit.candidate.peers))
        };
        let mut relevant: HashSet<Id> = ranked.iter().filter(is_on_subject).map(Self::id).collect();
        if let [best, next, ..] = &ranked[..]
            && best.similarity.is_some()
            && score(best) >= LEAST_RELEVANT.max(STANDS_OUT * next.score())
        {
            relevant.insert(best.id());
        }
        ranked.retain(|hit| {
            relevant.contains(&hit.id())
                || hit.candidate.later.is_some_and(|later| relevant.contains(&later.than))
        });
    }

    /// Raises a later version just above the earlier hit, and a later neighbour towards it. Then it keeps the
    /// best `count`.
    pub fn raise_later(ranked: &mut Vec<Self>, count: usize) {
        Self::keep_best(ranked, usize::MAX);
        let scores: HashMap<Id, f64> = ranked.iter().map(|hit| (hit.id(), hit.score())).collect();
        let last_assured = ranked.get(ASSURED_PLACES.min(count).saturating_sub(1)).filter(|_| count > 1);
        let assured_score = last_assured.map_or(0.0, |hit| hit.score() + TIE_BREAK);
        // In time order, the latest of several versions ends up first.
        ranked.sort_unstable_by_key(|hit| (hit.candidate.stated_at, hit.id()));
        let mut tie_break = 0.0;
        for hit in ranked.iter_mut() {
            let Some(later) = hit.candidate.later else { continue };
            let Some(&earlier) = scores.get(&later.than) else { continue };
            let least = match later.relation {
                Relation::Version => {
                    tie_break += TIE_BREAK;
                    earlier + tie_break
                }
                Relation::Neighbour { .. } if hit.candidate.version_ref.tier == Tier::Session => {
                    NEIGHBOUR_TURN * earlier
                }
                Relation::Neighbour { closeness, is_assured } => {
                    let share = (NEIGHBOUR_BASE + f64::from(closeness)).min(NEIGHBOUR_MOST);
                    (share * earlier).max(if is_assured {
                        assured_score.min(earlier - TIE_BREAK)
                    } else {
                        0.0
                    })
                }
            };
            hit.parts.later = (least - hit.score()).max(0.0);
        }
        Self::keep_best(ranked, count);
    }
}
