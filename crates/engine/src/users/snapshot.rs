//! A user's index, sealed in the store, so that loading it need not read every record.
//!
//! Record 0 of its shelf is the manifest, and the others are its pieces. Each piece starts with the
//! manifest's random generation, so the remains of a save that was cut off are never taken for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use memoryd_index::{Index, SNAPSHOT_FORMAT};
use memoryd_protocol::{Digest, Id, Result, UserId, frame, reply};

use super::User;
use crate::Engine;
use crate::engine::Core;
use crate::failure::from_store;
use crate::policy::Policy;
use crate::vault::{Parts, SCAN_PAGE, Shelf, numbered, unreadable};

/// A smaller index is built from its records about as fast.
const LEAST_MEMORIES: usize = 1000;
/// A snapshot is replaced once this share of its memories has changed.
const STALE_SHARE: u64 = 20;
/// Each piece is a commit of its own, so other writes get their turn between them.
const PIECE_BYTES: usize = 2 << 20;

reply! {
    struct Manifest {
        /// Of the format, the model, the stores and the policy that it holds for.
        pub shape: Digest,
        pub generation: u64,
        pub pieces: u64,
        /// For each store, a revision of which it has everything.
        pub revisions: Vec<u64>,
    }
}

impl Core {
    fn snapshot_shape(&self, policy: &Policy) -> Digest {
        let stores: Vec<_> = self.stores.iter().map(|store| (store.id, &store.tiers)).collect();
        Digest::of(&(SNAPSHOT_FORMAT, self.embedder.name(), stores, policy.shape))
    }

    /// The index brought up to date, and how many memories that took. `None` if no snapshot will do.
    pub(super) fn restore_snapshot(&self, user: &UserId, policy: &Policy) -> Result<Option<(Index, u64)>> {
        let Some(home) = self.home_store().vault(user) else { return Ok(None) };
        let manifest = home.get::<Manifest>(Shelf::Snapshot, numbered(0))?;
        let Some(manifest) = manifest.filter(|manifest| manifest.shape == self.snapshot_shape(policy)) else {
            return Ok(None);
        };
        let Some(changed) = self.changed_since(user, &manifest.revisions)? else { return Ok(None) };

        let mut bytes = Vec::with_capacity(manifest.pieces as usize * PIECE_BYTES);
        for number in 1..=manifest.pieces {
            let piece = home.plain(Shelf::Snapshot, numbered(number))?.unwrap_or_default();
            let Some(piece) = piece.strip_prefix(&manifest.generation.to_be_bytes()) else { return Ok(None) };
            bytes.extend_from_slice(piece);
        }
        let mut index =
            Index::from_snapshot(&bytes, policy.field_paths.clone()).ok_or_else(|| unreadable(()))?;
        drop(bytes);

        for &(store, id) in &changed {
            let Some(vault) = self.stores[store].vault(user) else { continue };
            let Some(record) = vault.record(id, Parts::value_if(policy.indexes_values()))? else {
                // A migration may have taken it to another store.
                if index.table().by_id(id).is_some_and(|row| self.store_of(row.tier) == store) {
                    index.remove(id);
                }
                continue;
            };
            index.put(record.entry(policy));
            vault.vectors(id).transpose().map_or(Ok(()), |vectors| self.attach(&mut index, id, vectors))?;
        }
        Ok(Some((index, changed.len() as u64)))
    }

    /// The user's memories that later commits touched, by store. `None` if the log no longer tells.
    pub fn changed_since(&self, user: &UserId, revisions: &[u64]) -> Result<Option<BTreeSet<(usize, Id)>>> {
        let mut changed = BTreeSet::new();
        for ((position, store), mut revision) in self.stores.iter().enumerate().zip(revisions.iter().copied())
        {
            let Some((vault, agenda)) = store.vault(user).zip(store.agenda(user)) else { continue };
            while revision < agenda.last_change {
                let changes = store.backend.changes(revision, 64).map_err(from_store)?.unwrap_or_default();
                let Some(last) = changes.last() else { return Ok(None) };
                revision = last.head.revision;
                let keys = changes.iter().flat_map(|change| &change.keys);
                changed.extend(keys.filter_map(|key| Some((position, vault.memory_at(key)?))));
            }
        }
        Ok(Some(changed))
    }
}

fn key_generation(core: &Core, user: &UserId) -> Option<u64> {
    core.home_store().vault(user).map(|vault| vault.keys.generation())
}

impl User {
    /// Whether a snapshot is worth saving, or with `is_forced`, would differ at all.
    pub fn wants_snapshot(&self, is_forced: bool) -> bool {
        let (index, unsaved) = (self.index.read(), self.unsaved.load(Ordering::Relaxed));
        let is_embedding = index.backlog(false).len() as usize >= LEAST_MEMORIES;
        unsaved > 0
            && (is_forced || (unsaved * STALE_SHARE >= index.table().stored() as u64 && !is_embedding))
    }
}

impl Engine {
    /// Replaces the snapshot, or only removes it if the index is small. Says whether it saved one.
    pub(crate) async fn save_snapshot(&self, user: &Arc<User>) -> Result<bool> {
        let _saving = user.saving.lock().await;
        self.replace_snapshot(user).await
    }

    /// The same, for a caller that holds `saving`.
    pub(crate) async fn replace_snapshot(&self, user: &Arc<User>) -> Result<bool> {
        let take = self.read(user, |reader| {
            let generation = key_generation(reader.core, &reader.user.id);
            reader.core.catch_up()?;
            // Read first, so the index has at least these. To replay a commit that it has does no harm.
            let revisions = reader.core.stores.iter().map(|store| store.head.lock().revision).collect();
            let (index, policy) = (reader.user.index.read(), reader.user.policy());
            let unsaved = reader.user.unsaved.load(Ordering::Relaxed);
            let bytes =
                if index.table().stored() >= LEAST_MEMORIES { index.to_snapshot() } else { Vec::new() };
            drop(index);
            let (shape, pieces) =
                (reader.core.snapshot_shape(&policy), bytes.len().div_ceil(PIECE_BYTES) as u64);
            Ok((
                Manifest { shape, generation: rand::random(), pieces, revisions },
                bytes,
                unsaved,
                generation,
            ))
        });
        let ((manifest, bytes, unsaved, generation), home) = (take.await?, self.core.store_of_preferences());

        for (number, piece) in (1..).zip(bytes.chunks(PIECE_BYTES)) {
            let piece = [&manifest.generation.to_be_bytes(), piece].concat();
            let put = self.transact(home, user, move |transaction| {
                // Another daemon may be erasing what it holds, so it must not get a newer key.
                let is_current = generation.is_none_or(|it| {
                    key_generation(transaction.core, &transaction.staged.user.id) == Some(it)
                });
                if is_current {
                    transaction.set_record(Shelf::Snapshot, numbered(number), Some(piece));
                }
                Ok(is_current)
            });
            if !put.await? {
                return Ok(false);
            }
        }
        let is_saved = manifest.pieces > 0;
        let finish = self.transact(home, user, move |transaction| {
            if let Some(vault) = transaction.store.vault(&transaction.staged.user.id) {
                let mut after = is_saved.then(|| numbered(manifest.pieces));
                while let left_over @ [.., (last, _)] = &vault.page(Shelf::Snapshot, after, SCAN_PAGE)?[..] {
                    left_over
                        .iter()
                        .for_each(|(name, _)| transaction.set_record(Shelf::Snapshot, *name, None));
                    after = Some(*last);
                }
            }
            if is_saved {
                transaction.set_record(Shelf::Snapshot, numbered(0), Some(frame::to_bytes(&manifest)));
            }
            Ok(())
        });
        finish.await?;
        user.unsaved
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |now| Some(now.saturating_sub(unsaved)))
            .ok();
        Ok(is_saved)
    }
}
