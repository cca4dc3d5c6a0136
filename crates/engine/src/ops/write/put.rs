//! `put`: stores a new memory, replaces one by its key, or renews a duplicate.

use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{
    Content, Digest, Edge, Fields, Id, Memory, Millis, Name, Put, Result, SUPERSEDES, Stored,
};
use memoryd_records::{Parts, Record, content_digest, lifetime};

use super::common::{check_version, store_memory};
use super::graph::follow_correction;
use super::links::{add_edge, require_memory, set_superseded};
use super::sessions::keep_turn_order;

pub fn put(txn: &mut Transaction<'_>, put: Put, agent: &Option<Name>) -> Result<Stored> {
    txn.policy().rules.check(put.fields.place.tier(), &put.fields.content)?;
    let old = holder_of_key(txn, &put.fields);
    check_version(put.if_version, old.as_ref())?;
    let named = put.supersedes.iter().flatten().map(|id| require_memory(txn, "supersedes", id));
    let mut outdated = named.collect::<Result<Vec<Row>>>()?;
    let mut digest = digest_of(&put.fields);
    let mut duplicate =
        digest.filter(|_| put.fields.place.key.is_none()).and_then(|it| with_content(txn, it));
    // A fact that has become true again is a new step in its history, and supersedes its earlier copy too.
    let observed_at = put.fields.observed_at.unwrap_or(txn.now());
    let earlier_copy = duplicate.take_if(|copy| {
        outdated.iter().any(|row| copy.observed_at < row.observed_at && row.observed_at <= observed_at)
    });
    let stays_pinned = earlier_copy.as_ref().is_some_and(Row::is_pinned);
    outdated.extend(earlier_copy);
    let is_dated_now = old.is_none() && duplicate.is_none() && put.fields.observed_at.is_none();

    let mut memory = match &duplicate {
        Some(duplicate) => renewed(txn, duplicate, &put.fields)?,
        None => build_memory(txn, old.as_ref(), put.fields, agent.clone()),
    };
    if let Some(old) = &old
        && follow_correction(txn, old, &mut memory)?
    {
        digest = content_digest(memory.tier, &memory.collection, &memory.content);
    }
    if is_dated_now {
        keep_turn_order(txn, &mut memory)?;
    }
    if stays_pinned {
        memory.content.pinned = Some(true);
    }
    for row in &outdated {
        if row.id != memory.id {
            set_superseded(txn, row, true)?;
            add_edge(&mut memory, Edge { r#type: SUPERSEDES.into(), to: row.id })?;
        }
    }
    let stored = Stored::new(memory.id, memory.version, duplicate.is_some());
    let record = Record::with_digest(memory, digest, txn.revision(), txn.now(), duplicate.or(old).as_ref());
    store_memory(txn, record)?;
    Ok(stored)
}

pub fn holder_of_key(txn: &mut Transaction<'_>, fields: &Fields) -> Option<Row> {
    txn.visible(txn.by_key(&fields.place.full_key()?))
}

fn digest_of(Fields { place, content, .. }: &Fields) -> Option<Digest> {
    content_digest(place.tier(), &place.collection(), content)
}

/// Returns the memory that these fields would duplicate.
pub fn duplicate_of(txn: &Transaction<'_>, fields: &Fields) -> Option<Row> {
    with_content(txn, fields.place.key.is_none().then(|| digest_of(fields))??)
}

fn with_content(txn: &Transaction<'_>, digest: Digest) -> Option<Row> {
    txn.rows(|table| table.by_content(&digest)).find(|row| row.is_visible(txn.now()) && !row.is_superseded)
}

/// Returns the existing memory with the later of the two deadlines, and pinned if either is.
fn renewed(txn: &Transaction<'_>, duplicate: &Row, fields: &Fields) -> Result<Memory> {
    let mut memory = txn.read(duplicate.id, Parts::ALL)?.memory;
    let content = &mut memory.content;
    // `None` means no deadline, which counts as the latest.
    let deadlines = content.expires_at.zip(lifetime::requested_expiry(fields, txn.now()));
    content.expires_at = deadlines.map(|(old, new)| old.max(new));
    if fields.content.pinned == Some(true) {
        content.pinned = Some(true);
    }
    Ok(memory)
}

/// Builds the memory from `fields`. If it replaces `old`, it keeps that memory's id and links.
pub fn build_memory(txn: &Transaction<'_>, old: Option<&Row>, fields: Fields, agent: Option<Name>) -> Memory {
    let (id, created_at, version): (Id, Millis, u64) =
        old.map_or_else(|| (txn.new_id(), txn.now(), 1), |old| (old.id, old.created_at, old.version + 1));
    let tier = fields.place.tier();
    let expires_at = lifetime::requested_expiry(&fields, txn.now());
    Memory {
        id,
        tier,
        collection: fields.place.collection(),
        key: fields.place.key,
        session: fields.place.session,
        kind: fields.kind.unwrap_or(tier.default_kind()),
        agent,
        observed_at: fields.observed_at.unwrap_or(created_at),
        created_at,
        updated_at: txn.now(),
        edited_at: Some(txn.now()).filter(|&now| fields.observed_at.is_none() && now != created_at),
        version,
        novelty: None,
        superseded: None,
        links: old.map(|old| old.links().to_vec()).filter(|links| !links.is_empty()),
        content: Content { expires_at, ..fields.content },
    }
}
