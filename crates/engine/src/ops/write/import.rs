//! `import`: memories from elsewhere keep their ids, versions and times, and are stored only once.

use std::collections::BTreeSet;

use memoryd_db::{Removal, Transaction};
use memoryd_protocol::{Digest, Id, Import, Imported, Incoming, Memory, Name, Result, Tier, limits};
use memoryd_records::Record;

use super::common::store_memory;
use super::put::{build_memory, duplicate_of, holder_of_key};

pub fn import(txn: &mut Transaction<'_>, import: Import, agent: &Option<Name>) -> Result<Imported> {
    let mark = txn.mark();
    let mut counts = Imported::default();
    let highest_id = import.memories.iter().filter_map(|incoming| incoming.id).max();
    let sources: Vec<Digest> = import.memories.iter().map(Incoming::source).collect();
    let forgotten = txn.forgotten(&sources)?;
    let revives = import.revive == Some(true);
    for (index, (incoming, &source)) in import.memories.into_iter().zip(&sources).enumerate() {
        if incoming.fields.content.expires_at.is_some_and(|expires_at| expires_at <= txn.now()) {
            counts.expired += 1;
        } else if is_stored(txn, &incoming, source) {
            counts.skipped += 1;
        } else if forgotten.contains(&source) && !revives {
            counts.forgotten += 1;
        } else if import_one(txn, incoming, source, agent).map_err(|error| error.at_index(index))? {
            counts.stored += 1;
        } else {
            counts.skipped += 1;
        }
    }
    if import.more != Some(true) {
        cut_dangling_links(txn)?;
    }
    txn.finish()?;
    if import.dry_run == Some(true) {
        txn.roll_back(mark);
    } else {
        txn.advance_ids_to(highest_id.unwrap_or_default());
        for source in sources.into_iter().filter(|source| revives && forgotten.contains(source)) {
            txn.set_forgotten(source, false);
        }
    }
    Ok(counts)
}

fn cut_dangling_links(txn: &mut Transaction<'_>) -> Result<()> {
    let damaged: BTreeSet<Id> =
        txn.stores().damaged_memories(txn.user_id()).into_iter().map(|(_, id, _)| id).collect();
    let targets = txn.outside_targets();
    let missing: BTreeSet<Id> =
        targets.filter(|id| txn.by_id(*id).is_none() && !damaged.contains(id)).collect();
    missing.into_iter().try_for_each(|id| txn.cut_links_to(id, false))
}

/// A line with no id is recognised by its digest, which its memory keeps through later changes.
fn is_stored(txn: &Transaction<'_>, incoming: &Incoming, source: Digest) -> bool {
    match incoming.id {
        Some(id) => txn.by_id(id).is_some_and(|row| row.is_visible(txn.now()) || !txn.is_here(&row)),
        None => {
            txn.rows(|table| table.by_source(&source)).any(|row| row.is_visible(txn.now()))
                || duplicate_of(txn, &incoming.fields).is_some()
        }
    }
}

/// Returns false if the store has a newer memory under its key.
fn import_one(
    txn: &mut Transaction<'_>,
    incoming: Incoming,
    source: Digest,
    agent: &Option<Name>,
) -> Result<bool> {
    // An exported memory has already passed the rules of the store that it came from.
    if incoming.id.is_none() {
        txn.policy().rules.check(incoming.fields.place.tier(), &incoming.fields.content)?;
    }
    let mut old = holder_of_key(txn, &incoming.fields);
    if old.as_ref().zip(incoming.updated_at).is_some_and(|(old, updated_at)| old.updated_at >= updated_at) {
        return Ok(false);
    }
    if let Some(displaced) = old.take_if(|_| incoming.id.is_some()) {
        txn.remove(displaced, Removal::Clear);
    }

    // A line with an id is an export, where a missing agent means that there was none.
    let agent = incoming.agent.or_else(|| agent.clone().filter(|_| incoming.id.is_none()));
    let observed_at = incoming.fields.observed_at;
    let memory = build_memory(txn, old.as_ref(), incoming.fields, agent);
    let created_at = incoming.created_at.unwrap_or(memory.created_at);
    let memory = Memory {
        id: incoming.id.unwrap_or(memory.id),
        // A memory's version must never decrease, or a stale `if_version` could pass.
        version: incoming.version.unwrap_or(1).min(limits::IMPORTED_VERSION).max(memory.version),
        created_at,
        updated_at: incoming.updated_at.unwrap_or(memory.updated_at),
        edited_at: incoming.edited_at.or(memory.edited_at),
        observed_at: observed_at.unwrap_or(created_at),
        superseded: incoming.superseded.filter(|&is_superseded| is_superseded),
        links: incoming.links.filter(|links| !links.is_empty()).or(memory.links),
        ..memory
    };
    let mut record =
        Record { source: Some(source), ..Record::new(memory, txn.revision(), txn.now(), old.as_ref()) };
    if incoming.novelty.is_some() && record.memory.tier == Tier::Discovery {
        record.memory.novelty = incoming.novelty;
        record.unjudged = None;
    }
    store_memory(txn, record).map(|()| true)
}
