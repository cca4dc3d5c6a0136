//! The opt-in second opinion of a cross-encoder on the best candidates.

use memoryd_index::Query;

use super::{Attempt, Ranked, Reader};
use crate::vault::Parts;

/// How many candidates it reads.
pub const RERANKED: usize = 30;
/// Its share of the score. It sees one text alone, so session, author and date keep their say.
const SHARE: f64 = 0.4;
/// Its log-odds are overconfident, and tell near misses apart only once divided by this.
const TEMPERATURE: f64 = 5.0;

impl Reader<'_> {
    /// `ranked` is in order. If there is no cross-encoder it stays as it is, and the answer says why.
    pub fn rerank(&self, query: &str, ranked: &mut [Ranked]) -> Attempt<Option<String>> {
        let (policy, words, mut verdicts) = (self.user.policy(), Query::new(query), Vec::new());
        for hit in ranked.iter().take(RERANKED) {
            let record = self.fetch(hit.candidate.pick, Parts::value_if(policy.indexes_values()))?;
            let text = record.searched_text(&policy).unwrap_or_default();
            match self.core.reranker.judge(query, &record.with_author(words.best_passage(&text))) {
                Ok(odds) => verdicts.push((1.0 + (-f64::from(odds) / TEMPERATURE).exp()).recip()),
                Err(error) => {
                    return Ok(Some(format!(
                        "not reranked, because the cross-encoder is unavailable: {error}"
                    )));
                }
            }
        }
        for (position, hit) in ranked.iter_mut().enumerate() {
            hit.parts.scale(1.0 - SHARE);
            hit.parts.rerank = verdicts.get(position).map_or(0.0, |verdict| SHARE * verdict);
        }
        Ok(None)
    }
}
