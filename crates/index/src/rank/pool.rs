//! Collects the best candidates of each signal, and then computes every signal for each candidate.

use foldhash::HashMap;
use memoryd_protocol::{Origin, Tier};
use roaring::RoaringBitmap;

use super::relevance::{REPLY_PRIOR, Signals, length_prior};
use super::search_request::SearchRequest;
use crate::top_k::TopK;
use crate::vectors::{Bounds, VectorSearch};
use crate::words::{Bm25Scores, MENTIONS_TIME, PostingList, form_weights};
use crate::{Index, Query, Slot};

/// Each signal contributes twice as many candidates as are wanted, and at least this many.
const MIN_CANDIDATES: usize = 64;
/// The candidates by meaning are those within this much of the cosines of the wanted hits.
const NEAR_MISS: f32 = 0.12;
/// Only this many of a period's latest memories can become candidates by their date alone.
const MAX_DATED: usize = 4096;

/// The weights of the neighbouring turns' words, in the order of [`crate::turns::Turns::around`].
///
/// An answer often lacks the words of the question before it.
const NEIGHBOUR_WEIGHTS: [f32; 4] = [0.8, 0.3, 0.3, 0.15];
/// The background's words can add this share of the gap between the query's evidence and 1.
const BACKGROUND_SHARE: f32 = 0.5;

/// A candidate whose cosine is known only within bounds.
pub struct Scored {
    pub slot: Slot,
    pub signals: Signals,
    pub cosine: Option<Bounds>,
    /// The score at the lowest possible cosine.
    pub score: f32,
}

impl Scored {
    pub fn update_score(&mut self) {
        self.score = self.signals.explain(self.cosine.map(|cosine| cosine.low.into())).total() as f32;
    }

    pub fn highest_score(&self) -> f32 {
        self.cosine.map_or(self.score, |cosine| self.signals.explain(Some(cosine.high.into())).total() as f32)
    }
}

pub struct CandidatePool<'a> {
    pub(super) index: &'a Index,
    pub(super) search_request: &'a SearchRequest,
    pub(super) query: &'a Query,
    within: &'a RoaringBitmap,
    matches: Bm25Scores<'a>,
    background: Option<Bm25Scores<'a>>,
    pub(super) search: Option<VectorSearch<'a>>,
    /// Each author whom the query names has two lists: their own memories, and the memories that mention
    /// them.
    authors: Vec<[PostingList<'a>; 2]>,
    /// Each form of the query's names and codes, with its share of the query.
    literals: Vec<(PostingList<'a>, f32)>,
    time_mentions: Option<PostingList<'a>>,
    /// The number of searched memories in each tier, less the copies that have been found.
    pub(super) tier_sizes: [u64; Tier::ALL.len()],
}

fn literal_shares<'a>(
    index: &'a Index,
    query: &Query,
    matches: &Bm25Scores<'_>,
) -> Vec<(PostingList<'a>, f32)> {
    let idfs: Vec<_> = matches.idfs().collect();
    let mut shares = Vec::new();
    let mut total_weight: f32 = idfs.iter().sum();
    // An author's name is not used as a literal, because it mostly occurs where other people address them.
    for literal in query.literals.iter().filter(|literal| !index.words.has_term(&literal.author)) {
        let forms: Vec<_> = literal.forms.iter().map(|form| index.words.posting_list(form)).collect();
        // A code is more specific than its words, so it outweighs the sentence around it.
        let beyond_words: f32 = forms.iter().filter(|_| literal.is_code).map(|form| form.idf()).sum();
        let weight = beyond_words + literal.words.iter().map(|&word| idfs[word]).sum::<f32>();
        total_weight += beyond_words;
        let weights = form_weights(&literal.forms);
        shares.extend(
            forms
                .into_iter()
                .zip(&weights)
                .map(|(form, it)| (form, weight * it / weights.iter().sum::<f32>())),
        );
    }
    shares.into_iter().map(|(form, weight)| (form, weight / total_weight)).collect()
}

impl<'a> CandidatePool<'a> {
    pub fn new(
        index: &'a Index,
        search_request: &'a SearchRequest,
        query: &'a Query,
        search: Option<VectorSearch<'a>>,
        within: &'a RoaringBitmap,
    ) -> Self {
        let words = &index.words;
        let matches = Bm25Scores::new(words, query, search_request.is_rough);
        let names = query.names.iter().filter(|(mark, _)| words.has_term(mark));
        Self {
            index,
            search_request,
            query,
            within,
            background: search_request
                .background
                .as_ref()
                .map(|background| Bm25Scores::new(words, background, false)),
            search,
            authors: names.map(|(mark, term)| [mark, term].map(|it| words.posting_list(it))).collect(),
            literals: literal_shares(index, query, &matches),
            time_mentions: query.asks_when.then(|| words.posting_list(MENTIONS_TIME)),
            tier_sizes: index.table.tier_sizes(within),
            matches,
        }
    }

    /// Returns the number of searched memories in the memory's tier.
    pub fn peers(&self, slot: Slot) -> u64 {
        self.tier_sizes[self.index.table.packed.get(slot).attributes().tier as usize]
    }

    /// Returns the share of a turn's evidence that counts for the turns around it.
    fn prior(&self, slot: Slot) -> f32 {
        length_prior(self.index.words.profile(slot).words)
            * if self.index.is_reply(slot) { REPLY_PRIOR } else { 1.0 }
    }

    fn around(&self, slot: Slot) -> [Option<Slot>; 4] {
        self.index.turns.around(slot).map(|turn| turn.filter(|&turn| self.within.contains(turn)))
    }

    fn uses_only_keywords(&self) -> bool {
        let has_boosts =
            self.search_request.period.is_some() || self.time_mentions.is_some() || !self.authors.is_empty();
        self.search.is_none() && self.background.is_none() && self.index.turns.is_empty() && !has_boosts
    }

    /// Returns how many candidates each signal contributes.
    pub fn count_for(&self, wanted: usize) -> usize {
        (2 * wanted).max(if self.uses_only_keywords() { MIN_CANDIDATES / 4 } else { MIN_CANDIDATES })
    }

    fn candidates(&self, wanted: usize) -> Vec<Slot> {
        if self.search_request.exact {
            return self.within.iter().collect();
        }
        let within = self.within;
        let count = self.count_for(wanted);
        let mut slots = self.matches.best(within, count);
        // Long memories and replies must not take all the places, since they may yet lose to short ones.
        let has_long_or_reply = |slots: &[Slot]| slots.iter().any(|&slot| self.prior(slot) < 1.0);
        if has_long_or_reply(&slots) {
            slots.extend(self.matches.best_weighted(within, count, |slot| self.prior(slot)));
        }
        slots.extend(self.background.iter().flat_map(|background| background.best(within, count)));
        let lists = self.literals.iter().map(|(form, _)| form).chain(self.authors.iter().map(|[own, _]| own));
        let lists = lists.filter(|list| !self.search_request.is_rough || !list.is_common());
        slots.extend(lists.flat_map(|list| self.matches.best_in_list(list, within, count)));
        if let Some(search) = &self.search {
            let nearest = search.nearest(wanted, NEAR_MISS);
            let best = TopK::of(nearest.iter().map(Bounds::scored), count).slots();
            if has_long_or_reply(&best) {
                let weighted = nearest.iter().map(|it| (it.middle() * self.prior(it.slot), it.slot));
                slots.extend(TopK::of(weighted, count).slots());
            }
            slots.extend(best);
        }
        if let Some(period) = &self.search_request.period {
            let dated = period.spans.iter().flat_map(|span| self.index.table.observed_in(span.clone()).rev());
            let dated = dated.take(MAX_DATED).filter(|&slot| within.contains(slot));
            let own = |slot| self.matches.evidence(slot) + self.cosine(slot).map_or(0.0, |it| it.high);
            slots.extend(TopK::of(dated.map(|slot| (own(slot), slot)), count).slots());
        }
        let neighbours: Vec<Slot> = slots.iter().flat_map(|&slot| self.around(slot)).flatten().collect();
        slots.extend(neighbours);
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    fn cosine(&self, slot: Slot) -> Option<Bounds> {
        self.search.as_ref()?.cosine(slot)
    }

    fn signals(&self, slot: Slot) -> Signals {
        let row = || self.index.table.packed.get(slot);
        let from_background = self.background.as_ref().map_or(0.0, |it| BACKGROUND_SHARE * it.evidence(slot));
        let with_background = |own: f32| own + (1.0 - own) * from_background;
        let is_by = |[own, mentions]: &[PostingList<'_>; 2]| {
            own.contains(slot) || (row().attributes().author.is_none() && mentions.contains(slot))
        };
        let present = self.literals.iter().filter(|(form, _)| form.contains(slot));
        // Without a code, a few capitalised words of a longer query are weak evidence.
        let exact = present.map(|(_, share)| share).sum::<f32>().clamp(0.0, 1.0);
        let words = with_background(self.matches.evidence(slot));
        let profile = self.index.words.profile(slot);
        let (is_turn, is_reply) = (self.index.is_turn(slot), self.index.is_reply(slot));
        let is_asked_for = is_reply && self.query.asks_what_you_said;
        let query_words = self.matches.words_in(slot);
        let coverage = self.matches.share_of(query_words);
        // A question brings up a subject without answering, and in a session the subject is already set.
        let topic_share =
            if (is_turn && profile.is_question) || self.background.is_some() { 0.5 } else { 1.0 };
        let alone = Signals {
            query_words,
            coverage,
            introduces: topic_share * coverage,
            length_loss: if is_asked_for { 0.0 } else { 1.0 - length_prior(profile.words) },
            reply_loss: if is_reply && !is_asked_for { 1.0 - REPLY_PRIOR } else { 0.0 },
            is_question: is_turn && profile.is_question,
            is_acknowledgement: is_turn && !is_reply && profile.is_acknowledgement,
            // Between two people, "Never give up" is no instruction to an agent.
            is_instruction: profile.is_instruction
                && (!is_turn || row().attributes().origin == Some(Origin::Observation)),
            subject_words: self.search_request.period.as_ref().map(|period| period.subject_words),
            words,
            words_around: words,
            by_named_author: is_asked_for || self.authors.iter().any(is_by),
            date: self
                .search_request
                .period
                .as_ref()
                .map_or(0.0, |period| period.nearness(row().observed_at())),
            mentions_time: self.time_mentions.as_ref().is_some_and(|mentions| mentions.contains(slot)),
            exact: if self.query.literals.iter().any(|it| it.is_code) { exact } else { exact * exact.sqrt() },
            is_hybrid: self.search.is_some(),
            ..Signals::default()
        };
        let around = self.around(slot);
        if around == [None; 4] {
            return alone;
        }
        let weighted = |(turn, share): (Option<Slot>, f32)| turn.map(|turn| (turn, share * self.prior(turn)));
        let shares = around.into_iter().zip(NEIGHBOUR_WEIGHTS).filter_map(weighted);
        let beside = around[..2]
            .iter()
            .flatten()
            .filter_map(|&turn| Some(self.cosine(turn)?.middle() * self.prior(turn)));
        let before = [around[0], around[2]].into_iter().flatten().filter(|_| query_words != 0);
        let new_words = before.fold(query_words, |words, turn| words & !self.matches.words_in(turn));
        Signals {
            words_around: with_background(self.matches.joint_evidence(shares.chain([(slot, 1.0)])))
                .max(words),
            meaning_beside: beside.fold(0.0, f32::max),
            introduces: topic_share * self.matches.share_of(new_words),
            ..alone
        }
    }

    /// Returns one memory's signals, without that of its session.
    pub fn score_one(&self, slot: Slot) -> Scored {
        Scored { slot, signals: self.signals(slot), cosine: self.cosine(slot), score: 0.0 }
    }

    /// Returns the candidates with the best first. On a tie, the newer write is first.
    pub fn score(&self, wanted: usize) -> Vec<Scored> {
        let mut scored: Vec<_> =
            self.candidates(wanted).into_iter().map(|slot| self.score_one(slot)).collect();
        let mut sessions = HashMap::<u32, f32>::default();
        for Scored { slot, signals, cosine, .. } in &scored {
            if let Some(session) = self.index.turns.session(*slot) {
                // Use the lower bound, so that the best turn gains nothing from its own rounding error.
                let own = signals.own(cosine.map(|cosine| cosine.low.into())) as f32 - f32::EPSILON;
                let best = sessions.entry(session).or_default();
                *best = best.max(own * self.prior(*slot));
            }
        }
        for candidate in &mut scored {
            candidate.signals.session =
                self.index.turns.session(candidate.slot).map_or(0.0, |it| sessions[&it]);
            candidate.update_score();
        }
        sort_best_first(&mut scored);
        scored
    }
}

pub fn sort_best_first(scored: &mut [Scored]) {
    scored.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(b.slot.cmp(&a.slot)));
}
