//! The steps that all searches share: embedding the query, and scoring a shortlist exactly.

mod passages;
mod ranked;

use jiff::tz::TimeZone;
use memoryd_db::{ReadError, ReadResult, Reader};
use memoryd_embed::State;
use memoryd_index::{
    Candidate, Index, Period, Query, Row, SearchRequest, SpaceId, cosine, is_not_english, unit,
};
use memoryd_protocol::{Address, Millis, Result, limits};
use memoryd_records::{Parts, VectorRecord};

pub use self::passages::matching_passages;
pub use self::ranked::Ranked;
use crate::models::Models;

/// The most bytes that a reply's memories may add up to. It leaves room in the frame for the rest.
pub const REPLY_BYTES: usize = limits::FRAME_BYTES - 4096;

pub const ONLY_ENGLISH: &str = "the embedding model reads only English";

/// This is small because the vectors of a long text can take megabytes.
const VECTORS_AT_ONCE: usize = 16;

/// Returns the visible memory at an address.
pub fn find_row(index: &Index, address: &Address, now: Millis) -> Option<Row> {
    let row = match &address.id {
        Some(id) => index.table().by_id(id.parse().ok()?),
        None => index.table().by_key(&address.place.full_key()?),
    };
    row.filter(|row| row.is_visible(now))
}

/// Builds the search for a question that is asked at the time `now`. The caller adds the vector.
pub fn question(text: &str, now: Millis, time_zone: &TimeZone) -> SearchRequest {
    let period = Period::named_in(text, now, time_zone);
    SearchRequest {
        query: Some(Query::new(text)),
        period,
        answers_question: true,
        ..SearchRequest::default()
    }
}

/// Returns `None` if the user has no vector to compare with, which avoids loading the model. The error says
/// why the model cannot be used. Call this through `Db::run_model`, since an endpoint may take seconds.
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
    // This comes last, because a model's language may be known only once it is loaded.
    if embedder.is_english_only() && is_not_english(query) {
        return Err(ONLY_ENGLISH.into());
    }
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

/// Builds the search for memories like a stored one. If it goes by words, the reason comes with it.
pub fn resembling(
    reader: &Reader<'_>,
    models: &Models,
    row: &Row,
) -> ReadResult<(SearchRequest, Option<&'static str>)> {
    let is_english_only = row.own_space().is_none() && models.embedder.is_english_only();
    let is_unreadable = is_english_only && {
        let index = reader.index();
        index.table().slot(row.id).is_some_and(|slot| index.is_not_english(slot))
    };
    let vector = if is_unreadable { None } else { vector_of(reader, row)? };
    let policy = reader.policy();
    let record = reader.fetch(row.version_ref(), Parts::value_if(policy.indexes_values()))?;
    let is_semantic = vector.is_some();
    let query = record.searched_text(&policy).filter(|_| !is_semantic).map(|text| Query::new(&text));
    let reason = if is_unreadable { ONLY_ENGLISH } else { "the memory has no vector" };
    let request = SearchRequest { query, is_semantic, vector, is_english_only, ..SearchRequest::default() };
    Ok((request, (!is_semantic).then_some(reason)))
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
            let nearest = query.map(|(space, query)| nearest_piece(record, space, query)).transpose()?;
            let (similarity, piece) = nearest.unzip();
            ranked.push(Ranked { candidate, similarity, piece, parts: candidate.explain(similarity) });
        }
    }
    Ranked::keep_best(&mut ranked, wanted);
    Ok(ranked)
}

/// Returns the exact cosine of the memory's best piece, with that piece's position and the number of pieces.
fn nearest_piece(
    record: Option<VectorRecord>,
    space: &SpaceId,
    query: &[f64],
) -> ReadResult<(f64, (usize, usize))> {
    let vectors = record.filter(|record| record.model == *space.model).ok_or(ReadError::Stale)?.vectors()?;
    let comparable = vectors.iter().enumerate().filter(|(_, vector)| vector.len() == query.len());
    let cosines = comparable.map(|(piece, vector)| (cosine(query, vector), (piece, vectors.len())));
    cosines.max_by(|a, b| a.0.total_cmp(&b.0)).ok_or(ReadError::Stale)
}
