//! `conflicts`: pairs of current facts that are so alike that the later may outdate the earlier.
//!
//! Each fact, newest first, is the query of a search among the earlier ones. The daemon only suggests a pair.

use std::sync::Arc;

use memoryd_db::{Db, Projection, ReadResult, Reader};
use memoryd_graph::Part;
use memoryd_index::{Candidate, Criteria, Index, Row, SearchRequest, Slot, TimePosition, VersionRef};
use memoryd_protocol::{
    Conflicts, DEFAULT_COLLECTION, FindConflicts, Memory, Pair, Result, SUPERSEDES, Tier, UserId,
};
use memoryd_records::Parts;
use roaring::RoaringBitmap;

use super::list::{read_cursor, write_cursor};
use super::search::{rescore, resembling};
use super::select::Selector;
use crate::models::Models;

/// One request examines at most this many facts.
const MAX_EXAMINED: usize = 500;
/// A fact's search returns this many memories, of which the nearest few earlier ones can pair with it.
const SEARCHED: usize = 12;
const MAX_PAIRS_OF_FACT: usize = 3;
/// Two facts are on the same subject from this cosine, or without vectors from this share of common words.
const LEAST_COSINE: f64 = 0.5;
const LEAST_COMMON_WORDS: f64 = 0.5;
/// A change is often put in other words, so the nearest earlier fact needs only this cosine.
const LEAST_NEAREST_COSINE: f64 = 0.35;

/// Leaves out turns, working memory, and whatever recall would not return.
fn facts_among(index: &Index, slots: RoaringBitmap) -> RoaringBitmap {
    let table = index.table();
    let tiers = [Tier::User, Tier::Discovery].into_iter().filter_map(|tier| table.in_tier(tier));
    table.searchable(tiers.fold(RoaringBitmap::new(), |facts, tier| facts | (tier & &slots)), None)
}

/// A knowledge graph has no superseded parts, and its relations all look alike.
fn can_pair(index: &Index, slot: Slot) -> bool {
    index.is_statement(slot) && !index.table().row(slot).key.as_deref().is_some_and(Part::may_have_key)
}

/// A `supersedes` link between two current facts means that someone has made the earlier one current again.
fn is_decided(index: &Index, later: Slot, earlier: Slot) -> bool {
    let [new, old] = [later, earlier].map(|slot| index.table().row(slot));
    index.both_hold(later, earlier) || new.has_link(SUPERSEDES, old.id) || old.has_link(SUPERSEDES, new.id)
}

/// The points of one note share their headings, which makes them alike, and were written to hold together.
fn are_of_one_note(one: &Memory, other: &Memory) -> bool {
    let [file, other_file] = [one, other].map(|it| it.content.meta.as_ref()?.raw().get("file")?.as_str());
    file.is_some() && file == other_file && one.stated_at() == other.stated_at()
}

struct Search<'a> {
    reader: &'a Reader<'a>,
    models: &'a Models,
    selector: Selector,
}

impl Search<'_> {
    fn newest_facts(&mut self, cursor: Option<TimePosition>) -> ReadResult<Vec<Row>> {
        self.selector.select(self.reader, self.reader.now(), |index, slots| {
            let facts = facts_among(index, slots);
            let newest = index.table().in_order(&facts, cursor, true);
            let replacing = newest.filter(|&slot| can_pair(index, slot) && !index.is_addition(slot));
            Ok(index.table().rows(replacing.take(MAX_EXAMINED + 1)).collect())
        })
    }

    /// Returns the earlier facts that are nearest to `fact`, each with whether the pair is decided.
    fn earlier_than(&mut self, fact: &Row, request: &SearchRequest) -> ReadResult<Vec<(Candidate, bool)>> {
        let now = self.reader.now();
        // Two projects can differ without a conflict, so their facts meet only if the caller names both.
        let stays_apart =
            self.selector.criteria.collections.is_none() && &*fact.collection != DEFAULT_COLLECTION;
        let collections = stays_apart.then(|| vec![fact.collection.clone(), DEFAULT_COLLECTION.into()]);
        self.selector.select(self.reader, now, |index, slots| {
            let table = index.table();
            let Some(later) = table.slot(fact.id) else { return Ok(Vec::new()) };
            let mut others = facts_among(index, slots)
                & table.select(&Criteria { collections, ..Criteria::default() }, now).matches;
            others.remove(later);
            let judge = |candidate: Candidate| {
                let earlier = table.slot(candidate.version_ref.id)?;
                (can_pair(index, earlier) && index.is_later_statement(later, earlier))
                    .then(|| (candidate, is_decided(index, later, earlier)))
            };
            Ok(index.shortlist(request, &others, SEARCHED).into_iter().filter_map(judge).collect())
        })
    }

    fn open(&self, version_ref: VersionRef) -> ReadResult<Memory> {
        self.reader.open(version_ref, Projection { value: false, ..Projection::LIGHT })
    }

    fn pairs_of(&mut self, fact: &Row) -> ReadResult<Vec<Pair>> {
        let request = resembling(self.reader, self.models, fact)?.0;
        let earlier = self.earlier_than(fact, &request)?;
        // A decided pair keeps its place, so that each decision does not bring up a more distant fact.
        let nearest =
            rescore(self.reader, &request, earlier.iter().map(|it| it.0).collect(), MAX_PAIRS_OF_FACT)?;
        let mut pairs = Vec::new();
        for (rank, hit) in nearest.into_iter().enumerate() {
            let version_ref = hit.candidate.version_ref;
            if earlier
                .iter()
                .any(|(candidate, is_decided)| *is_decided && candidate.version_ref == version_ref)
            {
                continue;
            }
            let is_alike = match (hit.similarity, &request.query) {
                (Some(cosine), _) => cosine >= if rank == 0 { LEAST_NEAREST_COSINE } else { LEAST_COSINE },
                (None, Some(query)) => {
                    let terms =
                        self.reader.fetch(version_ref, Parts::default())?.terms(&self.reader.policy());
                    query.share_in(&terms) >= LEAST_COMMON_WORDS
                }
                (None, None) => false,
            };
            if is_alike {
                let (earlier, later) = (self.open(version_ref)?, self.open(fact.version_ref())?);
                if !are_of_one_note(&earlier, &later) {
                    pairs.push(Pair { earlier, later, similarity: hit.similarity });
                }
            }
        }
        Ok(pairs)
    }
}

pub async fn conflicts(
    db: &Db,
    models: &Arc<Models>,
    user: &UserId,
    find: FindConflicts,
) -> Result<Conflicts> {
    let cursor = find.cursor.as_deref().map(read_cursor).transpose()?;
    let user = db.user(user).await?;
    models.wait_for_embeddings(db, &user).await;
    let models = Arc::clone(models);
    db.read(&user, move |reader| {
        let mut search = Search { reader, models: &models, selector: Selector::new(&find.selection)? };
        let facts = reader.consistently(|| search.newest_facts(cursor))?;
        let (mut pairs, mut examined) = (Vec::new(), 0);
        while examined < facts.len().min(MAX_EXAMINED) && pairs.len() < find.limit() {
            // Each fact is a read of its own, so a write that comes between pauses no commit for long.
            pairs.extend(reader.consistently(|| {
                let fact = reader.index().table().by_id(facts[examined].id);
                fact.map_or(Ok(Vec::new()), |fact| search.pairs_of(&fact))
            })?);
            examined += 1;
        }
        let last = facts[..examined].last().filter(|_| examined < facts.len());
        Ok(Conflicts { pairs, cursor: last.map(|fact| write_cursor(fact.position())) })
    })
    .await
}
