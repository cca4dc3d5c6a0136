//! The steps that all searches share: embedding the query, and scoring a shortlist exactly.

use jiff::tz::TimeZone;
use memoryd_db::{ReadError, ReadResult, Reader};
use memoryd_embed::State;
use memoryd_index::{Candidate, Index, Period, Query, Row, SearchRequest, SpaceId, cosine, unit};
use memoryd_protocol::{Address, Explanation, Millis, Result, limits};
use memoryd_records::VectorRecord;

use crate::models::Models;

/// The most bytes that a reply's memories may add up to. It leaves room in the frame for the rest.
pub const REPLY_BYTES: usize = limits::FRAME_BYTES - 4096;

/// This is small because the vectors of a long text can take megabytes.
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

    /// Sorts the best first, with the newer memory winning a tie, and keeps `count`.
    pub fn keep_best(ranked: &mut Vec<Self>, count: usize) {
        let key = |hit: &Self| (hit.score(), hit.similarity, hit.candidate.version_ref.id);
        ranked.sort_unstable_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(std::cmp::Ordering::Equal));
        ranked.truncate(count);
    }
}

/// Returns the visible memory at an address.
pub fn find_row<'a>(index: &'a Index, address: &Address, now: Millis) -> Option<&'a Row> {
    let row = match &address.id {
        Some(id) => index.table().by_id(id.parse().ok()?),
        None => index.table().by_key(&address.place.full_key()?),
    };
    row.filter(|row| row.is_visible(now))
}

/// Builds a search from a query's text. The caller adds the vector.
pub fn probe_for(reader: &Reader<'_>, time_zone: &TimeZone, text: &str) -> SearchRequest {
    let period = Period::named_in(text, reader.now(), time_zone);
    SearchRequest { query: Some(Query::new(text)), period, ..SearchRequest::default() }
}

/// Returns `None` if the user has no vector to compare with, which avoids loading the model. The error says
/// why the model is unavailable.
pub fn embed_query(
    reader: &Reader<'_>,
    models: &Models,
    query: &str,
) -> Result<Option<(SpaceId, Vec<f64>)>, String> {
    let embedder = &models.embedder;
    match embedder.state() {
        State::Downloading { .. } => return Err("the embedding model is still downloading".into()),
        State::Unavailable(reason) => {
            return Err(format!("the embedding model is unavailable: {reason}"));
        }
        State::Ready => {}
    }
    if !reader.index().spaces().any(|(space, _)| &*space.model == embedder.name()) {
        return Ok(None);
    }
    let vector = embedder
        .embed_query(query)
        .map_err(|error| format!("the embedding model is unavailable: {error}"))?;
    let vector: Vec<f64> = vector.into_iter().map(f64::from).collect();
    Ok(Some((SpaceId { model: embedder.name().into(), dimensions: vector.len() }, unit(&vector))))
}

/// Returns the mean of a stored memory's vectors, for use as a query, or `None` if it has none yet.
pub fn vector_of(reader: &Reader<'_>, row: &Row) -> Result<Option<(SpaceId, Vec<f64>)>> {
    let record = reader.vectors(row.version_ref())?;
    let Some(record) = record.filter(|record| record.is_valid_for(row, reader.settings().model_name()))
    else {
        return Ok(None);
    };
    let sum = record
        .vectors()?
        .into_iter()
        .reduce(|sum, piece| sum.iter().zip(piece).map(|(a, b)| a + b).collect());
    Ok(sum.map(|sum| (SpaceId { model: record.model.into(), dimensions: sum.len() }, unit(&sum))))
}

/// Scores a shortlist by its full vectors, and returns the `wanted` most relevant.
pub fn rescore(
    reader: &Reader<'_>,
    search_request: &SearchRequest,
    shortlist: Vec<Candidate>,
    wanted: usize,
) -> ReadResult<Vec<Ranked>> {
    let mut ranked = Vec::with_capacity(shortlist.len());
    for candidates in shortlist.chunks(VECTORS_AT_ONCE) {
        let compared = candidates.iter().filter(|it| it.has_vectors && search_request.vector.is_some());
        let mut records = reader.vectors_of_all(&compared.map(|it| it.version_ref).collect::<Vec<_>>())?;
        for &candidate in candidates {
            let query = search_request.vector.as_ref().filter(|_| candidate.has_vectors);
            let record = records.remove(&candidate.version_ref.id);
            let similarity = query.map(|(space, query)| similarity(record, space, query)).transpose()?;
            ranked.push(Ranked { candidate, similarity, parts: candidate.explain(similarity) });
        }
    }
    Ranked::keep_best(&mut ranked, wanted);
    Ok(ranked)
}

/// Returns the exact cosine of the memory's best piece.
fn similarity(record: Option<VectorRecord>, space: &SpaceId, query: &[f64]) -> ReadResult<f64> {
    let vectors = record.filter(|record| record.model == *space.model).ok_or(ReadError::Stale)?.vectors()?;
    let comparable = vectors.iter().filter(|vector| vector.len() == query.len());
    comparable.map(|vector| cosine(query, vector)).reduce(f64::max).ok_or(ReadError::Stale)
}
