//! Marks each discovery novel or known, once it and those before it are embedded.

use memoryd_embed::State;
use memoryd_index::{Criteria, Index, Probe, Query, Row, VersionRef};
use memoryd_protocol::{EventType, Millis, Novelty, Result, Tier, UserId};
use roaring::RoaringBitmap;

use super::sameness::is_same_finding;
use crate::Engine;
use crate::policy::Policy;
use crate::read::{Attempt, Reader};
use crate::vault::Parts;

const STEP_DISCOVERIES: usize = 32;
/// Findings that differ only in an identifier crowd together, so many of the nearest are compared.
const NEIGHBOURS: usize = 16;
/// For vectors that come with no text to compare.
const SAME_VECTOR: f64 = 0.98;

pub async fn step(engine: &Engine, user: &UserId) -> Result<bool> {
    let user = engine.user(user).await?;
    let verdicts = engine.read(&user, judge_some).await?;
    let mark = engine.transact(engine.core.store_of(Tier::Discovery), &user, move |transaction| {
        for &(pick, novelty) in &verdicts {
            if transaction.by_id(pick.id).is_some_and(|row| row.version_ref() == pick) {
                transaction.touch(pick.id, Some(EventType::Discovery), |record| {
                    (record.memory.novelty, record.unjudged) = (Some(novelty), None)
                })?;
            }
        }
        Ok(!verdicts.is_empty())
    });
    mark.await
}

/// The discoveries and the reference collection, as far as they can be searched.
fn known_ground(index: &Index, policy: &Policy, now: Millis) -> [RoaringBitmap; 2] {
    let discoveries = Criteria { tiers: Some(vec![Tier::Discovery]), ..Criteria::default() };
    let reference = Vec::from_iter(policy.preferences.discovery.reference_collection.clone());
    let reference = Criteria { collections: Some(reference), ..Criteria::default() };
    [discoveries, reference]
        .map(|criteria| index.table().select(&criteria, now).matches - index.table().unsearchable())
}

fn judge_some(reader: &Reader<'_>) -> Result<Vec<(VersionRef, Novelty)>> {
    let (index, policy, now) = (reader.user.index.read(), reader.user.policy(), reader.core.clock.now());
    let [discoveries, reference] = known_ground(&index, &policy, now);
    if reader.core.embedder.state() == State::Ready
        && !index.unembedded(&(discoveries | reference)).is_empty()
    {
        return Ok(Vec::new());
    }
    let ids: Vec<_> =
        index.table().rows(index.table().unjudged()).take(STEP_DISCOVERIES).map(|row| row.id).collect();
    drop(index);
    let verdict = |id| {
        let row = reader.user.index.read().table().by_id(id).cloned();
        row.map(|row| Ok((row.version_ref(), judge(reader, &policy, &row, now)?))).transpose()
    };
    ids.into_iter().filter_map(|id| reader.consistently(|| verdict(id)).transpose()).collect()
}

fn judge(reader: &Reader<'_>, policy: &Policy, row: &Row, now: Millis) -> Attempt<Novelty> {
    let text_of = |pick| -> Attempt<Option<String>> {
        Ok(reader
            .fetch(pick, Parts::value_if(policy.indexes_values()))?
            .searched_text(policy)
            .map(String::from))
    };
    let text = text_of(row.version_ref())?;
    let probe =
        Probe { query: text.as_deref().map(Query::new), vector: reader.vector_of(row)?, ..Probe::default() };

    let index = reader.user.index.read();
    let [discoveries, reference] = known_ground(&index, policy, now);
    // Earlier is by when the content was written, since an update can make an old memory say something new.
    let order = |row: &Row| (row.updated_at, row.id);
    let is_earlier = |slot: &u32| {
        order(index.table().row(*slot)) < order(row) || !index.table().row(*slot).books.is_unjudged
    };
    let mut ground =
        discoveries.iter().filter(is_earlier).collect::<RoaringBitmap>() | (reference - discoveries);
    ground.remove(index.table().slot(row.id).unwrap_or(u32::MAX));
    let shortlist = index.shortlist(&probe, &ground, NEIGHBOURS);
    drop(index);

    for neighbour in reader.rescore(&probe, shortlist, NEIGHBOURS)? {
        let is_same = match (&text, text_of(neighbour.candidate.pick)?) {
            (Some(ours), Some(theirs)) => is_same_finding(ours, &theirs, neighbour.similarity),
            _ => neighbour.similarity.is_some_and(|cosine| cosine >= SAME_VECTOR),
        };
        if is_same {
            return Ok(Novelty::Known);
        }
    }
    Ok(Novelty::Novel)
}
