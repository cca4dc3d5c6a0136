//! Finds the later memories that may outdate the best candidates. None is hidden on that guess.

use foldhash::HashMap;
use memoryd_protocol::{HOLDS_WITH, Id};

use super::pool::{CandidatePool, Scored};
use super::threshold::{LEAST_RELEVANT, chance_score};
use crate::{Index, Slot};

/// Only a statement of up to this many words is taken for one fact.
const MAX_WORDS: u16 = 60;

/// Versions are looked for among this many of the best candidates.
const MAX_VERSIONED: usize = 64;
/// A memory answers as well as another if it has the same words of the query, and this share of its score.
/// The second figure applies if they lack some of the query's words, because their meaning must then decide.
const EQUALLY_WELL: [f32; 2] = [0.85, 0.93];
/// From this share, a memory has the whole query.
const WHOLE_QUERY: f32 = 0.99;
/// Two such memories must be this near if both have the whole query, some of it, or hardly any. Turns need the
/// next higher figure.
const SAME_SUBJECT: [f32; 3] = [0.25, 0.5, 0.75];
/// A match rests on words if they make up this share of the query.
const MATCHED_BY_WORDS: f32 = 0.3;

/// This many of the best candidates bring their later neighbours, if they have this share of the best score.
const MAX_ANCHORS: usize = 3;
const ANCHOR_SHARE: f32 = 0.8;
/// A candidate brings this many neighbours, if they have this share of the nearest one's cosine.
const MAX_NEIGHBOURS: usize = 3;
const NEIGHBOUR_SHARE: f32 = 0.7;
/// A neighbour is at least this near. The turns of a conversation are all alike, so they need the second figure.
const LEAST_CLOSENESS: [f32; 2] = [0.24, 0.5];
/// One search compares this many vectors with its candidates, so that its time has a bound in a large store.
const COMPARED_VECTORS: usize = 50_000;

/// Says that a candidate is later than another one, and close to it.
#[derive(Clone, Copy, Debug)]
pub struct Later {
    pub than: Id,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// It answers the query as well as the earlier memory does.
    Version,
    /// It has this cosine with the earlier memory. The best candidate's nearest fact is assured of a place.
    Neighbour { closeness: f32, is_assured: bool },
}

impl Index {
    /// Whether the memory's text is short enough to be one fact, and is not a question.
    pub fn is_statement(&self, slot: Slot) -> bool {
        let profile = self.words.profile(slot);
        (1..=MAX_WORDS).contains(&profile.words) && !profile.is_question
    }

    /// Whether the text has a word such as "also", so that it replaces no earlier fact.
    pub fn is_addition(&self, slot: Slot) -> bool {
        self.words.profile(slot).is_addition
    }

    /// Whether `later` was stated after `earlier`, and is not a copy of it.
    pub fn is_later_statement(&self, later: Slot, earlier: Slot) -> bool {
        let [new_wording, old_wording] = [later, earlier].map(|slot| self.words.profile(slot).wording);
        let [new, old] = [later, earlier].map(|slot| self.table.packed.get(slot));
        // Notes with one date were stored in the order of their files and lines, which says nothing about time.
        let are_of_one_date =
            new.rare().note.is_some() && old.rare().note.is_some() && new.stated_at() == old.stated_at();
        new.statement_order() > old.statement_order()
            && !are_of_one_date
            && (new_wording != old_wording || new_wording == 0)
    }

    /// Whether someone has said that both memories are true.
    pub fn both_hold(&self, one: Slot, other: Slot) -> bool {
        let [one, other] = [one, other].map(|slot| self.table.packed.get(slot));
        one.rare().has_link(HOLDS_WITH, other.id()) || other.rare().has_link(HOLDS_WITH, one.id())
    }

    fn is_own_statement(&self, slot: Slot) -> bool {
        self.is_statement(slot) && !self.is_reply(slot)
    }

    /// One person's turn does not outdate another person's, and a copy outdates nothing.
    fn could_outdate(&self, later: Slot, earlier: Slot) -> bool {
        let [new, old] = [later, earlier].map(|slot| self.table.packed.get(slot).attributes());
        self.is_later_statement(later, earlier)
            && self.is_own_statement(later)
            && !self.both_hold(later, earlier)
            && (new.author == old.author || !self.is_turn(later) || !self.is_turn(earlier))
    }
}

impl CandidatePool<'_> {
    fn is_version(&self, later: &Scored, earlier: &Scored) -> bool {
        let (new, old) = (&later.signals, &earlier.signals);
        let answers_as_well = later.score
            >= EQUALLY_WELL[usize::from(old.coverage < WHOLE_QUERY)] * earlier.score
            && old.query_words & !new.query_words == 0
            && new.exact >= old.exact
            && new.by_named_author >= old.by_named_author;
        if !answers_as_well
            || !self.index.could_outdate(later.slot, earlier.slot)
            || self.index.is_addition(later.slot)
        {
            return false;
        }
        let has_several_words = old.query_words.count_ones() >= 2;
        let doubt = match old.coverage {
            WHOLE_QUERY.. if has_several_words => 0,
            MATCHED_BY_WORDS.. => 1,
            _ => 2,
        } + usize::from(self.index.is_turn(later.slot));
        match self.search.as_ref().filter(|_| later.cosine.is_some() && earlier.cosine.is_some()) {
            Some(search) => {
                search.cosine_with(later.slot, &search.vector_of(earlier.slot)) >= SAME_SUBJECT[doubt.min(2)]
            }
            None => has_several_words && doubt < 2,
        }
    }

    /// Returns the later memories by slot. `scored` must have the best first.
    pub fn later_memories(&self, scored: &[Scored], wanted: usize) -> HashMap<Slot, Later> {
        let mut found = HashMap::default();
        let originals =
            scored.iter().filter(|it| !it.signals.is_copy && f64::from(it.score) >= LEAST_RELEVANT);
        let best: Vec<&Scored> = originals.take(MAX_VERSIONED).collect();
        let anchors = || best.iter().take(wanted).filter(|it| self.index.is_own_statement(it.slot));
        let id = |slot| self.index.table.packed.get(slot).id();

        // A query that names a time, or asks for a list, does not ask for the latest answer.
        if self.search_request.period.is_none() && !self.query.asks_for_several {
            for earlier in anchors() {
                for later in best.iter().filter(|later| self.is_version(later, earlier)) {
                    found
                        .entry(later.slot)
                        .or_insert(Later { than: id(earlier.slot), relation: Relation::Version });
                }
            }
        }

        let (Some(search), Some(first)) = (&self.search, best.first()) else { return found };
        let least_score = (ANCHOR_SHARE * first.score).max(chance_score(self.peers(first.slot)) as f32);
        // The nearest of many unrelated memories is nearer than the nearest of a few.
        let by_chance = 0.07 + 0.04 * (search.members().len() as f32).ln();
        let mut budget = COMPARED_VECTORS;
        for earlier in anchors().filter(|it| it.score >= least_score && it.cosine.is_some()).take(MAX_ANCHORS)
        {
            let stated_at = self.index.table.packed.get(earlier.slot).stated_at();
            let least = |slot| by_chance.max(LEAST_CLOSENESS[usize::from(self.index.is_turn(slot))]);
            let index = self.index;
            let is_wanted = |slot| {
                index.table.packed.get(slot).stated_at() > stated_at
                    && index.could_outdate(slot, earlier.slot)
            };
            let lowest = by_chance.max(LEAST_CLOSENESS[0]);
            let mut nearest = search.neighbours(earlier.slot, lowest, &mut budget, is_wanted);
            let mut wordings = foldhash::HashSet::default();
            nearest.retain(|&(closeness, slot)| {
                let wording = self.index.words.profile(slot).wording;
                closeness >= least(slot) && (wording == 0 || wordings.insert(wording))
            });
            for (position, &(closeness, slot)) in nearest.iter().take(MAX_NEIGHBOURS).enumerate() {
                if closeness >= NEIGHBOUR_SHARE * nearest[0].0 {
                    let is_assured = position == 0 && earlier.slot == first.slot && !self.index.is_turn(slot);
                    let relation = Relation::Neighbour { closeness, is_assured };
                    found.entry(slot).or_insert(Later { than: id(earlier.slot), relation });
                }
            }
        }
        found
    }
}
