//! `recall`: the memories of a selection that best match a query.

use memoryd_embed::State;
use memoryd_index::{Candidate, Fusion, Index, Probe, SpaceId, Terms, cosine, score, unit};
use memoryd_protocol::{Code, Error, Hit, Millis, Mode, Recall, Recalled, Result, UserId, Vector};
use roaring::RoaringBitmap;

use super::{Attempt, Halt, REPLY_BYTES, Reader, Selector};
use crate::Engine;
use crate::vault::Parts;

impl Engine {
    pub async fn recall(&self, user: &UserId, recall: Recall) -> Result<Recalled> {
        let user = self.core.user(user).await?;
        let embedder = &self.core.embedder;
        let uses_our_model = recall.model.as_deref().is_none_or(|model| model == embedder.name());
        if recall.mode() != Mode::Keyword && uses_our_model && embedder.state() == State::Ready {
            self.core.stopping.run_until_cancelled(user.awaited.wait()).await;
        }
        self.read(&user, move |reader| {
            let mut selector = Selector::new(&recall.selection)?;
            let plan = Plan::new(reader, &recall, uses_our_model);
            reader.consistently(|| plan.run(reader, &mut selector))
        })
        .await
    }
}

struct Plan<'a> {
    recall: &'a Recall,
    probe: Probe,
    /// Why it answers by keyword though it was asked for more.
    notice: Option<String>,
}

struct Ranked {
    candidate: Candidate,
    similarity: Option<f64>,
    score: f64,
}

/// `None` if the user has no vector to compare it with, which spares loading the model.
fn embed_query(reader: &Reader<'_>, query: &str) -> Result<Option<Vec<f64>>, String> {
    let embedder = &reader.core.embedder;
    match embedder.state() {
        State::Downloading { .. } => return Err("the embedding model is still downloading".into()),
        State::Unavailable(reason) => return Err(format!("the embedding model is unavailable: {reason}")),
        State::Ready => {}
    }
    if !reader.user.index.read().spaces().any(|(space, _)| &*space.model == embedder.name()) {
        return Ok(None);
    }
    let vector = embedder
        .embed_query(query)
        .map_err(|error| format!("the embedding model is unavailable: {error}"))?;
    Ok(Some(vector.into_iter().map(f64::from).collect()))
}

impl<'a> Plan<'a> {
    fn new(reader: &Reader<'_>, recall: &'a Recall, uses_our_model: bool) -> Self {
        let vector = match (recall.mode(), &recall.vector) {
            (Mode::Keyword, _) => Ok(None),
            (_, Some(vector)) => Ok(Some(Vector::components(vector))),
            (_, None) => embed_query(reader, recall.text().unwrap_or_default()),
        };
        let notice =
            vector.as_ref().err().map(|reason| format!("answered by keyword only, because {reason}"));
        let is_semantic = recall.mode() == Mode::Semantic && notice.is_none();
        let model = recall.model.clone().unwrap_or_else(|| reader.core.embedder.name().into());
        let probe = Probe {
            terms: recall.text().filter(|_| uses_our_model || !is_semantic).map(Terms::of_query),
            vector: vector
                .ok()
                .flatten()
                .map(|vector| (SpaceId { model, dimensions: vector.len() }, unit(&vector))),
            fusion: if is_semantic { Fusion::Semantic } else { Fusion::Hybrid },
            exact: recall.exact == Some(true),
        };
        Self { recall, probe, notice }
    }

    fn run(&self, reader: &Reader<'_>, selector: &mut Selector) -> Attempt<Recalled> {
        let (recall, now) = (self.recall, reader.core.clock.now());
        // Without recency, the order by relevance is final, and the extra candidates could not win.
        let has_recency = recall.weighting.as_ref().is_some_and(|weighting| weighting.recency() > 0.0);
        let wanted = if has_recency { recall.candidates() } else { recall.limit() };
        let (shortlist, unembedded) = selector.select(reader, now, |index, slots| {
            let unembedded = index.unembedded(&slots).len();
            self.check_spaces(index, &slots, reader.core.embedder.name(), unembedded)?;
            Ok((index.shortlist(&self.probe, &slots, wanted), unembedded))
        })?;

        let (mut hits, mut bytes) = (Vec::new(), 0);
        for Ranked { candidate, similarity, score } in self.rank(reader, shortlist, wanted, now)? {
            let memory = reader.fetch(candidate.pick, Parts::of_reply(recall.with_vector))?.memory;
            bytes += memory.wire_size();
            if bytes > REPLY_BYTES {
                return Err(Error::too_large("the hits together pass the frame limit; lower `limit`").into());
            }
            hits.push(Hit { memory, score, similarity });
        }
        let mode = if self.notice.is_some() { Mode::Keyword } else { recall.mode() };
        Ok(Recalled { hits, unembedded, mode, notice: self.notice.clone() })
    }

    /// Refuses a search by vector alone, or by a caller's vector, that no selected vector could answer.
    fn check_spaces(
        &self,
        index: &Index,
        slots: &RoaringBitmap,
        our_model: &str,
        unembedded: u64,
    ) -> Result<()> {
        let by_callers_vector = self.recall.vector.is_some() && self.probe.vector.is_some();
        if !by_callers_vector && self.probe.fusion != Fusion::Semantic {
            return Ok(());
        }
        let model = self.recall.model.as_deref().unwrap_or(our_model);
        let held = index.spaces().filter(|(_, members)| !members.is_disjoint(slots)).map(|(space, _)| space);
        let (same, others): (Vec<_>, Vec<_>) = held.partition(|space| &*space.model == model);
        match (same.first(), others.first(), &self.probe.vector) {
            (Some(held), _, Some((given, _))) if !same.contains(&given) => Err(Error::new(
                Code::DimensionMismatch,
                format!(
                    "the selection's vectors have {} dimensions, not {}",
                    held.dimensions, given.dimensions
                ),
            )),
            (None, Some(other), _) if model != our_model || unembedded == 0 => Err(Error::new(
                Code::EmbeddingSpaceMismatch,
                format!("the selection has vectors of model {:?}, and none of {model:?}", &*other.model),
            )),
            _ => Ok(()),
        }
    }

    /// Rescores with the full vectors, keeps the `wanted` most relevant, and weighs those.
    fn rank(
        &self,
        reader: &Reader<'_>,
        shortlist: Vec<Candidate>,
        wanted: usize,
        now: Millis,
    ) -> Attempt<Vec<Ranked>> {
        let sort = |ranked: &mut Vec<Ranked>, count| {
            let key = |hit: &Ranked| (hit.score, hit.similarity, hit.candidate.pick.id);
            ranked.sort_unstable_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(std::cmp::Ordering::Equal));
            ranked.truncate(count);
        };
        let mut ranked = Vec::with_capacity(shortlist.len());
        for candidate in shortlist {
            let similarity = self.similarity(reader, &candidate)?;
            ranked.push(Ranked {
                candidate,
                similarity,
                score: self.probe.fusion.relevance(candidate.words, similarity),
            });
        }
        sort(&mut ranked, wanted);

        if let Some(weighting) = &self.recall.weighting {
            ranked
                .iter_mut()
                .for_each(|hit| hit.score = score(weighting, hit.score, now - hit.candidate.observed_at));
        }
        ranked.retain(|hit| self.recall.min_score.is_none_or(|least| hit.score >= least));
        sort(&mut ranked, self.recall.limit());
        Ok(ranked)
    }

    /// The exact cosine of the candidate's best piece.
    fn similarity(&self, reader: &Reader<'_>, candidate: &Candidate) -> Attempt<Option<f64>> {
        let Some((space, query)) = self.probe.vector.as_ref().filter(|_| candidate.has_vectors) else {
            return Ok(None);
        };
        let record = reader.vault(candidate.pick)?.vectors(candidate.pick.id)?;
        let vectors = record.filter(|record| record.model == *space.model).ok_or(Halt::Stale)?.vectors()?;
        let comparable = vectors.iter().filter(|vector| vector.len() == query.len());
        comparable.map(|vector| cosine(query, vector)).reduce(f64::max).map(Some).ok_or(Halt::Stale)
    }
}
