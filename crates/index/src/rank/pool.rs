//! Collects the best candidates of each signal, and then computes every signal for each candidate.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::relevance::Signals;
use super::search_request::SearchRequest;
use crate::top_k::TopK;
use crate::vectors::{Bounds, VectorSearch};
use crate::words::{Bm25Scores, IS_QUESTION, MENTIONS_TIME, PostingList, form_weights};
use crate::{Index, Query, Slot};

/// Each signal contributes twice as many candidates as are wanted, and at least this many.
const MIN_CANDIDATES: usize = 64;
/// Only this many of a period's latest memories can become candidates by their date alone.
const MAX_DATED: usize = 4096;

/// The weights of the neighbouring turns' words, in the order of [`crate::turns::Turns::around`].
///
/// An answer often lacks the words of the question before it.
const NEIGHBOUR_WEIGHTS: [f32; 4] = [0.7, 0.3, 0.3, 0.15];
/// The background's words can add this share of the gap between the query's evidence and 1.
const BACKGROUND_SHARE: f32 = 0.5;

pub struct CandidatePool<'a> {
    index: &'a Index,
    search_request: &'a SearchRequest,
    within: &'a RoaringBitmap,
    matches: Bm25Scores<'a>,
    background: Option<Bm25Scores<'a>>,
    search: Option<VectorSearch<'a>>,
    /// Each author whom the query names has two lists: their own memories, and the memories that mention
    /// them.
    authors: Vec<[PostingList<'a>; 2]>,
    /// Each form of the query's names and codes, with its share of the query.
    literals: Vec<(PostingList<'a>, f32)>,
    time_mentions: Option<PostingList<'a>>,
    questions: PostingList<'a>,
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
    for literal in query.literals.iter().filter(|literal| !index.words.posting_list(&literal.author).any()) {
        let forms: Vec<_> = literal.forms.iter().map(|form| index.words.posting_list(form)).collect();
        // A code is more specific than its words, so it outweighs the sentence around it.
        let beyond_words: f32 = forms.iter().filter(|_| literal.is_code).map(|form| form.idf()).sum();
        let weight = beyond_words + literal.words.iter().map(|&word| idfs[word]).sum::<f32>();
        total_weight += beyond_words;
        let weights = form_weights(&literal.forms);
        shares.extend(
            forms.iter().zip(&weights).map(|(&form, it)| (form, weight * it / weights.iter().sum::<f32>())),
        );
    }
    shares.into_iter().map(|(form, weight)| (form, weight / total_weight)).collect()
}

impl<'a> CandidatePool<'a> {
    pub fn new(
        index: &'a Index,
        search_request: &'a SearchRequest,
        query: &Query,
        search: Option<VectorSearch<'a>>,
        within: &'a RoaringBitmap,
    ) -> Self {
        let words = &index.words;
        let matches = Bm25Scores::new(words, query);
        let names = query.names.iter().map(|(mark, term)| (words.posting_list(mark), term));
        Self {
            index,
            search_request,
            within,
            background: search_request
                .background
                .as_ref()
                .map(|background| Bm25Scores::new(words, background)),
            search,
            authors: names
                .filter(|(own, _)| own.any())
                .map(|(own, term)| [own, words.posting_list(term)])
                .collect(),
            literals: literal_shares(index, query, &matches),
            time_mentions: query.asks_when.then(|| words.posting_list(MENTIONS_TIME)),
            questions: words.posting_list(IS_QUESTION),
            matches,
        }
    }

    fn around(&self, slot: Slot) -> [Option<Slot>; 4] {
        self.index.turns.around(slot).map(|turn| turn.filter(|&turn| self.within.contains(turn)))
    }

    fn uses_only_keywords(&self) -> bool {
        let has_boosts =
            self.search_request.period.is_some() || self.time_mentions.is_some() || !self.authors.is_empty();
        self.search.is_none() && self.background.is_none() && self.index.turns.is_empty() && !has_boosts
    }

    /// Returns the candidates' slots in ascending order.
    fn candidates(&self, wanted: usize) -> Vec<Slot> {
        if self.search_request.exact {
            return self.within.iter().collect();
        }
        let within = self.within;
        let count = if self.uses_only_keywords() { wanted } else { MIN_CANDIDATES.max(2 * wanted) };
        let mut slots = self.matches.best(within, count);
        slots.extend(self.background.iter().flat_map(|background| background.best(within, count)));
        let lists =
            self.literals.iter().map(|(form, _)| *form).chain(self.authors.iter().map(|[own, _]| *own));
        slots.extend(lists.flat_map(|list| self.matches.best_in_list(list, within, count)));
        if let Some(search) = &self.search {
            slots.extend(TopK::of(search.nearest(wanted).iter().map(Bounds::scored), count).slots());
        }
        if let Some(period) = &self.search_request.period {
            let dated = period.0.iter().flat_map(|span| self.index.table.observed_in(span.clone()).rev());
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
        let row = || self.index.table.row(slot);
        let from_background = self.background.as_ref().map_or(0.0, |it| BACKGROUND_SHARE * it.evidence(slot));
        let with_background = |own: f32| own + (1.0 - own) * from_background;
        let is_by = |[own, mentions]: &[PostingList<'_>; 2]| {
            own.contains(slot) || (row().author.is_none() && mentions.contains(slot))
        };
        let present = self.literals.iter().filter(|(form, _)| form.contains(slot));
        let words = with_background(self.matches.evidence(slot));
        let alone = Signals {
            words,
            words_around: words,
            by_named_author: self.authors.iter().any(is_by),
            date: self
                .search_request
                .period
                .as_ref()
                .map_or(0.0, |period| period.nearness(row().observed_at)),
            mentions_time: self.time_mentions.is_some_and(|mentions| mentions.contains(slot)),
            exact: present.map(|(_, share)| share).sum::<f32>().clamp(0.0, 1.0),
            is_hybrid: self.search.is_some(),
            ..Signals::default()
        };
        let around = self.around(slot);
        if around == [None; 4] {
            return alone;
        }
        let shares =
            around.into_iter().zip(NEIGHBOUR_WEIGHTS).filter_map(|(turn, share)| Some((turn?, share)));
        let beside = around[..2].iter().flatten().filter_map(|&turn| self.cosine(turn));
        Signals {
            words_around: with_background(self.matches.joint_evidence(shares.chain([(slot, 1.0)])))
                .max(words),
            meaning_beside: beside.map(|cosine| cosine.middle()).fold(0.0, f32::max),
            is_question: self.questions.contains(slot),
            ..alone
        }
    }

    /// Returns each candidate with its signals and the bounds of its cosine, in ascending order of slot.
    pub fn score(&self, wanted: usize) -> Vec<(Slot, Signals, Option<Bounds>)> {
        let score = |slot| (slot, self.signals(slot), self.cosine(slot));
        let mut scored: Vec<_> = self.candidates(wanted).into_iter().map(score).collect();
        let mut sessions = HashMap::<u32, f32>::default();
        for (slot, signals, cosine) in &scored {
            if let Some(session) = self.index.turns.session(*slot) {
                // Use the lower bound, so that the best turn gains nothing from its own rounding error.
                let best = sessions.entry(session).or_default();
                *best = best.max(signals.own(cosine.map(|cosine| cosine.low.into())) as f32 - f32::EPSILON);
            }
        }
        for (slot, signals, _) in &mut scored {
            signals.session = self.index.turns.session(*slot).map_or(0.0, |session| sessions[&session]);
        }
        scored
    }
}
