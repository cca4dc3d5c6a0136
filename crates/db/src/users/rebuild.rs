//! Builds a user's index from their records.

use memoryd_index::Index;
use memoryd_protocol::{Id, Result, UserId};
use memoryd_records::{Parts, Policy, RecordKind, Stores, UserRecords, VectorRecord};

/// The caller must make sure that no write to the user is under way.
pub(crate) fn build_index(stores: &Stores, model: &str, user: &UserId, policy: &Policy) -> Result<Index> {
    let mut index = Index::new(policy.field_paths.clone());
    let parts = Parts::value_if(policy.indexes_values());
    for user_records in stores.iter().map(|store| store.user_records(user)) {
        user_records.each_sealed(RecordKind::Fields, |id, sealed| {
            if let Some(record) = user_records.readable(id, sealed, parts)? {
                index.put(record.entry(policy));
            }
            Ok(())
        })?;
        user_records.each_sealed(RecordKind::Vectors, |id, sealed| {
            attach_vectors(model, &mut index, &user_records, id, user_records.open_vectors(id, sealed))
        })?;
    }
    Ok(index)
}

/// Vectors that the daemon made are left out if they are stale or damaged, so that the text is embedded again.
pub(crate) fn attach_vectors(
    model: &str,
    index: &mut Index,
    user_records: &UserRecords<'_>,
    id: Id,
    vectors: Result<VectorRecord>,
) -> Result<()> {
    let Some(row) = index.table().by_id(id) else { return Ok(()) };
    let vectors = user_records.unless_damaged(RecordKind::Vectors, id, vectors)?;
    if let Some(vectors) = vectors.filter(|vectors| vectors.is_valid_for(&row, model)) {
        index.set_vectors(id, vectors.codes()?);
    }
    Ok(())
}
