//! Applies a commit's changes to a user's index, whichever daemon made the commit.

use std::sync::atomic::Ordering;

use memoryd_index::{Codes, Entry, Index, Row};
use memoryd_protocol::Id;
use parking_lot::RwLockWriteGuard;

use super::user::User;
use crate::cache::Cache;

pub(crate) enum IndexEdit {
    Put(Box<Entry>),
    /// The flag tells whether the memory was deleted on purpose.
    Remove(Id, bool),
    Embedded(Id, Codes),
}

/// Readers see either all of `edits` and of the effects of `meanwhile`, or none of them.
pub(crate) fn apply_edits(
    cache: &Cache,
    user: &User,
    mut index: RwLockWriteGuard<'_, Index>,
    edits: Vec<IndexEdit>,
    meanwhile: impl FnOnce(),
) {
    let mut written = Vec::new();
    let mut removed = Vec::new();
    let mut outdated = Vec::new();
    user.unsaved.fetch_add(edits.len() as u64, Ordering::Relaxed);
    for edit in edits {
        match edit {
            IndexEdit::Put(entry) => {
                written.push(entry.row.id);
                outdated.extend(index.table().by_id(entry.row.id).map(Row::version_ref));
                index.put(*entry);
            }
            IndexEdit::Remove(id, on_purpose) => {
                removed.push((id, on_purpose));
                outdated.extend(index.table().by_id(id).map(Row::version_ref));
                index.remove(id);
            }
            IndexEdit::Embedded(id, codes) => index.set_vectors(id, codes),
        }
    }
    for (id, _) in &removed {
        user.usage.forget(*id, index.table());
    }
    removed.retain(|(id, _)| index.table().linking_to(*id).next().is_some());
    user.dangling_targets.lock().extend(removed);

    meanwhile();
    user.awaited.update(&index, &written);
    drop(index);
    for version_ref in outdated {
        cache.remove(&user.id, version_ref);
    }
}
