//! Saves what a loaded user has only in RAM: their use counts and a snapshot of their index.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use memoryd_protocol::{Result, frame};
use memoryd_records::{RecordKind, Store, codec, numbered};

use crate::commit::pause::catch_up_all;
use crate::reader::{Reader, spawn_read};
use crate::reindex::refresh_if_outdated;
use crate::state::DbState;
use crate::transaction::txn::Transaction;
use crate::users::snapshot::{Manifest, PIECE_BYTES, snapshot_digest};
use crate::users::user::{MIN_SNAPSHOT_MEMORIES, User};
use crate::writers::Writers;

pub(crate) async fn save_usage(db: &Arc<DbState>, writers: &Writers, user: &Arc<User>) -> Result<()> {
    if !user.usage.take_unsaved() {
        return Ok(());
    }
    let mut saving = Saving { user, is_saved: false };
    let encode = spawn_read(db, user, |reader| {
        let has_memories = reader.index().table().stored() > 0;
        Ok(reader.user.usage.encode(has_memories, reader.now()))
    });
    let encoded = encode.await?;
    let save = writers.write(db.stores.home_position(), user, |txn| {
        txn.set_record(RecordKind::Usage, numbered(0), encoded);
        Ok(())
    });
    save.await?;
    saving.is_saved = true;
    Ok(())
}

/// Marks the use counts as unsaved again, unless their save succeeds.
struct Saving<'a> {
    user: &'a User,
    is_saved: bool,
}

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        if !self.is_saved {
            self.user.usage.mark_unsaved();
        }
    }
}

struct TakenSnapshot {
    manifest: Manifest,
    /// Empty if the index is too small to need a snapshot.
    bytes: Vec<u8>,
    /// The number of unsaved changes that the snapshot covers.
    changes: u64,
    /// The generation of the user's keys before the snapshot was taken.
    key_generation: u64,
}

fn take_snapshot(reader: &Reader<'_>) -> Result<TakenSnapshot> {
    let Reader { db, user } = reader;
    let key_generation = db.stores.home().user_records(&user.id).keys.generation();
    catch_up_all(db)?;
    // The revisions are read first, so the index reflects at least these. Replaying a commit does no harm.
    let revisions = db.stores.revisions();
    refresh_if_outdated(db, user)?;
    let index = user.index();
    let policy = user.policy();
    let changes = user.unsaved.load(Ordering::Relaxed);
    let bytes =
        if index.table().stored() >= MIN_SNAPSHOT_MEMORIES { index.to_snapshot() } else { Vec::new() };
    drop(index);
    let damaged: Vec<_> = db.stores.damaged_memories(&user.id).into_iter().map(|(_, id, _)| id).collect();
    let manifest = Manifest {
        shape: snapshot_digest(&db.stores, db.settings.model_name(), &policy),
        generation: rand::random(),
        pieces: bytes.len().div_ceil(PIECE_BYTES) as u64,
        revisions,
        damaged: Some(damaged).filter(|ids| !ids.is_empty()),
    };
    Ok(TakenSnapshot { manifest, bytes, changes, key_generation })
}

/// The caller must hold the user's snapshot lock. Returns whether a snapshot was saved.
pub(crate) async fn save_snapshot(db: &Arc<DbState>, writers: &Writers, user: &Arc<User>) -> Result<bool> {
    // Until its manifest is saved, nothing else keeps the commits that follow the snapshot.
    let _holds: Vec<_> = db.stores.iter().map(Store::hold_log).collect();
    let TakenSnapshot { manifest, bytes, changes, key_generation: generation } =
        spawn_read(db, user, take_snapshot).await?;
    let home = db.stores.home_position();
    for (number, piece) in (1..).zip(bytes.chunks(PIECE_BYTES)) {
        let piece = [&manifest.generation.to_be_bytes(), piece].concat();
        let put = writers.write(home, user, move |txn| {
            // Another daemon may be erasing what the snapshot holds, so it must not be sealed under a newer key.
            let is_current = txn.user_records().keys.generation() == generation;
            if is_current {
                txn.set_record(RecordKind::Snapshot, numbered(number), Some(piece));
            }
            Ok(is_current)
        });
        if !put.await? {
            return Ok(false);
        }
    }
    let is_saved = writers.write(home, user, move |txn| finish_snapshot(txn, &manifest)).await?;
    user.unsaved
        .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |now| Some(now.saturating_sub(changes)))
        .ok();
    Ok(is_saved)
}

/// Deletes what is left of the old snapshot, and writes the manifest if the new one has any pieces.
fn finish_snapshot(txn: &mut Transaction<'_>, manifest: &Manifest) -> Result<bool> {
    let is_saved = manifest.pieces > 0;
    let user_records = txn.user_records();
    let mut after = is_saved.then(|| numbered(manifest.pieces));
    while let left_over @ [.., (last, _)] =
        &user_records.page(RecordKind::Snapshot, after, codec::SCAN_PAGE)?[..]
    {
        for (name, _) in left_over {
            txn.set_record(RecordKind::Snapshot, *name, None);
        }
        after = Some(*last);
    }
    if is_saved {
        txn.set_record(RecordKind::Snapshot, numbered(0), Some(frame::to_bytes(manifest)));
    }
    Ok(is_saved)
}
