//! Makes deletions final: live records are sealed under new keys, and the old keys are destroyed.
//!
//! Any step can be interrupted safely. Old keys stay until no record needs them, and a later run starts again
//! from the beginning.

use std::sync::Arc;

use memoryd_db::{Committer, Db, StoreEdit, User};
use memoryd_protocol::{Code, Compacted, Result, Tier, UserId};
use memoryd_records::{RecordKind, Store, daemon_stopping, from_store, pending_work_key};
use memoryd_seal::Keyring;

use super::access::edit_access_table;
use crate::ops::reseal::{ResealReason, Resealed, reseal};

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Compaction,
    /// All of the user's memories have just been deleted.
    Forgetting,
}

/// Returns the store's count of seals at the moment when the key was made.
fn add_data_key(committer: &mut Committer<'_>, user: &UserId, occasion: Occasion) -> Result<u64> {
    let mut keyring = Keyring::clone(&committer.store().keyring());
    let prefix = keyring.prefix(user.as_str());
    let seals = committer.seals();
    keyring.add_data_key(&prefix, seals);
    if occasion == Occasion::Forgetting && committer.store().holds(Tier::User) {
        keyring.mark_forgotten(&prefix, committer.next_revision());
    }
    committer.commit_edit(StoreEdit { keyring: Some(keyring), ..StoreEdit::default() }).map(|()| seals)
}

/// Destroys the keys made before `seals`. A user who has no records left loses every key, and their name.
///
/// Later keys stay, because another daemon may have added one that no record uses yet.
fn destroy_old_keys(
    committer: &mut Committer<'_>,
    user: UserId,
    seals: u64,
    occasion: Occasion,
) -> Result<()> {
    let Some((user_records, pending_work)) =
        committer.store().user_records(&user).zip(committer.store().pending_work(&user))
    else {
        return Ok(());
    };
    let mut keyring = Keyring::clone(&committer.store().keyring());
    let mut edit = StoreEdit::default();
    if user_records.is_empty()? && (pending_work.detected_up_to.is_none() || occasion == Occasion::Forgetting)
    {
        keyring.destroy_all_keys(&user_records.prefix);
        edit.records.push((pending_work_key(&user_records.prefix), None));
        edit.removed_user = Some(user);
    } else {
        keyring.destroy_keys_before(&user_records.prefix, seals);
        edit.records.push(user_records.seal_pending_work(&pending_work));
    }
    committer.commit_edit(StoreEdit { keyring: Some(keyring), ..edit })
}

/// Seals all of a user's records under a new key, destroys the old keys, and returns the number of records.
pub async fn renew_keys(db: &Db, user: &Arc<User>, occasion: Occasion) -> Result<u64> {
    let snapshot_lock = user.lock_snapshot().await;
    let mut renewed_at = Vec::new();
    for store in 0..db.stores().len() {
        let id = user.id().clone();
        renewed_at.push(db.exclusive(store, move |committer| add_data_key(committer, &id, occasion)).await?);
    }
    db.save_usage(user).await?;
    // An older snapshot has the words and vectors of deleted memories, so it must not get the new key.
    let all_but_snapshot: Vec<_> =
        RecordKind::ALL.into_iter().filter(|&kind| kind != RecordKind::Snapshot).collect();
    let mut records = put_under_new_key(db, user, &all_but_snapshot).await?;
    db.save_snapshot(&snapshot_lock).await?;
    // No key is destroyed until a complete pass finds no record that needs it.
    while let more @ 1.. = put_under_new_key(db, user, &RecordKind::ALL).await? {
        records += more;
    }
    for (store, seals) in renewed_at.into_iter().enumerate() {
        let id = user.id().clone();
        db.exclusive(store, move |committer| destroy_old_keys(committer, id, seals, occasion)).await?;
    }
    Ok(records)
}

async fn put_under_new_key(db: &Db, user: &Arc<User>, kinds: &[RecordKind]) -> Result<u64> {
    let mut done = Resealed::default();
    for store in 0..db.stores().len() {
        reseal(db, store, user, kinds, ResealReason::NewKey, &mut done).await?;
    }
    if done.was_cut_short { Err(daemon_stopping()) } else { Ok(done.records) }
}

/// Trims each store's log up to its revision and frees its garbage. Returns the bytes that remain.
async fn reclaim(db: &Db, revisions: Vec<u64>) -> Result<u64> {
    db.blocking(move |db| {
        let reclaim = |(store, revision): (&Store, u64)| {
            store.trim_log(revision)?;
            store.backend.reclaim().and_then(|()| store.backend.stored_bytes()).map_err(from_store)
        };
        db.stores().iter().zip(revisions).map(reclaim).sum()
    })
    .await
}

pub async fn compact(db: &Db, running: &tokio::sync::Mutex<()>) -> Result<Compacted> {
    let _running = running.lock().await;
    let revisions = db.stores().revisions();
    let bytes_before = db.blocking(|db| db.stores().stored_bytes()).await?;
    let users = db.stores().all_users();
    let mut records = 0;
    for id in &users {
        let user = db.user(id).await?;
        records += match renew_keys(db, &user, Occasion::Compaction).await {
            // The disk may be full of the garbage that this compaction is meant to free.
            Err(error) if error.code == Code::Unavailable && !db.stopping().is_cancelled() => {
                reclaim(db, revisions.clone()).await?;
                renew_keys(db, &user, Occasion::Compaction).await?
            }
            renewed => renewed?,
        };
    }
    let bytes_after = reclaim(db, revisions).await?;
    let now = db.clock().now();
    edit_access_table(db, move |access| Ok(access.compacted_at.replace(now))).await?;
    Ok(Compacted { users: users.len() as u64, records, bytes_before, bytes_after })
}
