//! `forget`: deletes a selection, in steps that do not hold up other writes for long.

use std::sync::Arc;

use memoryd_db::{Db, Removal, Transaction, User};
use memoryd_index::{Criteria, VersionRef};
use memoryd_protocol::{Deleted, Error, Forget, Millis, Packed, Result, UserId, limits};
use memoryd_records::{Claim, Parts, Preferences, claim};

use super::configure::edit_preferences;
use crate::ops::admin::erasure::{Occasion, renew_keys};
use crate::ops::read::select::Selector;

pub async fn forget(db: &Db, user: &UserId, forget: Forget) -> Result<Packed> {
    let user = db.user(user).await?;
    let claim = claim(&forget.request_key, &forget);
    let is_whole = forget.all == Some(true);
    let earlier = match claim.clone() {
        Some(claim) => db.write(0, &user, move |txn| txn.earlier_reply(&claim)).await?,
        None => None,
    };
    let reply = match earlier {
        Some(reply) => reply,
        None if is_whole => {
            let reply = delete_selection(db, &user, forget, None).await?;
            let reset = |preferences: &mut Preferences| Packed::new(&std::mem::take(preferences));
            edit_preferences(db, user.id(), None, reset).await?;
            db.write(0, &user, |txn| txn.once(claim, |_| Ok(reply))).await?
        }
        None => delete_selection(db, &user, forget, claim).await?,
    };
    if is_whole {
        // This runs on a retry too, because the first attempt may have been interrupted before it.
        renew_keys(db, &user, Occasion::Forgetting).await?;
    }
    Ok(reply)
}

async fn delete_selection(db: &Db, user: &Arc<User>, forget: Forget, claim: Option<Claim>) -> Result<Packed> {
    let find = db.read(user, move |reader| {
        let mut selector = Selector::new(&forget.selection)?;
        if selector.criteria.is_everything() && forget.all != Some(true) {
            return Err(Error::invalid(
                "the selection holds every memory; to forget them all, give `all: true`",
            ));
        }
        // Select at `Millis::MIN`, so that expired memories are deleted too.
        let refs: Vec<VersionRef> = reader.consistently(|| {
            selector.select(reader, Millis::MIN, |index, slots| {
                Ok(slots.iter().map(|slot| index.table().row(slot).version_ref()).collect())
            })
        })?;
        Ok((Arc::new(selector.criteria), refs))
    });
    let (criteria, refs) = find.await?;

    let mut steps = Vec::new();
    for store in 0..db.stores().len() {
        let here: Vec<_> = refs
            .iter()
            .copied()
            .filter(|version_ref| db.stores().position_of(version_ref.tier) == store)
            .collect();
        steps.extend(here.chunks(limits::BATCH_OPERATIONS).map(|refs| (store, refs.to_vec())));
    }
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
