//! What every search shares: the query's vector, and exact scores for a short list.

use foldhash::HashMap;
use memoryd_embed::State;
use memoryd_index::{Candidate, Index, Period, Probe, Query, Row, SpaceId, VersionRef, cosine, unit};
use memoryd_protocol::{Address, Explanation, Id, Millis, Result};

use super::{Attempt, Halt, Reader};
use crate::record::VectorRecord;
use crate::vault::Shelf;

/// Few, since a long text's take megabytes.
const VECTORS_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
pub struct Ranked {
    pub candidate: Candidate,
    pub similarity: Option<f64>,
    pub parts: Explanation,
}

impl Ranked {
    pub fn score(&self) -> f64 {
        self.parts.total()
    }

    /// Best first; of equals, the newer.
    pub fn keep_best(ranked: &mut Vec<Self>, count: usize) {
        let key = |hit: &Self| (hit.score(), hit.similarity, hit.candidate.pick.id);
        ranked.sort_unstable_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(std::cmp::Ordering::Equal));
        ranked.truncate(count);
    }
}

/// The visible memory at an address.
pub fn find<'a>(index: &'a Index, address: &Address, now: Millis) -> Option<&'a Row> {
    let row = match &address.id {
        Some(id) => index.table().by_id(id.parse().ok()?),
        None => index.table().by_key(&address.place.full_key()?),
    };
    row.filter(|row| row.is_visible(now))
}

impl Reader<'_> {
    /// All that a query's text asks for, but its vector.
    pub fn probe_for(&self, text: &str) -> Probe {
        let period = Period::named_in(text, self.core.clock.now(), &self.core.time_zone);
        Probe { query: Some(Query::new(text)), period, ..Probe::default() }
    }

    /// `None` if the user has no vector to compare it with, which spares loading the model.
    /// The error says why there is no model.
    pub fn embed_query(&self, query: &str) -> Result<Option<(SpaceId, Vec<f64>)>, String> {
        let embedder = &self.core.embedder;
        match embedder.state() {
            State::Downloading { .. } => return Err("the embedding model is still downloading".into()),
            State::Unavailable(reason) => {
                return Err(format!("the embedding model is unavailable: {reason}"));
            }
            State::Ready => {}
        }
        if !self.user.index.read().spaces().any(|(space, _)| &*space.model == embedder.name()) {
            return Ok(None);
        }
        let vector = embedder
            .embed_query(query)
            .map_err(|error| format!("the embedding model is unavailable: {error}"))?;
        let vector: Vec<f64> = vector.into_iter().map(f64::from).collect();
        Ok(Some((SpaceId { model: embedder.name().into(), dimensions: vector.len() }, unit(&vector))))
    }

    /// A stored memory's own vector as a query: the mean of its pieces. `None` if it has none yet.
    pub fn vector_of(&self, row: &Row) -> Result<Option<(SpaceId, Vec<f64>)>> {
        let record = self.vectors(row.version_ref())?;
        let Some(record) = record.filter(|record| record.suits(row, self.core.embedder.name())) else {
            return Ok(None);
        };
        let sum = record
            .vectors()?
            .into_iter()
            .reduce(|sum, piece| sum.iter().zip(piece).map(|(a, b)| a + b).collect());
        Ok(sum.map(|sum| (SpaceId { model: record.model.into(), dimensions: sum.len() }, unit(&sum))))
    }

    /// The `wanted` most relevant of a short list, by their full vectors.
    pub fn rescore(&self, probe: &Probe, shortlist: Vec<Candidate>, wanted: usize) -> Attempt<Vec<Ranked>> {
        let mut ranked = Vec::with_capacity(shortlist.len());
        for candidates in shortlist.chunks(VECTORS_AT_ONCE) {
            let compared = candidates.iter().filter(|it| it.has_vectors && probe.vector.is_some());
            let mut records = self.vectors_of_all(&compared.map(|it| it.pick).collect::<Vec<_>>())?;
            for &candidate in candidates {
                let query = probe.vector.as_ref().filter(|_| candidate.has_vectors);
                let record = records.remove(&candidate.pick.id);
                let similarity = query.map(|(space, query)| similarity(record, space, query)).transpose()?;
                ranked.push(Ranked { candidate, similarity, parts: candidate.explain(similarity) });
            }
        }
        Ranked::keep_best(&mut ranked, wanted);
        Ok(ranked)
    }

    /// With one call to each store, since a server takes as long for one record as for many.
    fn vectors_of_all(&self, picks: &[VersionRef]) -> Result<HashMap<Id, VectorRecord>> {
        let mut records = HashMap::default();
        for (vault, ids) in self.by_store(picks) {
            for (&id, [sealed]) in ids.iter().zip(vault.sealed_many([Shelf::Vectors], &ids)?) {
                records.extend(
                    sealed.map(|sealed| vault.open_vectors(id, &sealed)).transpose()?.map(|it| (id, it)),
                );
            }
        }
        Ok(records)
    }
}

/// The exact cosine of the memory's best piece.
fn similarity(record: Option<VectorRecord>, space: &SpaceId, query: &[f64]) -> Attempt<f64> {
    let vectors = record.filter(|record| record.model == *space.model).ok_or(Halt::Stale)?.vectors()?;
    let comparable = vectors.iter().filter(|vector| vector.len() == query.len());
    comparable.map(|vector| cosine(query, vector)).reduce(f64::max).ok_or(Halt::Stale)
}
