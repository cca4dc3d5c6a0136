//! From a query to a short list, whose full vectors the caller then reads.

mod pool;
mod relevance;

use memoryd_protocol::{Explanation, Millis};
use roaring::RoaringBitmap;

use self::pool::Pool;
use self::relevance::Signals;
pub use self::relevance::weigh;
use crate::vectors::{Bounds, Search, contenders, dot};
use crate::words::Matches;
use crate::{Index, Period, Query, Slot, SpaceId, VersionRef};

/// What to look for.
#[derive(Default)]
pub struct Probe {
    pub query: Option<Query>,
    /// What the query refers to, whose words count for less.
    pub background: Option<Query>,
    pub period: Option<Period>,
    /// A vector of unit length, and the space to compare it in.
    pub vector: Option<(SpaceId, Vec<f64>)>,
    /// Ranks by the cosine alone. Words stand in only for a memory that is not embedded yet.
    pub is_semantic: bool,
    /// Weighs every memory, and lists all with a vector, in place of trusting the codes.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub pick: VersionRef,
    pub observed_at: Millis,
    /// Whether it has vectors in the probe's space, to be read and compared.
    pub has_vectors: bool,
    /// `None` if only the cosine counts.
    signals: Option<Signals>,
}

impl Candidate {
    /// The parts of its relevance.
    pub fn explain(&self, cosine: Option<f64>) -> Explanation {
        match self.signals {
            Some(signals) => signals.explain(cosine),
            None => Explanation { meaning: cosine.unwrap_or_default(), ..Explanation::default() },
        }
    }
}

impl Index {
    /// A list that holds the `wanted` most relevant memories of `within`, and as few others as it can.
    pub fn shortlist(&self, probe: &Probe, within: &RoaringBitmap, wanted: usize) -> Vec<Candidate> {
        let search =
            probe.vector.as_ref().and_then(|(space, vector)| self.spaces.search(space, vector, within));
        match &probe.query {
            Some(query) if !probe.is_semantic => self.by_all_signals(probe, query, search, within, wanted),
            _ => self.by_meaning(probe, search, within, wanted),
        }
    }

    fn candidate(&self, slot: Slot, has_vectors: bool, signals: Option<Signals>) -> Candidate {
        let row = self.table.row(slot);
        Candidate { pick: row.version_ref(), observed_at: row.observed_at, has_vectors, signals }
    }

    fn by_meaning(
        &self,
        probe: &Probe,
        search: Option<Search<'_>>,
        within: &RoaringBitmap,
        wanted: usize,
    ) -> Vec<Candidate> {
        let nearest = search.map_or_else(Vec::new, |search| {
            if probe.exact {
                search.members().iter().collect()
            } else {
                contenders(&search.nearest(wanted), wanted)
            }
        });
        let mut candidates: Vec<_> =
            nearest.into_iter().map(|slot| self.candidate(slot, true, None)).collect();
        let unembedded = self.unembedded(within);
        if let Some(query) = probe.query.as_ref().filter(|_| !unembedded.is_empty()) {
            let matches = Matches::new(&self.words, query);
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
        probe: &Probe,
        query: &Query,
        search: Option<Search<'_>>,
        within: &RoaringBitmap,
        wanted: usize,
    ) -> Vec<Candidate> {
        let weighed = Pool::new(self, probe, query, search, within).weigh(wanted);
        let relevance = |(position, (_, signals, cosine)): (Slot, &(Slot, Signals, Option<Bounds>))| {
            let at = |cosine: Option<f32>| signals.explain(cosine.map(f64::from)).total() as f32;
            let low = at(cosine.map(|cosine| cosine.low));
            // Positions rise with slots, so ties still go to the newer.
            Bounds { slot: position, low, high: cosine.map_or(low, |cosine| at(Some(cosine.high))) }
        };
        let mut bounds: Vec<Bounds> = (0..).zip(&weighed).map(relevance).collect();
        bounds.retain(|bounds| bounds.high > 0.0 || weighed[bounds.slot as usize].2.is_some());
        let chosen =
            if probe.exact { bounds.iter().map(|it| it.slot).collect() } else { contenders(&bounds, wanted) };
        let candidate = |position: Slot| {
            let (slot, signals, cosine) = weighed[position as usize];
            self.candidate(slot, cosine.is_some(), Some(signals))
        };
        chosen.into_iter().map(candidate).collect()
    }

    /// What to embed for a hybrid search. An author's name has its own signal, and would drown the subject.
    pub fn subject_of(&self, query: &str) -> String {
        self.words.without_authors(query)
    }
}

/// `query` has unit length.
pub fn cosine(query: &[f64], vector: &[f64]) -> f64 {
    (dot(query, vector) / dot(vector, vector).sqrt()).clamp(-1.0, 1.0)
}
