//! Builds a user's index from their records.

use memoryd_index::{Codes, Index, Row};
use memoryd_protocol::{Code, Id, Result, UserId};
use memoryd_records::{Parts, Policy, RecordKind, Stores, VectorRecord};

/// The caller must make sure that no write to the user is under way.
pub(crate) fn build_index(stores: &Stores, model: &str, user: &UserId, policy: &Policy) -> Result<Index> {
    let mut index = Index::new(policy.field_paths.clone());
    let parts = Parts::value_if(policy.indexes_values());
    for user_records in stores.iter().filter_map(|store| store.user_records(user)) {
        user_records.each_sealed(RecordKind::Fields, |id, sealed| {
            let record = user_records.complete(user_records.open(RecordKind::Fields, id, sealed)?, parts)?;
            if let Some(record) = record {
                index.put(record.entry(policy));
            }
            Ok(())
        })?;
        user_records.each_sealed(RecordKind::Vectors, |id, sealed| {
            attach_vectors(model, &mut index, id, user_records.open_vectors(id, sealed))
        })?;
    }
    Ok(index)
}

pub(crate) fn attach_vectors(
    model: &str,
    index: &mut Index,
    id: Id,
    vectors: Result<VectorRecord>,
) -> Result<()> {
    let codes = index.table().by_id(id).map_or(Ok(None), |row| codes_for(model, row, vectors))?;
    if let Some(codes) = codes {
        index.set_vectors(id, codes);
    }
    Ok(())
}

/// Returns `None` for daemon-made vectors that are stale or damaged, so that the text is embedded again.
pub(crate) fn codes_for(model: &str, row: &Row, vectors: Result<VectorRecord>) -> Result<Option<Codes>> {
    match vectors {
        Ok(vectors) if vectors.is_valid_for(row, model) => vectors.codes().map(Some),
        Err(error) if error.code != Code::Corrupt || row.own_space().is_some() => Err(error),
        _ => Ok(None),
    }
}
