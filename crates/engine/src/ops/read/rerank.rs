//! Reranks the best candidates with a cross-encoder, if the caller asks for that.

use foldhash::HashMap;
use memoryd_db::{ReadResult, Reader};
use memoryd_index::{Query, VersionRef};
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

/// The cross-encoder's score of each candidate, from 0 to 1.
pub type Scores = HashMap<VersionRef, f64>;

/// Returns the texts that the cross-encoder should read. `ranked` must be sorted.
pub fn texts_to_rerank(
    reader: &Reader<'_>,
    query: &str,
    ranked: &[Ranked],
) -> ReadResult<Vec<(VersionRef, String)>> {
    let policy = reader.policy();
    let words = Query::new(query);
    let text_of = |hit: &Ranked| {
        let record = reader.fetch(hit.candidate.version_ref, Parts::value_if(policy.indexes_values()))?;
        let text = record.searched_text(&policy).unwrap_or_default();
        Ok((hit.candidate.version_ref, record.with_author(words.best_passage(&text))))
    };
    ranked.iter().take(RERANKED).filter(|hit| !hit.candidate.is_copy()).map(text_of).collect()
}

/// Runs the cross-encoder, which is too slow for a read. The error is a notice for the caller.
pub fn score_texts(models: &Models, query: &str, texts: Vec<(VersionRef, String)>) -> Result<Scores, String> {
    let score = |(version_ref, text): (VersionRef, String)| match models.reranker.score(query, &text) {
        Ok(odds) => Ok((version_ref, (1.0 + (-f64::from(odds) / TEMPERATURE).exp()).recip())),
        Err(error) => Err(format!("not reranked, because the cross-encoder is unavailable: {error}")),
    };
    texts.into_iter().map(score).collect()
}

/// A memory that was written after the texts were read gains nothing, like one beyond the best candidates.
pub fn blend(scores: &Scores, ranked: &mut [Ranked]) {
    for hit in ranked {
        hit.parts.scale(1.0 - SHARE);
        hit.parts.rerank = scores.get(&hit.candidate.version_ref).map_or(0.0, |score| SHARE * score);
    }
}
