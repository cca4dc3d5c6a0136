//! Reranks the best candidates with a cross-encoder, if the caller asks for that.

use memoryd_db::{ReadResult, Reader};
use memoryd_index::Query;
use memoryd_records::Parts;

use super::search::Ranked;
use crate::models::Models;

/// The number of candidates that the cross-encoder reads.
pub const RERANKED: usize = 30;
/// The cross-encoder's share of the score. It sees only the text, so session, author and date must still
/// count.
const SHARE: f64 = 0.4;
/// The cross-encoder's log-odds are overconfident, and separate near misses only when divided by this.
const TEMPERATURE: f64 = 5.0;

/// `ranked` must be sorted. If the cross-encoder is unavailable, it stays unchanged and the reason is
/// returned.
pub fn rerank(
    reader: &Reader<'_>,
    models: &Models,
    query: &str,
    ranked: &mut [Ranked],
) -> ReadResult<Option<String>> {
    let policy = reader.policy();
    let words = Query::new(query);
    let mut scores = Vec::new();
    for hit in ranked.iter().take(RERANKED) {
        let record = reader.fetch(hit.candidate.version_ref, Parts::value_if(policy.indexes_values()))?;
        let text = record.searched_text(&policy).unwrap_or_default();
        match models.reranker.score(query, &record.with_author(words.best_passage(&text))) {
            Ok(odds) => scores.push((1.0 + (-f64::from(odds) / TEMPERATURE).exp()).recip()),
            Err(error) => {
                return Ok(Some(format!("not reranked, because the cross-encoder is unavailable: {error}")));
            }
        }
    }
    for (position, hit) in ranked.iter_mut().enumerate() {
        hit.parts.scale(1.0 - SHARE);
        hit.parts.rerank = scores.get(position).map_or(0.0, |score| SHARE * score);
    }
    Ok(None)
}
