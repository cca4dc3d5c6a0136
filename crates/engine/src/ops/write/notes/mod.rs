//! `notes.sync`: brings the memories of some files into step with the notes that those files now hold.
//!
//! `matching` finds the memory that each note already has, `forgotten` leaves out what the user has forgotten,
//! `successors` pairs each edited note with its earlier version, and `store` writes the memories.

mod entry;
mod forgotten;
mod matching;
mod store;
mod successors;

use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{Name, NotesSynced, Result, SyncNotes};

use self::entry::Entry;
use self::forgotten::TombstoneEdits;
use self::matching::Matched;
use self::store::Vectors;

/// What is left to do for a file once its unchanged notes are dealt with.
struct Changes<'a> {
    /// The notes that have no memory yet.
    added: Vec<Entry<'a>>,
    /// The memories whose notes are no longer in the file.
    removed: Vec<Row>,
    is_new_file: bool,
}

pub fn sync_notes(txn: &mut Transaction<'_>, sync: &SyncNotes, agent: &Option<Name>) -> Result<NotesSynced> {
    let mut counts = NotesSynced::default();
    let mut tombstones = TombstoneEdits::new(sync.revive == Some(true));
    let mut changes = Vec::new();
    for file in &sync.files {
        let entries = Entry::all_of(file, &sync.destination);
        counts.unchanged += (file.notes.0.len() - entries.len()) as u64;
        let Matched { kept, added, removed, is_new_file } =
            matching::match_file(txn, file, &sync.destination, entries)?;
        for (entry, row) in &kept {
            let is_back = row.note().is_some_and(|note| note.removed_at.is_some());
            *(if is_back { &mut counts.stored } else { &mut counts.unchanged }) += 1;
            store::refresh(txn, entry, row, Vectors::Keep)?;
        }
        for row in &removed {
            store::mark_removed(txn, row)?;
        }
        changes.push(Changes { added, removed, is_new_file });
    }

    // A note can have come from any of the files, so all of their removals are marked by now.
    for Changes { added, .. } in &mut changes {
        for entry in std::mem::take(added) {
            match matching::stored_elsewhere(txn, &entry) {
                Some(row) => {
                    counts.unchanged += 1;
                    store::refresh(txn, &entry, &row, Vectors::Renew)?;
                }
                None => added.push(entry),
            }
        }
    }

    for Changes { mut added, mut removed, is_new_file } in changes {
        removed.retain(|row| txn.by_id(row.id).is_some_and(|now| now.is_superseded));
        counts.superseded += removed.len() as u64;
        counts.forgotten += tombstones.leave_out_forgotten(txn, &mut added, is_new_file)?;
        counts.stored += added.len() as u64;
        for (entry, earlier) in added.iter().zip(successors::earlier_versions(txn, &added, &removed)?) {
            store::add(txn, entry, earlier, is_new_file, agent)?;
        }
    }
    txn.finish()?;
    tombstones.apply(txn);
    Ok(counts)
}
