//! Decides, memory by memory, what a restore stores.

use foldhash::HashMap;
use memoryd_backup::{Saved, SavedMemory};
use memoryd_db::{Embedded, Removal, Transaction, is_within};
use memoryd_index::{Row, Scope};
use memoryd_protocol::{Edge, EventType, Id, Memory, Restored, Result};
use memoryd_records::{Record, VectorRecord};

use crate::ops::write::common::check_space;
use crate::ops::write::links::add_edge;

#[derive(Clone, Copy)]
pub struct RestoreRules {
    pub overwrites: bool,
    pub is_dry: bool,
    /// Whether retention counts from now. Otherwise an archived memory would expire as soon as it is
    /// restored.
    pub restarts_retention: bool,
}

#[derive(Default)]
pub struct Admitted {
    pub counts: Restored,
    /// The links that must be made later, once their targets exist.
    pub links: Vec<(Id, Edge)>,
    pub embedded: Vec<Embedded>,
}

/// The number of memories and bytes in each bounded collection that has been checked so far.
type Sizes = HashMap<Scope, (u64, u64)>;

pub fn admit_saved(txn: &mut Transaction<'_>, memories: Vec<Saved>, rules: RestoreRules) -> Result<Admitted> {
    let mark = txn.mark();
    let mut admitted = Admitted::default();
    let mut sizes = Sizes::default();
    txn.lift_quota();
    for saved in memories {
        admit_one(txn, saved, rules, &mut sizes, &mut admitted)?;
    }
    if rules.is_dry {
        txn.roll_back(mark);
        return Ok(Admitted { counts: admitted.counts, ..Admitted::default() });
    }
    txn.advance_ids_to(txn.changed_since(mark).map(|row| row.id).max().unwrap_or_default());
    Ok(admitted)
}

fn admit_one(
    txn: &mut Transaction<'_>,
    saved: Saved,
    rules: RestoreRules,
    sizes: &mut Sizes,
    admitted: &mut Admitted,
) -> Result<()> {
    let Saved { memory: SavedMemory(memory), written_at, source, announced, unjudged, embedding } = saved;
    let id = memory.id;
    let counts = &mut admitted.counts;
    let written_at = if rules.restarts_retention { txn.now() } else { written_at };
    let (now_links, later_links): (Vec<_>, Vec<_>) =
        memory.edges().iter().cloned().partition(|edge| txn.by_id(edge.to).is_some());
    let novelty = memory.novelty;
    let links = Some(now_links).filter(|links| !links.is_empty());
    let mut record = Record {
        source,
        announced,
        ..Record::new(Memory { links, ..memory }, txn.revision(), written_at, None)
    };
    if novelty.is_some() && record.memory.novelty.is_some() {
        record.memory.novelty = novelty;
        record.unjudged = unjudged;
    }
    let row = record.row(txn.policy());
    let is_visible = |row: &Row| row.is_visible(txn.now());
    let same = txn.by_id(id);
    let holder = row.full_key().and_then(|key| txn.by_key(&key)).filter(|holder| holder.id != id);
    let age = |row: &Row| (row.version, row.updated_at);
    // Any version is better than a damaged one.
    let is_damaged = same.as_ref().is_some_and(|same| txn.is_here(same)) && !txn.is_readable(id)?;
    let sound = same.as_ref().filter(|_| !is_damaged);
    let is_newer =
        sound.is_some_and(|same| {
            is_visible(same) && (same.version > row.version || same.updated_at > row.updated_at)
        }) || holder.as_ref().is_some_and(|holder| is_visible(holder) && holder.updated_at >= row.updated_at);

    if !is_visible(&row) {
        counts.expired += 1;
    } else if let Some(same) = sound.filter(|same| is_visible(same) && age(same) == age(&row)) {
        counts.unchanged += 1;
        // Links may be missing because their targets were deleted, or because an earlier restore was
        // interrupted.
        let missing = row.links().iter().cloned().chain(later_links).filter(|it| !same.links().contains(it));
        admitted.links.extend(missing.map(|edge| (id, edge)));
    } else if is_newer && !rules.overwrites {
        counts.newer += 1;
    } else if [&same, &holder].into_iter().flatten().any(|old| !txn.is_here(old))
        || check_space(txn, &record).is_err()
        || !claim_room(txn, &row, [&same, &holder], sizes)
    {
        counts.unfit += 1;
    } else {
        counts.restored += 1;
        if let Some(holder) = holder {
            txn.remove(holder, Removal::Clear);
        }
        // A memory's version must never decrease, or a stale `if_version` could pass.
        record.memory.version = row.version.max(same.map_or(0, |same| same.version + 1));
        txn.put(record, Some(EventType::Put));
        admitted.links.extend(later_links.into_iter().map(|edge| (id, edge)));
        let embedding = embedding.filter(|it| &*it.model == txn.settings().model_name());
        admitted.embedded.extend(embedding.map(|it| Embedded {
            id,
            text: it.text,
            vectors: VectorRecord::from_backup(&it),
        }));
    }
    Ok(())
}

/// Returns false if `row` would exceed its collection's bounds, because a restore evicts nothing.
fn claim_room(txn: &Transaction<'_>, row: &Row, replaced: [&Option<Row>; 2], sizes: &mut Sizes) -> bool {
    let settings = txn.policy().collection(row.tier, &row.collection);
    let scope = row.scope();
    if settings.max_items.is_none() && settings.max_bytes.is_none() {
        return true;
    }
    let add = |(items, bytes): (u64, u64), row: &Row| (items + 1, bytes + u64::from(row.derived.bytes));
    let size = sizes.entry(scope.clone()).or_insert_with(|| {
        txn.rows(|table| table.in_scope(&scope)).fold((0, 0), |size, row| add(size, &row))
    });
    let freed = replaced.into_iter().flatten().filter(|old| old.scope() == scope).fold((0, 0), add);
    let after = add((size.0 - freed.0, size.1 - freed.1), row);
    let fits = is_within(&settings, after);
    if fits {
        *size = after;
    }
    fits
}

/// Adds the links that start in this store and whose targets exist.
pub fn restore_links(txn: &mut Transaction<'_>, links: Vec<(Id, Edge)>) -> Result<()> {
    for (from, edge) in links {
        let lacks_link = txn.by_id(from).is_some_and(|row| txn.is_here(&row) && !row.links().contains(&edge));
        if lacks_link && txn.by_id(edge.to).is_some() {
            // A memory that has reached the limit on links keeps the ones that it has.
            txn.touch(from, None, |record| drop(add_edge(&mut record.memory, edge)))?;
        }
    }
    Ok(())
}
