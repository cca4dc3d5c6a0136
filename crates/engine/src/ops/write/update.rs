//! `update`: changes some fields of a memory and keeps the others.

use memoryd_db::Transaction;
use memoryd_protocol::{
    Code, Content, DEFAULT_COLLECTION, Error, Fields, Memory, Millis, Place, Result, Unset, Update, Updated,
};
use memoryd_records::{Parts, Record, lifetime};

use super::common::{check_version, find_visible, other_holder_of_key, store_memory};
use super::graph::follow_correction;

pub fn update(txn: &mut Transaction<'_>, update: Update) -> Result<Updated> {
    let not_found = || Error::new(Code::NotFound, "there is no such memory to update");
    let row = find_visible(txn, &update.address).ok_or_else(not_found)?;
    check_version(update.if_version, Some(&row))?;

    let mut memory = txn.read(row.id, Parts::ALL)?.memory;
    let before = checked_fields(&memory);
    let said = (memory.content.text.clone(), memory.content.value.clone());
    for field in update.unset.into_iter().flatten() {
        unset(&mut memory, field);
    }
    let fields = update.set.unwrap_or_default().0;
    let is_dated = fields.observed_at.is_some();
    let mut memory = set(memory, fields, txn.now());
    follow_correction(txn, &row, &mut memory)?;
    if is_dated {
        memory.edited_at = None;
    } else if (&memory.content.text, &memory.content.value) != (&said.0, &said.1) {
        memory.edited_at = Some(txn.now()).filter(|&now| now != memory.observed_at);
    }
    Place { tier: Some(memory.tier), session: memory.session.clone(), ..Place::default() }.check()?;
    memory.content.check()?;
    // Rules that were tightened since the memory was stored must not block an unrelated edit, such as a pin.
    if checked_fields(&memory) != before {
        txn.policy().rules.check(memory.tier, &memory.content)?;
    }

    if let Some(holder) = other_holder_of_key(txn, &memory) {
        return Err(Error::new(Code::Conflict, format!("memory {} already has that `key` there", holder.id)));
    }
    let updated = Updated { id: memory.id, version: memory.version };
    store_memory(txn, Record::new(memory, txn.revision(), txn.now(), Some(&row))).map(|()| updated)
}

fn checked_fields(memory: &Memory) -> impl PartialEq + use<> {
    (memory.tier, memory.content.confidence, memory.content.category.clone(), memory.content.value.clone())
}

fn unset(memory: &mut Memory, field: Unset) {
    let content = &mut memory.content;
    match field {
        Unset::Key => memory.key = None,
        Unset::Session => memory.session = None,
        Unset::Collection => memory.collection = DEFAULT_COLLECTION.into(),
        Unset::Kind => memory.kind = memory.tier.default_kind(),
        Unset::ObservedAt => memory.observed_at = memory.created_at,
        Unset::Origin => content.origin = None,
        Unset::Author => content.author = None,
        Unset::Text => content.text = None,
        Unset::Value => content.value = None,
        Unset::Meta => content.meta = None,
        Unset::Category => content.category = None,
        Unset::Vector => (content.vector, content.model) = (None, None),
        Unset::Model => content.model = None,
        Unset::Embed => content.embed = None,
        Unset::Importance => content.importance = None,
        Unset::Confidence => content.confidence = None,
        Unset::Pinned => content.pinned = None,
        Unset::ExpiresAt | Unset::TtlMs => content.expires_at = None,
        Unset::DueAt => content.due_at = None,
        Unset::Superseded => memory.superseded = None,
    }
}

fn set(memory: Memory, fields: Fields, now: Millis) -> Memory {
    let expires_at = lifetime::requested_expiry(&fields, now);
    let old = memory.content;
    let new = fields.content;
    Memory {
        key: fields.place.key.or(memory.key),
        tier: fields.place.tier.unwrap_or(memory.tier),
        session: fields.place.session.or(memory.session),
        collection: fields.place.collection.unwrap_or(memory.collection),
        kind: fields.kind.unwrap_or(memory.kind),
        observed_at: fields.observed_at.unwrap_or(memory.observed_at),
        updated_at: now,
        version: memory.version + 1,
        content: Content {
            origin: new.origin.or(old.origin),
            author: new.author.or(old.author),
            text: new.text.or(old.text),
            value: new.value.or(old.value),
            meta: new.meta.or(old.meta),
            category: new.category.or(old.category),
            vector: new.vector.or(old.vector),
            model: new.model.or(old.model),
            embed: new.embed.or(old.embed),
            importance: new.importance.or(old.importance),
            confidence: new.confidence.or(old.confidence),
            pinned: new.pinned.or(old.pinned),
            expires_at: expires_at.or(old.expires_at),
            due_at: new.due_at.or(old.due_at),
        },
        ..memory
    }
}
