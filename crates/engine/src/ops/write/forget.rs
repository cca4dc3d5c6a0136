//! `forget`: deletes a selection or a whole user, in steps that do not hold up other writes for long.

use std::sync::Arc;

use memoryd_db::{Db, Freshness, Reader, Removal, Transaction, User};
use memoryd_index::{Criteria, Row, VersionRef};
use memoryd_protocol::{Deleted, Error, Forget, Id, Millis, Packed, Result, UserId};
use memoryd_records::{
    Claim, ErasureState, Forgetting, Parts, Preferences, RecordKind, Store, claim, daemon_stopping, internal,
};

use super::configure::edit_preferences;
use crate::ops::admin::erasure::{add_keys, finish_erasure};
use crate::ops::read::select::Selector;

const STEP_MEMORIES: usize = 1000;

pub async fn forget(db: &Db, user: &UserId, forget: Forget) -> Result<Packed> {
    let user = db.user(user).await?;
    let claim = claim(&forget.request_key, &forget);
    if forget.all == Some(true) {
        // The work is spawned, so that it goes on if the caller's connection closes.
        return tokio::spawn(forget_user(db.clone(), user, claim)).await.map_err(|_| internal())?;
    }
    let earlier = match claim.clone() {
        Some(claim) => db.write(0, &user, move |txn| txn.earlier_reply(&claim)).await?,
        None => None,
    };
    match earlier {
        Some(reply) => Ok(reply),
        None => delete_selection(db, &user, forget, claim).await,
    }
}

/// Splits memories into steps, each with the position of its store.
fn steps_of(db: &Db, refs: &[VersionRef]) -> Vec<(usize, Vec<VersionRef>)> {
    let mut steps = Vec::new();
    for store in 0..db.stores().len() {
        let here: Vec<_> =
            refs.iter().copied().filter(|it| db.stores().position_of(it.tier) == store).collect();
        steps.extend(here.chunks(STEP_MEMORIES).map(|refs| (store, refs.to_vec())));
    }
    steps
}

async fn delete_selection(db: &Db, user: &Arc<User>, forget: Forget, claim: Option<Claim>) -> Result<Packed> {
    let find = db.read(user, move |reader| {
        let mut selector = Selector::new(&forget.selection)?;
        if selector.criteria.is_everything() {
            return Err(Error::invalid(
                "the selection holds every memory; to forget them all, give `all: true`",
            ));
        }
        // Select at `Millis::MIN`, so that expired memories are deleted too.
        let refs: Vec<VersionRef> = reader.consistently(|| {
            selector.select(reader, Millis::MIN, |index, slots| {
                Ok(slots.iter().map(|slot| index.table().version_ref(slot)).collect())
            })
        })?;
        Ok((Arc::new(selector.criteria), refs))
    });
    let (criteria, refs) = find.await?;

    let mut steps = steps_of(db, &refs);
    let (last_store, last_refs) = steps.pop().unwrap_or_default();
    let mut deleted = 0;
    for (store, refs) in steps {
        let criteria = Arc::clone(&criteria);
        deleted += db.write(store, user, move |txn| delete_selected(txn, &refs, &criteria)).await?;
    }
    let finish = move |txn: &mut Transaction<'_>| {
        Packed::new(&Deleted { deleted: deleted + delete_selected(txn, &last_refs, &criteria)? })
    };
    db.write(last_store, user, move |txn| txn.once(claim, finish)).await
}

/// Returns the number of deleted memories that were visible.
fn delete_selected(txn: &mut Transaction<'_>, refs: &[VersionRef], criteria: &Criteria) -> Result<u64> {
    let mut deleted = 0;
    for version_ref in refs {
        let Some(row) = txn.visible(txn.by_id(version_ref.id)) else { continue };
        // A memory that was written after it was selected may no longer match.
        if row.version_ref() == *version_ref
            || criteria.holds(&txn.read(version_ref.id, Parts::value_if(true))?.memory)
        {
            txn.remove(row, Removal::Delete);
            deleted += 1;
        }
    }
    Ok(deleted)
}

/// The first commit records the intention, so that the erasure task can finish whatever is cut off.
async fn forget_user(db: Db, user: Arc<User>, claim: Option<Claim>) -> Result<Packed> {
    db.catch_up_to(Freshness::Now).await?;
    let (deleted, forgetting) = db.read(&user, |reader| Ok(plan_forgetting(reader))).await?;
    let begin = move |txn: &mut Transaction<'_>| {
        if forgetting.is_some() {
            txn.edit_pending_work(move |pending_work| {
                pending_work.erasure = Some(ErasureState { forgetting, ..pending_work.erasure() });
            });
        }
        Packed::new(&deleted)
    };
    let reply = db.write(db.stores().home_position(), &user, move |txn| txn.once(claim, begin)).await?;
    // This runs on a retry too, because the first attempt may have been interrupted.
    finish_forgetting(&db, user.id()).await?;
    Ok(reply)
}

/// Returns no plan for a name that never had memories or settings, so that such names take no room.
fn plan_forgetting(reader: &Reader<'_>) -> (Deleted, Option<Forgetting>) {
    let (user, now) = (reader.user().id(), reader.now());
    let has_had_data = |store: &Store| {
        let keyring = store.keyring();
        keyring.was_emptied(&keyring.prefix(user.as_str()))
            || store
                .pending_work(user)
                .is_some_and(|it| it.last_change > 0 || it.erasure() != ErasureState::default())
    };
    let is_known =
        reader.policy().preferences != Preferences::default() || reader.stores().iter().any(has_had_data);
    let index = reader.index();
    let table = index.table();
    let forgetting = Forgetting {
        began_at: now,
        last_id: table.ids().max().unwrap_or_default(),
        last_written_at: table.all().map(|row| row.derived.written_at).max().unwrap_or_default(),
    };
    (Deleted { deleted: table.visible(now).len() }, (is_known || table.stored() > 0).then_some(forgetting))
}

/// Returns the `forget` of everything that has begun for the user, if its deletions may be incomplete.
pub fn unfinished_forgetting(db: &Db, user: &UserId) -> Option<Forgetting> {
    db.stores().home().pending_work(user)?.erasure().forgetting
}

/// Does what is left of a `forget` of everything. Several callers may do so at once.
pub async fn finish_forgetting(db: &Db, id: &UserId) -> Result<()> {
    while let Some(forgetting) = unfinished_forgetting(db, id) {
        // Once another caller has finished, the user may have new memories and settings.
        let is_unfinished = {
            let (db, id) = (db.clone(), id.clone());
            move || unfinished_forgetting(&db, &id) == Some(forgetting)
        };
        let user = db.user(id).await?;
        let find = db.read(&user, move |reader| {
            let index = reader.index();
            Ok(index
                .table()
                .all()
                .filter(|row| covers(forgetting, row))
                .map(|row| row.version_ref())
                .collect())
        });
        let refs: Vec<_> = find.await?;
        for (store, refs) in steps_of(db, &refs) {
            if db.stopping().is_cancelled() {
                return Err(daemon_stopping());
            }
            let is_unfinished = is_unfinished.clone();
            let delete = db.write(store, &user, move |txn| {
                if is_unfinished() {
                    delete_covered(txn, refs.iter().map(|it| it.id).collect(), forgetting);
                }
                Ok(())
            });
            delete.await?;
        }
        for (store, damaged, _) in db.stores().damaged_memories(id) {
            let is_unfinished = is_unfinished.clone();
            db.write(store, &user, move |txn| Ok(is_unfinished() && txn.remove_damaged(damaged)?)).await?;
        }
        for store in 0..db.stores().len() {
            let is_unfinished = is_unfinished.clone();
            let step = move |txn: &mut Transaction<'_>| Ok(is_unfinished() && delete_some_tombstones(txn)?);
            while db.write(store, &user, step.clone()).await? {}
        }
        let reset = move |preferences: &mut Preferences| {
            if is_unfinished() {
                *preferences = Preferences::default();
            }
            Packed::new(preferences)
        };
        edit_preferences(db, id, None, reset).await?;
        if unfinished_forgetting(db, id) == Some(forgetting) {
            add_keys(db, std::slice::from_ref(id), Some(forgetting)).await?;
        }
    }
    finish_erasure(db, std::slice::from_ref(id)).await.map(drop)
}

/// Returns false if there are none left.
fn delete_some_tombstones(txn: &mut Transaction<'_>) -> Result<bool> {
    let page = txn.user_records().page(RecordKind::Tombstone, None, STEP_MEMORIES)?;
    page.iter().for_each(|(name, _)| txn.set_record(RecordKind::Tombstone, *name, None));
    Ok(!page.is_empty())
}

fn covers(forgetting: Forgetting, row: &Row) -> bool {
    row.id <= forgetting.last_id && row.derived.written_at <= forgetting.last_written_at
}

fn delete_covered(txn: &mut Transaction<'_>, ids: Vec<Id>, forgetting: Forgetting) {
    for id in ids {
        let row = txn.by_id(id).filter(|row| txn.is_here(row) && covers(forgetting, row));
        if let Some(row) = txn.visible(row) {
            txn.remove(row, Removal::Delete);
        }
    }
}
