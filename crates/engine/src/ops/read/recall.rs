//! `recall` and `similar`: the memories of a selection that best match a query, or a stored memory.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::tz::TimeZone;
use memoryd_db::{Db, Projection, ReadResult, Reader, blocking};
use memoryd_index::{Index, SearchRequest, SpaceId, VersionRef, apply_recency, unit};
use memoryd_protocol::{
    Address, Code, Error, Hit, Id, Mode, Recall, Recalled, Result, Similar, Tier, UserId,
};
use memoryd_records::Parts;
use roaring::RoaringBitmap;

use super::rerank::{self, RERANKED};
use super::search::{
    REPLY_BYTES, Ranked, embed_query, find_row, matching_passages, question, rescore, resembling,
};
use super::select::Selector;
use crate::models::Models;

/// A longer text comes with an excerpt of this size.
const EXCERPT_BYTES: usize = 600;

/// Loads the model at the same time as the first user's index, which shortens the first recall after a start.
async fn warm_up_model(db: &Db, models: &Arc<Models>, user: &UserId) {
    let is_first = db.peek_user(user).is_none() && models.embedder.mb_to_load() > 0;
    if is_first && db.stores().home().pending_work(user).is_some() && models.make_room(db).await.is_ok() {
        let models = Arc::clone(models);
        let warm_up = blocking(move || {
            models.embedder.warm_up();
            Ok(())
        });
        warm_up.await.ok();
    }
}

pub async fn recall(
    db: &Db,
    models: &Arc<Models>,
    time_zone: &TimeZone,
    user: &UserId,
    recall: Recall,
) -> Result<Recalled> {
    let uses_our_model = recall.model.as_deref().is_none_or(|model| model == db.settings().model_name());
    let embeds_query = recall.mode() != Mode::Keyword && recall.vector.is_none();
    let (user, ()) = tokio::join!(db.user(user), async {
        if embeds_query {
            warm_up_model(db, models, user).await;
        }
    });
    let user = user?;
    if recall.mode() != Mode::Keyword && uses_our_model && (embeds_query || user.awaited().backlog(false) > 0)
    {
        models.wait_for_embeddings(db, &user).await;
    }
    let mut selector = Selector::new(&recall.selection)?;
    // The models may take seconds, so they run between the reads, where they hold up no other request.
    let make_plan =
        |reader: &Reader<'_>| Ok(Plan::for_query(reader, models, time_zone, &recall, uses_our_model));
    let mut plan = match embeds_query {
        true => db.run_model(&user, make_plan).await?,
        false => db.read_in_place(&user, make_plan).await?,
    };
    if let Some(query) = recall.text().filter(|_| recall.rerank == Some(true)) {
        let texts = db.read_in_place(&user, |reader| {
            reader
                .consistently(|| rerank::texts_to_rerank(reader, query, &plan.rank(reader, &mut selector)?.0))
        });
        let texts = texts.await?;
        plan.reranked = Some(db.run_model(&user, |_| Ok(rerank::score_texts(models, query, texts))).await?);
    }
    db.read_in_place(&user, |reader| reader.consistently(|| plan.run(reader, models, &mut selector))).await
}

pub async fn similar(db: &Db, models: &Arc<Models>, user: &UserId, similar: Similar) -> Result<Recalled> {
    let user = db.user(user).await?;
    models.wait_for_embeddings(db, &user).await;
    let models = Arc::clone(models);
    db.read(&user, move |reader| {
        let Similar { id, limit, min_score, fields, peek, selection, .. } = similar;
        let mut selector = Selector::new(&selection)?;
        let address = Address::id(id);
        let recall = Recall { limit, min_score, fields, peek, ..Recall::default() };
        reader.consistently(|| {
            Plan::for_memory(reader, &models, &recall, &address)?.run(reader, &models, &mut selector)
        })
    })
    .await
}

struct Plan<'a> {
    recall: &'a Recall,
    search_request: SearchRequest,
    /// The memory that serves as the query, which must not be a hit.
    itself: Option<Id>,
    /// The reason why the search falls back to keywords.
    notice: Option<String>,
    /// The cross-encoder's scores, or the reason why it gave none.
    reranked: Option<Result<rerank::Scores, String>>,
}

impl<'a> Plan<'a> {
    fn for_query(
        reader: &Reader<'_>,
        models: &Models,
        time_zone: &TimeZone,
        recall: &'a Recall,
        uses_our_model: bool,
    ) -> Self {
        let text = recall.text().unwrap_or_default();
        let vector = match (recall.mode(), recall.vector.as_ref().zip(recall.model.clone())) {
            (Mode::Keyword, _) => Ok(None),
            (_, Some((vector, model))) => {
                let vector = unit(&vector.components());
                Ok(Some((SpaceId { model, dimensions: vector.len() }, vector)))
            }
            (Mode::Semantic, None) => embed_query(reader, models, text),
            (Mode::Hybrid, None) => {
                let subject = reader.index().text_to_embed(text);
                embed_query(reader, models, &subject)
            }
        };
        let notice =
            vector.as_ref().err().map(|reason| format!("answered by keyword only, because {reason}"));
        let is_semantic = recall.mode() == Mode::Semantic && notice.is_none();
        let by_words = recall
            .text()
            .filter(|_| uses_our_model || !is_semantic)
            .map(|text| question(text, recall.as_of.unwrap_or(reader.now()), time_zone));
        let search_request = SearchRequest {
            vector: vector.ok().flatten(),
            is_semantic,
            is_english_only: recall.vector.is_none() && models.embedder.is_english_only(),
            exact: recall.exact == Some(true),
            ..by_words.unwrap_or_default()
        };
        Self { recall, search_request, itself: None, notice, reranked: None }
    }

    fn for_memory(
        reader: &Reader<'_>,
        models: &Models,
        recall: &'a Recall,
        address: &Address,
    ) -> ReadResult<Self> {
        let row = find_row(&reader.index(), address, reader.now());
        let row = row.ok_or_else(|| Error::new(Code::NotFound, "`id` names no memory"))?;
        let (search_request, reason) = resembling(reader, models, &row)?;
        let notice = reason.map(|reason| format!("answered by keyword only, because {reason}"));
        Ok(Self { recall, search_request, itself: Some(row.id), notice, reranked: None })
    }

    /// Returns how many of the most relevant memories the reply is chosen from.
    fn wanted(&self) -> usize {
        // Without recency, the order by relevance is final, and the extra candidates could not win.
        let has_recency = self.recall.weighting.as_ref().is_some_and(|weighting| weighting.recency() > 0.0);
        if has_recency { self.recall.candidates() } else { self.recall.limit() }
    }

    /// Returns the candidates with the best first, and the number of selected memories that are not embedded.
    fn rank(&self, reader: &Reader<'_>, selector: &mut Selector) -> ReadResult<(Vec<Ranked>, u64)> {
        let recall = self.recall;
        let only_relevant = recall.only_relevant == Some(true);
        // The best hit's relevance depends on the second best.
        let least = if recall.rerank == Some(true) { RERANKED } else { 1 + usize::from(only_relevant) };
        let (shortlist, unembedded) = selector.select(reader, reader.now(), |index, slots| {
            let mut slots = index.table().searchable(slots, recall.as_of);
            let unembedded = index.unembedded(&slots).len();
            match self.itself.and_then(|id| index.table().slot(id)) {
                Some(slot) => drop(slots.remove(slot)),
                None => self.check_spaces(index, &slots, reader.settings().model_name(), unembedded)?,
            }
            let shortlist = |slots| index.shortlist(&self.search_request, &slots, self.wanted().max(least));
            if !only_relevant {
                return Ok((shortlist(slots), unembedded));
            }
            // Each tier has its own threshold, so one tier's chance matches must not crowd out another's hits.
            let tiers = Tier::ALL.iter().filter_map(|&tier| Some(index.table().in_tier(tier)? & &slots));
            Ok((tiers.filter(|slots| !slots.is_empty()).flat_map(shortlist).collect(), unembedded))
        })?;
        let mut ranked = rescore(reader, &self.search_request, shortlist, usize::MAX)?;
        if only_relevant {
            Ranked::keep_relevant(&mut ranked, self.search_request.is_semantic);
        }
        Ok((ranked, unembedded))
    }

    fn run(&self, reader: &Reader<'_>, models: &Models, selector: &mut Selector) -> ReadResult<Recalled> {
        let recall = self.recall;
        let now = reader.now();
        let (mut ranked, unembedded) = self.rank(reader, selector)?;
        if let Some(Ok(scores)) = &self.reranked {
            rerank::blend(scores, &mut ranked);
        }
        Ranked::raise_later(&mut ranked, self.wanted());
        if let Some(weighting) = &recall.weighting {
            for hit in &mut ranked {
                apply_recency(
                    weighting,
                    &mut hit.parts,
                    recall.as_of.unwrap_or(now) - hit.candidate.observed_at,
                );
            }
        }
        ranked.retain(|hit| recall.min_score.is_none_or(|least| hit.score() >= least));
        Ranked::keep_best(&mut ranked, recall.limit());
        let ids: HashSet<Id> = ranked.iter().map(Ranked::id).collect();

        reader.prefetch(ranked.iter().map(|hit| hit.candidate.version_ref))?;
        let mut hits = Vec::new();
        let mut bytes = 0;
        let projection = Projection::new(&recall.fields, recall.with_vector);
        for hit @ &Ranked { candidate, similarity, parts, .. } in &ranked {
            let memory = reader.open(candidate.version_ref, projection)?;
            let long_text = memory.content.text.as_deref().filter(|text| text.len() > EXCERPT_BYTES);
            let query = self.search_request.query.as_ref().filter(|_| self.itself.is_none());
            let excerpt = long_text.zip(query).map(|(text, query)| {
                matching_passages(models, query, text, Some(hit)).within(text, EXCERPT_BYTES)
            });
            bytes += memory.wire_size() + excerpt.as_ref().map_or(0, String::len);
            if bytes > REPLY_BYTES {
                return Err(Error::too_large(
                    "the hits together exceed the frame limit; lower `limit`, or give `fields`",
                )
                .into());
            }
            let explanation = (recall.explain == Some(true)).then_some(parts);
            let matched =
                explanation.map(|_| self.matched_words(reader, candidate.version_ref)).transpose()?;
            hits.push(Hit {
                memory,
                score: parts.total(),
                similarity,
                later_than: candidate.later.map(|later| later.than).filter(|id| ids.contains(id)),
                excerpt,
                explanation,
                matched,
            });
        }
        reader.note_use(hits.iter().map(|hit| hit.memory.id).filter(|_| recall.peek != Some(true)), now);
        let mode = if self.notice.is_some() { Mode::Keyword } else { recall.mode() };
        let notice = self
            .notice
            .clone()
            .into_iter()
            .chain(self.reranked.as_ref().and_then(|scores| scores.as_ref().err().cloned()))
            .reduce(|both, next| format!("{both}; {next}"));
        Ok(Recalled { hits, unembedded, mode, notice })
    }

    fn matched_words(&self, reader: &Reader<'_>, version_ref: VersionRef) -> ReadResult<Vec<String>> {
        let policy = reader.policy();
        let terms = reader.fetch(version_ref, Parts::value_if(policy.indexes_values()))?.terms(&policy);
        Ok(self.search_request.query.as_ref().map(|query| query.found_in(&terms)).unwrap_or_default())
    }

    /// Refuses a semantic search, or one by a caller's vector, if no selected vector is comparable with the
    /// query.
    fn check_spaces(
        &self,
        index: &Index,
        slots: &RoaringBitmap,
        our_model: &str,
        unembedded: u64,
    ) -> Result<()> {
        let by_callers_vector = self.recall.vector.is_some() && self.search_request.vector.is_some();
        if !by_callers_vector && !self.search_request.is_semantic {
            return Ok(());
        }
        let model = self.recall.model.as_deref().unwrap_or(our_model);
        let held = index.spaces().filter(|(_, members)| !members.is_disjoint(slots)).map(|(space, _)| space);
        let (same, others): (Vec<_>, Vec<_>) = held.partition(|space| &*space.model == model);
        match (same.first(), others.first(), &self.search_request.vector) {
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
}
