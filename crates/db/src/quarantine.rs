//! Takes damaged memories out of a user's index, so that every other memory stays usable.
//!
//! Their records stay in the store, and so do the links to them, until a restore or a delete replaces them.

use std::sync::atomic::Ordering;

use memoryd_protocol::{Code, Id, Result};
use memoryd_records::{Parts, RecordKind, Store, UserRecords};

use crate::state::DbState;
use crate::users::user::User;

/// Returns whether some read has failed since the user's index was last checked.
#[inline]
pub(crate) fn is_due(db: &DbState, user: &User) -> bool {
    db.stores.failed_reads() != user.quarantine.failed_reads.load(Ordering::SeqCst)
}

/// The caller must not hold the index.
pub(crate) fn quarantine_damaged(db: &DbState, user: &User) -> Result<()> {
    let _running = user.quarantine.running.lock();
    if !is_due(db, user) {
        return Ok(());
    }
    let failed_reads = db.stores.failed_reads();
    for store in db.stores.iter() {
        let user_records = store.user_records(&user.id);
        for kind in RecordKind::OF_MEMORIES {
            for (id, _) in user_records.damaged(kind) {
                check(db, user, store, &user_records, id)?;
            }
        }
    }
    user.quarantine.failed_reads.store(failed_reads, Ordering::SeqCst);
    Ok(())
}

/// Reads the memory again, because it may have been replaced since the read that failed.
fn check(db: &DbState, user: &User, store: &Store, user_records: &UserRecords<'_>, id: Id) -> Result<()> {
    let Some(row) = user.index().table().by_id(id) else { return Ok(()) };
    let Some(record) =
        user_records.unless_damaged(RecordKind::Fields, id, user_records.record(id, Parts::ALL))?
    else {
        store.damaged.set_memory_key(&user_records.key(RecordKind::Fields, id), row.full_key());
        user.edit_index(row.version_ref(), |index| index.remove(id));
        return Ok(());
    };
    store.damaged.remove([&user_records.key(RecordKind::Fields, id)]);
    if let Some(record) = record
        && user_records.vectors(id).is_err_and(|error| error.code == Code::Corrupt)
    {
        // The daemon made these vectors, so it embeds the text again.
        let index = user.index();
        let has_vectors = index.table().slot(id).is_some_and(|slot| index.has_vectors(slot));
        drop(index);
        if has_vectors {
            let entry = record.entry(&user.policy());
            user.edit_index(record.version_ref(), |index| index.put(entry));
        }
        store.note_backlog(&user.id);
        db.signals.texts.send_replace(());
    }
    Ok(())
}
