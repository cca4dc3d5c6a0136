//! The checks and lookups that several writes share.

use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{Address, Code, Error, EventType, Memory, Result};
use memoryd_records::Record;

pub fn spans_backends() -> Error {
    Error::new(Code::Unsupported, "this write spans tiers on different backends, so it cannot be atomic")
}

pub fn check_version(expected: Option<u64>, row: Option<&Row>) -> Result<()> {
    let problem = match (expected, row.map(|row| row.version)) {
        (Some(0), Some(version)) => format!("`if_version` is 0, but the memory exists, at version {version}"),
        (Some(expected @ 1..), None) => format!("`if_version` is {expected}, but the memory does not exist"),
        (Some(expected), Some(version)) if expected != version => {
            format!("`if_version` is {expected}, but the memory is at version {version}")
        }
        _ => return Ok(()),
    };
    Err(Error::new(Code::Conflict, problem))
}

/// Returns the visible memory at an address.
pub fn find_visible(txn: &mut Transaction<'_>, address: &Address) -> Option<Row> {
    let row = match &address.id {
        Some(id) => txn.by_id(id.parse().ok()?),
        None => txn.by_key(&address.place.full_key()?),
    };
    txn.visible(row.filter(|row| txn.is_here(row)))
}

/// Returns the other visible memory that has this one's key.
pub fn other_holder_of_key(txn: &mut Transaction<'_>, memory: &Memory) -> Option<Row> {
    txn.visible(txn.by_key(&memory.full_key()?).filter(|holder| holder.id != memory.id))
}

/// Writes a complete memory, if its vector matches the model and size of its collection's vectors.
pub fn store_memory(txn: &mut Transaction<'_>, record: Record) -> Result<()> {
    check_space(txn, &record)?;
    txn.put(record, Some(EventType::Put));
    Ok(())
}

pub fn check_space(txn: &Transaction<'_>, record: &Record) -> Result<()> {
    let Memory { id, tier, collection, content, .. } = &record.memory;
    let Some(model) = &content.model else { return Ok(()) };
    // All of a collection's vectors are in one space, so checking one is enough.
    let mut others = txn.rows(|table| table.with_own_vector(*tier, collection));
    let Some(space) =
        others.find(|row| row.id != *id && row.is_visible(txn.now())).and_then(|row| row.own_space())
    else {
        return Ok(());
    };
    let (code, held, given) = if space.model != *model {
        (Code::EmbeddingSpaceMismatch, format!("model {:?}", &*space.model), format!("{:?}", &**model))
    } else if space.dimensions as u64 != record.dimensions {
        (Code::DimensionMismatch, format!("{} dimensions", space.dimensions), record.dimensions.to_string())
    } else {
        return Ok(());
    };
    Err(Error::new(code, format!("collection {:?} holds vectors of {held}, not {given}", &**collection)))
}
