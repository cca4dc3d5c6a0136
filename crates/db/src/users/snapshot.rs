//! The format of an index snapshot, which lets a user load without reading every record.
//!
//! Snapshot record 0 is the manifest, and the others are the pieces. Each piece starts with the manifest's
//! random generation, so pieces from an interrupted save are never mistaken for current ones.

use memoryd_index::{Index, SNAPSHOT_FORMAT};
use memoryd_protocol::{Digest, Result, UserId, reply};
use memoryd_records::{Parts, Policy, RecordKind, Stores, numbered, unreadable};

use super::rebuild::attach_vectors;

/// Each piece is a separate commit, so that other writes can run between them.
pub(crate) const PIECE_BYTES: usize = 2 << 20;

reply! {
    pub(crate) struct Manifest {
        /// The digest of the format, model, stores and policy that the snapshot is valid for.
        pub shape: Digest,
        pub generation: u64,
        pub pieces: u64,
        /// For each store, a revision up to which the snapshot reflects every commit.
        pub revisions: Vec<u64>,
    }
}

pub(crate) fn snapshot_digest(stores: &Stores, model: &str, policy: &Policy) -> Digest {
    let stores: Vec<_> = stores.iter().map(|store| (store.id, &store.tiers)).collect();
    Digest::of(&(SNAPSHOT_FORMAT, model, stores, policy.index_digest))
}

/// Returns the updated index and the number of memories that were replayed, or `None` if no snapshot is
/// usable.
pub(crate) fn restore_snapshot(
    stores: &Stores,
    model: &str,
    user: &UserId,
    policy: &Policy,
) -> Result<Option<(Index, u64)>> {
    let Some(home) = stores.home().user_records(user) else { return Ok(None) };
    let manifest = home.get::<Manifest>(RecordKind::Snapshot, numbered(0))?;
    let Some(manifest) = manifest.filter(|manifest| manifest.shape == snapshot_digest(stores, model, policy))
    else {
        return Ok(None);
    };
    let Some(changed) = stores.changed_since(user, &manifest.revisions)? else { return Ok(None) };

    let mut bytes = Vec::with_capacity(manifest.pieces as usize * PIECE_BYTES);
    for number in 1..=manifest.pieces {
        let piece = home.plain(RecordKind::Snapshot, numbered(number))?.unwrap_or_default();
        let Some(piece) = piece.strip_prefix(&manifest.generation.to_be_bytes()) else { return Ok(None) };
        bytes.extend_from_slice(piece);
    }
    let mut index = Index::from_snapshot(&bytes, policy.field_paths.clone()).ok_or_else(|| unreadable(()))?;
    drop(bytes);

    for &(store, id) in &changed {
        let Some(user_records) = stores[store].user_records(user) else { continue };
        let Some(record) = user_records.record(id, Parts::value_if(policy.indexes_values()))? else {
            // A migration may have moved the memory to another store.
            if index.table().by_id(id).is_some_and(|row| stores.position_of(row.tier) == store) {
                index.remove(id);
            }
            continue;
        };
        index.put(record.entry(policy));
        if let Some(vectors) = user_records.vectors(id).transpose() {
            attach_vectors(model, &mut index, id, vectors)?;
        }
    }
    Ok(Some((index, changed.len() as u64)))
}
