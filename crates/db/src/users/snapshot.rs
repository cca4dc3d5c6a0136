//! Restores an index from its snapshot, and replays the later changes.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use foldhash::HashMap;
use memoryd_index::{Index, PartId};
use memoryd_protocol::{Id, Result, UserId};
use memoryd_records::{Parts, Policy, RecordKind, Stores, UserRecords, unreadable};

use super::manifest::{ChangeList, Manifest, Piece};
use super::rebuild::attach_vectors;

/// An index that has just been loaded.
pub(crate) struct LoadedIndex {
    pub index: Index,
    /// The number of its changes that no snapshot has.
    pub unsaved: u64,
    /// The index holds nothing that was deleted before the user's key of this generation was made.
    pub key_generation: u64,
}

/// Returns `None` if no snapshot is usable.
pub(crate) fn restore_snapshot(
    stores: &Stores,
    model: &str,
    user: &UserId,
    policy: &Policy,
) -> Result<Option<LoadedIndex>> {
    let home = stores.home().user_records(user);
    let manifest = Manifest::read(&home)?;
    if manifest.shape != Manifest::shape_of(stores, model, policy) {
        return Ok(None);
    }
    let list = ChangeList::read(&home, &manifest)?;
    let Some(mut changed) = stores.changed_since(user, &list.revisions)? else { return Ok(None) };
    changed.extend(list.memories.into_iter().map(|(store, id)| (store, Id::from_bytes(id.to_be_bytes()))));
    changed.extend(manifest.damaged.iter().flat_map(|&id| (0..stores.len()).map(move |store| (store, id))));

    let mut index = read_index(&home, &manifest, policy)?;
    replay(stores, model, user, policy, &mut index, &changed)?;
    Ok(Some(LoadedIndex { index, unsaved: changed.len() as u64, key_generation: manifest.key_generation }))
}

fn read_index(home: &UserRecords<'_>, manifest: &Manifest, policy: &Policy) -> Result<Index> {
    let parts: HashMap<PartId, &[Piece]> =
        manifest.pieces.chunk_by(|a, b| a.part == b.part).map(|pieces| (pieces[0].part, pieces)).collect();
    let failure = OnceLock::new();
    let read_piece = |piece: &Piece| {
        home.plain(RecordKind::Snapshot, piece.name()).map_err(|error| failure.set(error)).ok().flatten()
    };
    let read_part = |id| {
        let (first, rest) = parts.get(&id)?.split_first()?;
        let mut bytes = read_piece(first)?;
        for piece in rest {
            bytes.extend(read_piece(piece)?);
        }
        Some(bytes)
    };
    let index = Index::restore(manifest.root, policy.field_paths.clone(), read_part);
    index.ok_or_else(|| failure.into_inner().unwrap_or_else(|| unreadable(())))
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
