//! Takes users through an erasure: new keys, then their records, and then the end of the old keys.

use std::sync::Arc;

use memoryd_db::{Db, SaveMode, User};
use memoryd_protocol::{Result, UserId};
use memoryd_records::{RecordKind, Store, daemon_stopping, numbered};

use super::keys::{ResealedUser, add_keys, destroy_old_keys};
use crate::ops::reseal::{ResealReason, Resealed, reseal};

/// This many users share a rewrite of the keyring. The commit has one record for each, and other writes wait
/// for it.
const GROUP_USERS: usize = 2000;

/// Erases all that the users have deleted so far, and returns the number of records that were sealed again.
///
/// One user's failure does not stop the others.
pub async fn erase(db: &Db, users: &[UserId]) -> Result<u64> {
    for group in users.chunks(GROUP_USERS) {
        add_keys(db, group, None).await?;
    }
    finish_erasure(db, users).await
}

/// Like [`erase`], for users who have their new keys already.
pub async fn finish_erasure(db: &Db, users: &[UserId]) -> Result<u64> {
    let mut done = Resealed::default();
    let mut outcome = Ok(());
    for group in users.chunks(GROUP_USERS) {
        let mut resealed = Vec::new();
        for user in group {
            let renewal_in = |store: &Store| store.pending_work(user)?.erasure().renewal;
            let renewals: Vec<_> = db.stores().iter().map(renewal_in).collect();
            if renewals.iter().all(Option::is_none) {
                continue;
            }
            match reseal_user(db, user, &mut done).await {
                Ok(()) => resealed.push(ResealedUser { id: user.clone(), renewals }),
                Err(error) if db.stopping().is_cancelled() => return Err(error),
                Err(error) => outcome = Err(error),
            }
        }
        destroy_old_keys(db, resealed).await?;
    }
    outcome.map(|()| done.records)
}

async fn reseal_user(db: &Db, id: &UserId, done: &mut Resealed) -> Result<()> {
    // Use counts and snapshots are only caches, so damage or a full disk may cost them but stops no erasure.
    let log_failure = |error| tracing::warn!(%error, "an erasure could not save use counts or a snapshot");
    let is_worth_loading = db.peek_user(id).is_some()
        || has_record(db, id, RecordKind::Snapshot).await?
        || has_record(db, id, RecordKind::Usage).await?;
    let user = if is_worth_loading { db.user(id).await.map_err(log_failure).ok() } else { None };

    if let Some(user) = &user {
        replace_usage(db, user).await.unwrap_or_else(log_failure);
    }
    let all_but_snapshot: Vec<_> =
        RecordKind::ALL.into_iter().filter(|&kind| kind != RecordKind::Snapshot).collect();
    put_under_new_key(db, id, &all_but_snapshot, done).await?;
    if let Some(user) = &user {
        replace_snapshot(db, user).await.unwrap_or_else(log_failure);
    }
    // No key is destroyed until a complete pass finds no readable record that needs it.
    while put_under_new_key(db, id, &RecordKind::ALL, done).await? {}
    Ok(())
}

/// Returns whether the home store has the user's record number 0 of a kind.
async fn has_record(db: &Db, user: &UserId, kind: RecordKind) -> Result<bool> {
    let user = user.clone();
    db.blocking(move |db| {
        let user_records = db.stores().home().user_records(&user);
        user_records.sealed([kind], numbered(0)).map(|[sealed]| sealed.is_some())
    })
    .await
}

async fn replace_usage(db: &Db, user: &Arc<User>) -> Result<()> {
    db.save_usage(user).await?;
    if !has_record(db, user.id(), RecordKind::Usage).await? {
        return Ok(());
    }
    // A crash can leave the counts of a user who has no memories.
    db.write(db.stores().home_position(), user, |txn| {
        if txn.committed().stored() == 0 {
            txn.set_record(RecordKind::Usage, numbered(0), None);
        }
        Ok(())
    })
    .await
}

/// An older snapshot has the words and vectors of deleted memories, so it never gets the new key.
async fn replace_snapshot(db: &Db, user: &Arc<User>) -> Result<()> {
    let lock = user.lock_snapshot().await;
    if has_record(db, user.id(), RecordKind::Snapshot).await? {
        db.save_snapshot(&lock, SaveMode::Whole).await?;
    }
    Ok(())
}

/// Returns whether it found any record to rewrite.
async fn put_under_new_key(
    db: &Db,
    user: &UserId,
    kinds: &[RecordKind],
    done: &mut Resealed,
) -> Result<bool> {
    let before = done.records;
    for store in 0..db.stores().len() {
        reseal(db, store, user, kinds, ResealReason::NewKey, done).await?;
    }
    if done.was_cut_short { Err(daemon_stopping()) } else { Ok(done.records > before) }
}
