//! Finds the memory that a note already has.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{Destination, Millis, Name, NoteFile, NoteOrigin, Result, SUPERSEDES};
use memoryd_records::{HOUR_MS, Parts};

use super::entry::Entry;
use crate::ops::write::put::duplicate_of;

/// A note that appears within this time of leaving another file has been moved.
const MOVE_MS: Millis = HOUR_MS;
/// A line of a template can be in thousands of files. Only this many of its copies are tried as a moved note.
const MOST_COPIES: usize = 32;

pub struct Matched<'a> {
    pub kept: Vec<(Entry<'a>, Row)>,
    pub added: Vec<Entry<'a>>,
    pub removed: Vec<Row>,
    pub is_new_file: bool,
}

/// A note that was edited and then changed back is a new step in its history, so it gets a new memory.
fn has_successor(txn: &Transaction<'_>, row: &Row) -> bool {
    row.is_superseded
        && txn.rows(|table| table.linking_to(row.id)).any(|from| from.has_link(SUPERSEDES, row.id))
}

fn is_usable(txn: &Transaction<'_>, row: &Row) -> bool {
    row.is_visible(txn.now()) && txn.is_here(row)
}

/// Returns the file's memories that a note can claim, in the order of their lines, and then the removed ones.
fn memories_of(txn: &Transaction<'_>, file: &NoteFile, destination: u64) -> Vec<(NoteOrigin, Row)> {
    let paths = file.renamed_from.iter().chain([&file.path]);
    let rows =
        paths.flat_map(|path| txn.rows(|table| table.in_note_file(path))).filter(|row| is_usable(txn, row));
    let mut memories: Vec<_> = rows.filter_map(|row| Some((row.note()?.clone(), row))).collect();
    memories.retain(|(note, row)| {
        note.fingerprint.destination == destination && (note.removed_at.is_none() || !has_successor(txn, row))
    });
    memories.sort_by_key(|(note, row)| (note.removed_at.map(Reverse), row.is_superseded, note.line, row.id));
    // A correction that copied a note's `meta` takes the note's place.
    let mut seen = HashSet::default();
    memories.retain(|(note, _)| seen.insert((note.fingerprint.body, note.fingerprint.text)));
    memories
}

pub fn match_file<'a>(
    txn: &Transaction<'_>,
    file: &NoteFile,
    destination: &Destination,
    entries: Vec<Entry<'a>>,
) -> Result<Matched<'a>> {
    let memories = memories_of(txn, file, destination.digest());
    let is_new_file = memories.is_empty();
    let bodies: HashSet<u64> = entries.iter().map(|entry| entry.fingerprint.body).collect();
    let texts: HashSet<u64> = entries.iter().map(|entry| entry.fingerprint.text).collect();
    let sections: HashSet<&[Name]> = file.notes.0.iter().map(|note| note.headings()).collect();

    let mut by_text = HashMap::default();
    let mut by_section = HashMap::default();
    let mut by_body = HashMap::<u64, VecDeque<usize>>::default();
    for (position, (NoteOrigin { fingerprint, .. }, row)) in memories.iter().enumerate() {
        if texts.contains(&fingerprint.text) {
            by_text.entry(fingerprint.text).or_insert(position);
        } else if bodies.contains(&fingerprint.body) {
            let headings = txn.read(row.id, Parts::default())?.memory.note_headings();
            // If its old section is still there, the note was moved, as from "To do" to "Done". That is a change.
            if sections.contains(&headings[..]) {
                by_section.entry((fingerprint.body, headings)).or_insert(position);
            } else {
                by_body.entry(fingerprint.body).or_default().push_back(position);
            }
        }
    }

    let mut unclaimed: Vec<_> = memories.into_iter().map(Some).collect();
    let (mut kept, mut added) = (Vec::new(), Vec::new());
    for entry in entries {
        let body = entry.fingerprint.body;
        let position = by_text
            .remove(&entry.fingerprint.text)
            .or_else(|| by_section.remove(&(body, entry.note.headings().to_vec())))
            .or_else(|| by_body.get_mut(&body)?.pop_front());
        match position.and_then(|position| unclaimed[position].take()) {
            Some((_, row)) => kept.push((entry, row)),
            None => added.push(entry),
        }
    }
    let removed = unclaimed.into_iter().flatten().filter(|(note, _)| note.removed_at.is_none());
    Ok(Matched { kept, added, removed: removed.map(|(_, row)| row).collect(), is_new_file })
}

/// Returns the memory of a note that has just left another file, or that was stored with no record of its file.
pub fn stored_elsewhere(txn: &Transaction<'_>, entry: &Entry<'_>) -> Option<Row> {
    let is_free = |row: &Row| {
        let was_moved = |note: &NoteOrigin| {
            note.removed_at.is_some_and(|at| txn.now() - at < MOVE_MS) && !has_successor(txn, row)
        };
        is_usable(txn, row) && row.note().is_none_or(was_moved)
    };
    let imported_as = entry.note.imported_as.as_ref();
    let mut sources = [entry.source].into_iter().chain(imported_as.map(|memory| memory.source()));
    let found =
        sources.find_map(|source| txn.rows(|table| table.by_source(&source)).take(MOST_COPIES).find(is_free));
    // A memory that an agent stored with the same text is not the file's.
    found.or_else(|| duplicate_of(txn, &imported_as?.fields).filter(|row| row.derived.source.is_some()))
}
