//! The format of an index snapshot, which lets a user load without reading every record.
//!
//! Snapshot record 0 is the manifest, and the others are the pieces. Each piece starts with the manifest's
//! random generation, so pieces from an interrupted save are never mistaken for current ones. The
//! change list has the highest number.

use std::collections::BTreeSet;

use memoryd_index::{Index, SNAPSHOT_FORMAT};
use memoryd_protocol::{Digest, Id, Result, UserId, reply};
use memoryd_records::{Parts, Policy, RecordKind, Stores, UserRecords, numbered, unreadable};
use memoryd_store::Bytes;
use serde::{Deserialize, Serialize};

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
        /// The damaged memories that the snapshot may lack. A load tries them again, and so still reports them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub damaged: Option<Vec<Id>>,
    }
}

const CHANGE_LIST: u64 = u64::MAX;

/// What a load must replay from the commits that the change log no longer has.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeList {
    generation: u64,
    /// For each store, the revision up to which the list is complete.
    pub revisions: Vec<u64>,
    /// The store and id of each memory that was changed after the snapshot.
    pub memories: BTreeSet<(usize, u128)>,
}

impl ChangeList {
    /// Returns an empty list if none has been saved for this snapshot.
    pub fn read(home: &UserRecords<'_>, manifest: &Manifest) -> Result<Self> {
        let saved = home.plain(RecordKind::Snapshot, numbered(CHANGE_LIST))?;
        let saved: Option<Self> =
            saved.map(|plain| rmp_serde::from_slice(&plain)).transpose().map_err(unreadable)?;
        let Manifest { generation, revisions, .. } = manifest;
        let empty =
            || Self { generation: *generation, revisions: revisions.clone(), memories: BTreeSet::new() };
        Ok(saved.filter(|list| list.generation == *generation).unwrap_or_else(empty))
    }

    pub fn add(&mut self, store: usize, id: Id) {
        self.memories.insert((store, u128::from_be_bytes(id.to_bytes())));
    }

    /// Returns the backend key and the sealed record.
    pub fn seal(&self, home: &UserRecords<'_>) -> (Bytes, Bytes) {
        let plain = rmp_serde::to_vec(self).expect("numbers always encode into a Vec");
        let name = numbered(CHANGE_LIST);
        (home.key(RecordKind::Snapshot, name), home.seal(RecordKind::Snapshot, name, &plain))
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
    let home = stores.home().user_records(user);
    let manifest = home.get::<Manifest>(RecordKind::Snapshot, numbered(0))?;
    let Some(manifest) = manifest.filter(|manifest| manifest.shape == snapshot_digest(stores, model, policy))
    else {
        return Ok(None);
    };
    let list = ChangeList::read(&home, &manifest)?;
    let Some(mut changed) = stores.changed_since(user, &list.revisions)? else { return Ok(None) };
    changed.extend(list.memories.into_iter().map(|(store, id)| (store, Id::from_bytes(id.to_be_bytes()))));
    changed.extend(
        manifest.damaged.iter().flatten().flat_map(|&id| (0..stores.len()).map(move |store| (store, id))),
    );

    let mut bytes = Vec::with_capacity(manifest.pieces as usize * PIECE_BYTES);
    for number in 1..=manifest.pieces {
        let piece = home.plain(RecordKind::Snapshot, numbered(number))?.unwrap_or_default();
        let Some(piece) = piece.strip_prefix(&manifest.generation.to_be_bytes()) else { return Ok(None) };
        bytes.extend_from_slice(piece);
    }
    let mut index = Index::from_snapshot(&bytes, policy.field_paths.clone()).ok_or_else(|| unreadable(()))?;
    drop(bytes);
    replay(stores, model, user, policy, &mut index, &changed)?;
    Ok(Some((index, changed.len() as u64)))
}

/// Reads the `changed` memories from their stores again, and updates the index.
pub(crate) fn replay(
    stores: &Stores,
    model: &str,
    user: &UserId,
    policy: &Policy,
    index: &mut Index,
    changed: &BTreeSet<(usize, Id)>,
) -> Result<()> {
    for &(store, id) in changed {
        let user_records = stores[store].user_records(user);
        let Some(record) = user_records.readable_record(id, Parts::ALL)? else {
            // A migration may have moved the memory to another store.
            if let Some(row) = index.table().by_id(id).filter(|row| stores.position_of(row.tier) == store) {
                stores[store]
                    .damaged
                    .set_memory_key(&user_records.key(RecordKind::Fields, id), row.full_key());
                index.remove(id);
            }
            continue;
        };
        index.put(record.entry(policy));
        if let Some(vectors) = user_records.vectors(id).transpose() {
            attach_vectors(model, index, &user_records, id, vectors)?;
        }
    }
    Ok(())
}
