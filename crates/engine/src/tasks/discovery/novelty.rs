//! Marks each discovery as novel or known, once it and the earlier ones are embedded.

use std::sync::Arc;

use memoryd_db::{Db, ReadResult, Reader};
use memoryd_index::{Criteria, Index, Query, Row, SearchRequest, VersionRef};
use memoryd_protocol::{EventType, Millis, Novelty, Result, Tier, UserId};
use memoryd_records::{Parts, Policy};
use roaring::RoaringBitmap;

use super::sameness::is_same_finding;
use crate::models::Models;
use crate::ops::read::search::{rescore, vector_of};

const STEP_DISCOVERIES: usize = 32;
/// Findings that differ only in an identifier crowd together, so many of the nearest are compared.
const NEIGHBOURS: usize = 16;
/// Two discoveries are the same above this cosine, if either has no text to compare.
const SAME_VECTOR: f64 = 0.98;

pub async fn step(db: &Db, models: &Arc<Models>, user: &UserId) -> Result<bool> {
    let user = db.user(user).await?;
    let models = Arc::clone(models);
    let verdicts = db.read(&user, move |reader| judge_some(reader, &models)).await?;
    let mark = db.write(db.stores().position_of(Tier::Discovery), &user, move |txn| {
        for &(version_ref, novelty) in &verdicts {
            if txn.by_id(version_ref.id).is_some_and(|row| row.version_ref() == version_ref) {
                txn.touch(version_ref.id, Some(EventType::Discovery), |record| {
                    record.memory.novelty = Some(novelty);
                    record.unjudged = None;
                })?;
            }
        }
        Ok(!verdicts.is_empty())
    });
    mark.await
}

/// Returns the searchable discoveries, and the searchable memories of the reference collection.
fn comparable_slots(index: &Index, policy: &Policy, now: Millis) -> [RoaringBitmap; 2] {
    let discoveries = Criteria { tiers: Some(vec![Tier::Discovery]), ..Criteria::default() };
    let reference = Vec::from_iter(policy.preferences.discovery.reference_collection.clone());
    let reference = Criteria { collections: Some(reference), ..Criteria::default() };
    [discoveries, reference]
        .map(|criteria| index.table().select(&criteria, now).matches - index.table().unsearchable())
}

fn judge_some(reader: &Reader<'_>, models: &Models) -> Result<Vec<(VersionRef, Novelty)>> {
    let index = reader.index();
    let policy = reader.policy();
    let now = reader.now();
    let [discoveries, reference] = comparable_slots(&index, &policy, now);
    if models.is_ready() && !index.unembedded(&(discoveries | reference)).is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> =
        index.table().rows(index.table().unjudged()).take(STEP_DISCOVERIES).map(|row| row.id).collect();
    drop(index);
    let verdict = |id| {
        let row = reader.index().table().by_id(id).cloned();
        row.map(|row| Ok((row.version_ref(), judge(reader, &policy, &row, now)?))).transpose()
    };
    ids.into_iter().filter_map(|id| reader.consistently(|| verdict(id)).transpose()).collect()
}

fn judge(reader: &Reader<'_>, policy: &Policy, row: &Row, now: Millis) -> ReadResult<Novelty> {
    let text_of = |version_ref| -> ReadResult<Option<String>> {
        Ok(reader
            .fetch(version_ref, Parts::value_if(policy.indexes_values()))?
            .searched_text(policy)
            .map(String::from))
    };
    let text = text_of(row.version_ref())?;
    let search_request = SearchRequest {
        query: text.as_deref().map(Query::new),
        vector: vector_of(reader, row)?,
        ..SearchRequest::default()
    };

    let index = reader.index();
    let [discoveries, reference] = comparable_slots(&index, policy, now);
    // Order by the last update, because an update can make an old memory say something new.
    let order = |row: &Row| (row.updated_at, row.id);
    let is_earlier = |slot: &u32| {
        order(index.table().row(*slot)) < order(row) || !index.table().row(*slot).derived.needs_novelty_check
    };
    let mut earlier =
        discoveries.iter().filter(is_earlier).collect::<RoaringBitmap>() | (reference - discoveries);
    earlier.remove(index.table().slot(row.id).unwrap_or(u32::MAX));
    let shortlist = index.shortlist(&search_request, &earlier, NEIGHBOURS);
    drop(index);

    for neighbour in rescore(reader, &search_request, shortlist, NEIGHBOURS)? {
        let is_same = match (&text, text_of(neighbour.candidate.version_ref)?) {
            (Some(ours), Some(theirs)) => is_same_finding(ours, &theirs, neighbour.similarity),
            _ => neighbour.similarity.is_some_and(|cosine| cosine >= SAME_VECTOR),
        };
        if is_same {
            return Ok(Novelty::Known);
        }
    }
    Ok(Novelty::Novel)
}
