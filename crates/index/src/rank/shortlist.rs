//! Turns a query into a shortlist of candidates, whose full vectors the caller then reads.

use memoryd_protocol::{Explanation, Millis};
use roaring::RoaringBitmap;

use super::later::Later;
use super::pool::{CandidatePool, Scored, sort_best_first};
use super::relevance::Signals;
use super::search_request::SearchRequest;
use crate::vectors::{Bounds, VectorSearch, top_candidates};
use crate::words::Bm25Scores;
use crate::{Index, Query, Slot, VersionRef};

/// While copies leave too few other candidates, the pool grows by this factor, until it is meant for this many hits.
const POOL_GROWTH: usize = 8;
const MAX_GROWN_POOL: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub version_ref: VersionRef,
    pub observed_at: Millis,
    pub stated_at: Millis,
    /// The number of memories of its tier that it was chosen from.
    pub peers: u64,
    pub later: Option<Later>,
    /// Whether the memory has vectors in the query's space, which the caller must read and compare.
    pub has_vectors: bool,
    /// This is `None` if only the cosine counts.
    signals: Option<Signals>,
}

impl Candidate {
    /// Whether it repeats another candidate, which stands for both.
    pub fn is_copy(&self) -> bool {
        self.signals.is_some_and(|signals| signals.is_copy)
    }

    /// Returns the parts that add up to the candidate's relevance.
    pub fn explain(&self, cosine: Option<f64>) -> Explanation {
        match self.signals {
            Some(signals) => signals.explain(cosine),
            None => Explanation { meaning: cosine.unwrap_or_default(), ..Explanation::default() },
        }
    }
}

impl Index {
    /// Returns a list that includes the `wanted` most relevant memories of `within`, and as few others as
    /// possible.
    pub fn shortlist(
        &self,
        search_request: &SearchRequest,
        within: &RoaringBitmap,
        wanted: usize,
    ) -> Vec<Candidate> {
        let unreadable =
            Some(self.words.not_english()).filter(|it| search_request.is_english_only && !it.is_empty());
        let readable = unreadable.map(|unreadable| within - unreadable);
        let search = search_request.vector.as_ref().and_then(|(space, vector)| {
            self.spaces.search(space, vector, readable.as_ref().unwrap_or(within))
        });
        match &search_request.query {
            Some(query) if !search_request.is_semantic => {
                self.by_all_signals(search_request, query, search, within, wanted)
            }
            _ => self.by_meaning(search_request, search, within, wanted),
        }
    }

    fn candidate(
        &self,
        slot: Slot,
        has_vectors: bool,
        signals: Option<Signals>,
        tier_sizes: &[u64],
    ) -> Candidate {
        let row = self.table.packed.get(slot);
        Candidate {
            version_ref: row.version_ref(),
            observed_at: row.observed_at(),
            stated_at: row.stated_at(),
            peers: tier_sizes[row.attributes().tier as usize],
            later: None,
            has_vectors,
            signals,
        }
    }

    fn by_meaning(
        &self,
        search_request: &SearchRequest,
        search: Option<VectorSearch<'_>>,
        within: &RoaringBitmap,
        wanted: usize,
    ) -> Vec<Candidate> {
        let nearest = search.map_or_else(Vec::new, |search| {
            if search_request.exact {
                search.members().iter().collect()
            } else {
                top_candidates(&search.nearest(wanted, 0.0), wanted, search_request.is_rough)
            }
        });
        let tier_sizes = self.table.tier_sizes(within);
        let mut candidates: Vec<_> =
            nearest.into_iter().map(|slot| self.candidate(slot, true, None, &tier_sizes)).collect();
        let mut unembedded = self.unembedded(within);
        if search_request.is_english_only {
            unembedded |= self.words.not_english() & within;
        }
        if let Some(query) = search_request.query.as_ref().filter(|_| !unembedded.is_empty()) {
            let matches = Bm25Scores::new(&self.words, query, search_request.is_rough);
            candidates.extend(matches.best(&unembedded, wanted).into_iter().map(|slot| {
                let words = matches.evidence(slot);
                self.candidate(
                    slot,
                    false,
                    Some(Signals { words, words_around: words, ..Signals::default() }),
                    &tier_sizes,
                )
            }));
        }
        candidates
    }

    fn by_all_signals(
        &self,
        search_request: &SearchRequest,
        query: &Query,
        search: Option<VectorSearch<'_>>,
        within: &RoaringBitmap,
        wanted: usize,
    ) -> Vec<Candidate> {
        let mut pool = CandidatePool::new(self, search_request, query, search, within);
        let mut scored = pool.score(wanted);
        let mut later = foldhash::HashMap::default();
        if search_request.answers_question {
            let mut pool_size = wanted;
            while pool.mark_copies(&mut scored) + pool.count_for(wanted) / 2 >= pool.count_for(pool_size)
                && pool_size < MAX_GROWN_POOL
                && (scored.len() as u64) < within.len()
            {
                pool_size = (POOL_GROWTH * pool.count_for(pool_size) / 2).min(MAX_GROWN_POOL);
                scored = pool.score(pool_size);
            }
            for copy in scored.iter().filter(|it| it.signals.is_copy) {
                pool.tier_sizes[self.table.version_ref(copy.slot).tier as usize] -= 1;
            }
            sort_best_first(&mut scored);
            later = pool.later_memories(&scored, wanted);
        }

        let bounds =
            scored.iter().map(|it| Bounds { slot: it.slot, low: it.score, high: it.highest_score() });
        let bounds = bounds.zip(&scored).filter(|(bounds, it)| bounds.high > 0.0 || it.cosine.is_some());
        let bounds: Vec<Bounds> = bounds.map(|(bounds, _)| bounds).collect();
        let mut chosen: RoaringBitmap = if search_request.exact {
            bounds.iter().map(|it| it.slot).collect()
        } else {
            top_candidates(&bounds, wanted, search_request.is_rough).into_iter().collect()
        };
        chosen.extend(later.keys());
        scored.retain(|it| chosen.remove(it.slot));
        // What remains are later neighbours that the query itself did not find.
        scored.extend(chosen.iter().map(|slot| pool.score_one(slot)));
        let candidate = |Scored { slot, signals, cosine, .. }| Candidate {
            later: later.get(&slot).copied().filter(|_| !signals.is_copy),
            ..self.candidate(slot, cosine.is_some(), Some(signals), &pool.tier_sizes)
        };
        scored.into_iter().map(candidate).collect()
    }

    /// Returns the text to embed for a hybrid search. Authors' names are removed, because they have their own
    /// signal and would outweigh the subject.
    pub fn text_to_embed(&self, query: &str) -> String {
        self.words.without_authors(query)
    }
}
