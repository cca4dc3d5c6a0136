//! Turns a query into a shortlist of candidates, whose full vectors the caller then reads.

use memoryd_protocol::{Explanation, Millis};
use roaring::RoaringBitmap;

use super::pool::CandidatePool;
use super::relevance::Signals;
use super::search_request::SearchRequest;
use crate::vectors::{Bounds, VectorSearch, top_candidates};
use crate::words::Bm25Scores;
use crate::{Index, Query, Slot, VersionRef};

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub version_ref: VersionRef,
    pub observed_at: Millis,
    /// Whether the memory has vectors in the query's space, which the caller must read and compare.
    pub has_vectors: bool,
    /// This is `None` if only the cosine counts.
    signals: Option<Signals>,
}

impl Candidate {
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
        let search = search_request
            .vector
            .as_ref()
            .and_then(|(space, vector)| self.spaces.search(space, vector, within));
        match &search_request.query {
            Some(query) if !search_request.is_semantic => {
                self.by_all_signals(search_request, query, search, within, wanted)
            }
            _ => self.by_meaning(search_request, search, within, wanted),
        }
    }

    fn candidate(&self, slot: Slot, has_vectors: bool, signals: Option<Signals>) -> Candidate {
        let row = self.table.row(slot);
        Candidate { version_ref: row.version_ref(), observed_at: row.observed_at, has_vectors, signals }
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
                top_candidates(&search.nearest(wanted), wanted)
            }
        });
        let mut candidates: Vec<_> =
            nearest.into_iter().map(|slot| self.candidate(slot, true, None)).collect();
        let unembedded = self.unembedded(within);
        if let Some(query) = search_request.query.as_ref().filter(|_| !unembedded.is_empty()) {
            let matches = Bm25Scores::new(&self.words, query);
            candidates.extend(matches.best(&unembedded, wanted).into_iter().map(|slot| {
                let words = matches.evidence(slot);
                self.candidate(
                    slot,
                    false,
                    Some(Signals { words, words_around: words, ..Signals::default() }),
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
        let scored = CandidatePool::new(self, search_request, query, search, within).score(wanted);
        let relevance = |(position, (_, signals, cosine)): (Slot, &(Slot, Signals, Option<Bounds>))| {
            let at = |cosine: Option<f32>| signals.explain(cosine.map(f64::from)).total() as f32;
            let low = at(cosine.map(|cosine| cosine.low));
            // Positions increase with slots, so a tie still goes to the newer memory.
            Bounds { slot: position, low, high: cosine.map_or(low, |cosine| at(Some(cosine.high))) }
        };
        let mut bounds: Vec<Bounds> = (0..).zip(&scored).map(relevance).collect();
        bounds.retain(|bounds| bounds.high > 0.0 || scored[bounds.slot as usize].2.is_some());
        let chosen = if search_request.exact {
            bounds.iter().map(|it| it.slot).collect()
        } else {
            top_candidates(&bounds, wanted)
        };
        let candidate = |position: Slot| {
            let (slot, signals, cosine) = scored[position as usize];
            self.candidate(slot, cosine.is_some(), Some(signals))
        };
        chosen.into_iter().map(candidate).collect()
    }

    /// Returns the text to embed for a hybrid search. Authors' names are removed, because they have their own
    /// signal and would outweigh the subject.
    pub fn text_to_embed(&self, query: &str) -> String {
        self.words.without_authors(query)
    }
}
