//! Marks each discovery as novel or known, and links it to the one that it repeats or is nearest to.
//!
//! A discovery is judged once it and the earlier ones are embedded.

use std::sync::Arc;

use memoryd_db::{Db, ReadResult, Reader, Transaction};
use memoryd_index::{Criteria, Index, Query, Row, SearchRequest, VersionRef};
use memoryd_protocol::{Edge, EventType, Id, Millis, NEAREST_TO, Novelty, REPEATS, Result, Tier, UserId};
use memoryd_records::{Parts, Policy};
use roaring::RoaringBitmap;

use super::claim::Claim;
use crate::models::Models;
use crate::ops::read::search::{rescore, vector_of};
use crate::ops::write::links::add_edge;

const STEP_DISCOVERIES: usize = 32;
/// A step takes the earliest of this many unjudged discoveries. They are nearly in order already.
const SORTED_DISCOVERIES: usize = 8 * STEP_DISCOVERIES;
/// Findings that differ only in an identifier crowd together, so many of the nearest are compared.
const NEIGHBOURS: usize = 16;

#[derive(Clone, Copy)]
enum Verdict {
    Repeats(Id),
    /// The discovery is new. It has no nearest memory if nothing earlier can be compared with it.
    Novel {
        nearest: Option<Id>,
    },
}

pub async fn step(db: &Db, models: &Arc<Models>, user: &UserId) -> Result<bool> {
    let user = db.user(user).await?;
    let models = Arc::clone(models);
    let verdicts = db.read(&user, move |reader| judge_some(reader, &models)).await?;
    let mark = db.write(db.stores().position_of(Tier::Discovery), &user, move |txn| {
        for &(version_ref, verdict) in &verdicts {
            store_verdict(txn, version_ref, verdict)?;
        }
        Ok(!verdicts.is_empty())
    });
    mark.await
}

fn store_verdict(txn: &mut Transaction<'_>, version_ref: VersionRef, verdict: Verdict) -> Result<()> {
    let (novelty, link_type, other) = match verdict {
        Verdict::Repeats(earlier) => (Novelty::Known, REPEATS, Some(earlier)),
        Verdict::Novel { nearest } => (Novelty::Novel, NEAREST_TO, nearest),
    };
    // If the discovery has changed or the other memory has gone, the next step judges it again.
    let is_current = txn.by_id(version_ref.id).is_some_and(|row| row.version_ref() == version_ref);
    if !is_current || other.is_some_and(|id| txn.by_id(id).is_none()) {
        return Ok(());
    }
    txn.touch(version_ref.id, Some(EventType::Discovery), |record| {
        record.unjudged = None;
        record.memory.novelty = Some(novelty);
        record.memory.retain_edges(|edge| ![REPEATS, NEAREST_TO].contains(&&*edge.r#type));
        if let Some(to) = other {
            // A discovery that has its limit of links is still judged.
            add_edge(&mut record.memory, Edge { r#type: link_type.into(), to }).ok();
        }
    })
}

/// Returns the searchable discoveries, and the searchable memories of the reference collection.
fn comparable_slots(index: &Index, policy: &Policy, now: Millis) -> [RoaringBitmap; 2] {
    let discoveries = Criteria { tiers: Some(vec![Tier::Discovery]), ..Criteria::default() };
    let reference = Vec::from_iter(policy.preferences.discovery.reference_collection.clone());
    let reference = Criteria { collections: Some(reference), ..Criteria::default() };
    [discoveries, reference]
        .map(|criteria| index.table().select(&criteria, now).matches - index.table().unsearchable())
}

fn judge_some(reader: &Reader<'_>, models: &Models) -> Result<Vec<(VersionRef, Verdict)>> {
    let index = reader.index();
    let policy = reader.policy();
    let now = reader.now();
    let [discoveries, reference] = comparable_slots(&index, &policy, now);
    if models.is_ready() && !index.unembedded(&(discoveries | reference)).is_empty() {
        return Ok(Vec::new());
    }
    let mut rows: Vec<Row> = index.table().rows(index.table().unjudged()).take(SORTED_DISCOVERIES).collect();
    drop(index);
    // Order by the last update, because an update can make an old memory say something new.
    rows.sort_by_key(|row| (row.updated_at, row.id));
    let ids: Vec<Id> = rows.iter().take(STEP_DISCOVERIES).map(|row| row.id).collect();
    let verdict = |position: usize| {
        let row = reader.index().table().by_id(ids[position]);
        row.map(|row| Ok((row.version_ref(), judge(reader, &policy, &row, &ids[..position], now)?)))
            .transpose()
    };
    (0..ids.len()).filter_map(|position| reader.consistently(|| verdict(position)).transpose()).collect()
}

/// Compares a discovery with the judged ones, and with those that this step has taken `before` it.
fn judge(reader: &Reader<'_>, policy: &Policy, row: &Row, before: &[Id], now: Millis) -> ReadResult<Verdict> {
    let claim_of = |version_ref| -> ReadResult<Claim> {
        Ok(Claim::of(&reader.fetch(version_ref, Parts::value_if(true))?, policy))
    };
    let claim = claim_of(row.version_ref())?;
    let search_request = SearchRequest {
        query: claim.text.as_deref().map(Query::new),
        vector: vector_of(reader, row)?,
        is_rough: true,
        ..SearchRequest::default()
    };

    let index = reader.index();
    let [discoveries, reference] = comparable_slots(&index, policy, now);
    let mut later = index.table().unjudged().clone();
    before.iter().filter_map(|&id| index.table().slot(id)).for_each(|slot| _ = later.remove(slot));
    let mut earlier = (discoveries | reference) - later;
    earlier.remove(index.table().slot(row.id).unwrap_or(u32::MAX));
    let shortlist = index.shortlist(&search_request, &earlier, NEIGHBOURS);
    drop(index);

    let neighbours = rescore(reader, &search_request, shortlist, NEIGHBOURS)?;
    for neighbour in &neighbours {
        let version_ref = neighbour.candidate.version_ref;
        if claim.repeats(&claim_of(version_ref)?, neighbour.similarity) {
            return Ok(Verdict::Repeats(version_ref.id));
        }
    }
    Ok(Verdict::Novel { nearest: neighbours.first().map(|nearest| nearest.candidate.version_ref.id) })
}
