//! The two commits that an erasure makes in each store. Each rewrites the keyring once for a group of users.

use std::collections::BTreeSet;
use std::sync::Arc;

use memoryd_db::{Committer, Db, StoreEdit};
use memoryd_protocol::{Millis, Result, Tier, UserId};
use memoryd_records::{ErasureState, Forgetting, KeyRenewal, PendingWork, Store, pending_work_key};
use memoryd_seal::{Keyring, Prefix};

/// A user none of whose records needs a key from before these renewals, of which each store has at most one.
pub struct ResealedUser {
    pub id: UserId,
    pub renewals: Vec<Option<KeyRenewal>>,
}

fn pending_work_of(store: &Store, users: &[UserId]) -> Vec<PendingWork> {
    users.iter().filter_map(|user| store.pending_work(user)).collect()
}

/// Commits a new keyring together with the pending work that is `changed`, and that of `removed` users.
fn commit(
    committer: &mut Committer<'_>,
    keyring: Option<Keyring>,
    changed: Vec<PendingWork>,
    removed: &[UserId],
) -> Result<()> {
    if changed.is_empty() && removed.is_empty() {
        return Ok(());
    }
    let store = committer.store();
    let current = store.keyring();
    let next = keyring.as_ref().unwrap_or(&current);
    let seal = |pending_work: &PendingWork| {
        let prefix = next.prefix(pending_work.user.as_str());
        store.user_records_with(prefix, next.user(&prefix)).seal_pending_work(pending_work)
    };
    let delete = |user: &UserId| (pending_work_key(&next.prefix(user.as_str())), None);
    let records = changed.iter().map(seal).chain(removed.iter().map(delete)).collect();
    committer.commit_edit(StoreEdit { keyring, records, ..StoreEdit::default() })?;
    for pending_work in changed {
        store.set_pending_work(pending_work);
    }
    let removed: foldhash::HashSet<_> = removed.iter().collect();
    store.remove_users(|user| removed.contains(user));
    Ok(())
}

/// Begins an erasure: gives the users new keys, which seal their records from now on.
///
/// `forgotten` is the `forget` of everything whose deletions are complete, if that is the occasion.
pub async fn add_keys(db: &Db, users: &[UserId], forgotten: Option<Forgetting>) -> Result<()> {
    let users: Arc<[UserId]> = users.into();
    // A snapshot in the home store has the words of all stores' memories. So that store owes an erasure until
    // the others have their new keys, and gets its own last.
    if db.stores().len() > 1 {
        let users = Arc::clone(&users);
        db.exclusive(db.stores().home_position(), move |committer| make_due(committer, &users)).await?;
    }
    let now = db.clock().now();
    for store in (0..db.stores().len()).rev() {
        let to_check = Arc::clone(&users);
        let scan = db.blocking(move |db| {
            let store = &db.stores()[store];
            let is_needed = has_derived_keys(&store.keyring(), &pending_work_of(store, &to_check));
            is_needed.then(|| store.user_prefixes().map(Arc::new)).transpose()
        });
        let (scanned, users) = (scan.await?, Arc::clone(&users));
        db.exclusive(store, move |committer| commit_new_keys(committer, &users, scanned, forgotten, now))
            .await?;
    }
    Ok(())
}

fn make_due(committer: &mut Committer<'_>, users: &[UserId]) -> Result<()> {
    let mut changed = pending_work_of(committer.store(), users);
    for pending_work in &mut changed {
        pending_work.erasure = Some(pending_work.erasure().with_deletion(Some(0)));
    }
    commit(committer, None, changed, &[])
}

fn has_derived_keys(keyring: &Keyring, users: &[PendingWork]) -> bool {
    users.iter().any(|pending_work| keyring.is_derived(&keyring.prefix(pending_work.user.as_str())))
}

/// `scanned` has the users whom a scan found before the commit lock was taken.
fn commit_new_keys(
    committer: &mut Committer<'_>,
    users: &[UserId],
    scanned: Option<Arc<BTreeSet<Prefix>>>,
    forgotten: Option<Forgetting>,
    now: Millis,
) -> Result<()> {
    let store = committer.store();
    let seals = committer.seals();
    let mut changed = pending_work_of(store, users);
    let mut keyring = Keyring::clone(&store.keyring());
    if has_derived_keys(&keyring, &changed) {
        // The scan finds users whose pending work is damaged, and the pending work those who came after it.
        let scanned = scanned.map_or_else(|| store.user_prefixes().map(Arc::new), Ok)?;
        let known: Vec<_> =
            store.users_with(|_| true).iter().map(|user| keyring.prefix(user.as_str())).collect();
        keyring.replace_seed(scanned.iter().copied().chain(known), seals);
    }
    for pending_work in &mut changed {
        let prefix = keyring.prefix(pending_work.user.as_str());
        keyring.add_data_key(&prefix, seals);
        if forgotten.is_some() && store.holds(Tier::User) {
            keyring.mark_forgotten(&prefix, committer.next_revision());
        }
        pending_work.erasure = Some(ErasureState {
            deleted_at: None,
            renewal: Some(KeyRenewal { seals, began_at: now }),
            forgetting: pending_work.erasure().forgetting.filter(|&begun| Some(begun) != forgotten),
        });
    }
    commit(committer, Some(keyring), changed, &[])
}

/// Ends an erasure: destroys the old keys. A user who has no records left loses every key, and their name.
pub async fn destroy_old_keys(db: &Db, users: Vec<ResealedUser>) -> Result<()> {
    let users = Arc::new(users);
    for position in 0..db.stores().len() {
        let users = Arc::clone(&users);
        let find = db.blocking(move |db| {
            let renewed = users.iter().filter_map(|user| Some((&user.id, user.renewals[position]?)));
            renewed
                .map(|(user, renewal)| Ok((user.clone(), renewal, is_unneeded(db, position, user)?)))
                .collect()
        });
        let renewed: Vec<_> = find.await?;
        db.exclusive(position, move |committer| commit_destruction(committer, renewed)).await?;
    }
    Ok(())
}

fn is_empty(store: &Store, user: &UserId) -> Result<bool> {
    store.user_records(user).is_empty()
}

/// Returns whether a store has nothing to keep for the user, not even how far detection has read the turns in
/// another store.
fn is_unneeded(db: &Db, position: usize, user: &UserId) -> Result<bool> {
    let has_detected = db.stores()[position].pending_work(user).is_some_and(|it| it.detected_up_to.is_some());
    for (other, store) in db.stores().iter().enumerate() {
        if (other == position || has_detected) && !is_empty(store, user)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The flag tells whether the user seemed unneeded before the commit lock was taken.
fn commit_destruction(committer: &mut Committer<'_>, renewed: Vec<(UserId, KeyRenewal, bool)>) -> Result<()> {
    let store = committer.store();
    let mut keyring = Keyring::clone(&store.keyring());
    let mut changed = Vec::new();
    let mut removed = Vec::new();
    for (user, renewal, was_unneeded) in renewed {
        let Some(pending_work) = store.pending_work(&user) else { continue };
        let prefix = keyring.prefix(user.as_str());
        let mut state = pending_work.erasure();
        // Later keys stay, because another erasure may have added one that no record uses yet.
        let has_new_key = keyring.destroy_keys_before(&prefix, renewal.seals);
        let is_latest = state.renewal.take_if(|latest| *latest == renewal).is_some();
        if is_latest && !has_new_key {
            // The result of an earlier attempt was unknown, so the erasure starts again.
            state = state.with_deletion(Some(0));
        }
        if is_latest && was_unneeded && state == ErasureState::default() && is_empty(store, &user)? {
            keyring.destroy_all_keys(&prefix);
            if pending_work.last_change > 0 {
                keyring.mark_emptied(&prefix);
            }
            removed.push(user);
        } else {
            changed.push(PendingWork { erasure: Some(state), ..pending_work });
        }
    }
    commit(committer, Some(keyring), changed, &removed)
}
