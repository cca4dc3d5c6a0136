//! Writes the memories of notes.

use std::collections::BTreeMap;

use memoryd_db::Transaction;
use memoryd_index::Row;
use memoryd_protocol::{
    Content, Decode, Edge, EventType, Fields, Fingerprint, Memory, Meta, Name, NoteOrigin, Packed, Result,
    SUPERSEDES, note_keys,
};
use memoryd_records::{Parts, Record};

use super::entry::Entry;
use crate::ops::write::put::build_memory;

/// What becomes of a memory's vectors if its title or headings have changed.
#[derive(PartialEq)]
pub enum Vectors {
    Keep,
    Renew,
}

fn fields_of(meta: Option<&Meta>) -> Result<BTreeMap<&str, Packed>> {
    let entries = meta.into_iter().flat_map(|meta| meta.raw().entries());
    entries
        .filter_map(|(key, value)| Some((key.as_str()?, value)))
        .map(|(key, value)| Ok((key, Packed::decode(value)?)))
        .collect()
}

/// Returns `base` with the fields that say where the note is.
fn meta_of(Entry { file, note, fingerprint, .. }: &Entry<'_>, base: Option<&Meta>) -> Result<Meta> {
    let mut fields = fields_of(base)?;
    fields.retain(|key, _| !note_keys::ALL.contains(key));
    fields.insert(note_keys::FILE, Packed::new(&file.path)?);
    fields.insert(note_keys::LINE, Packed::new(&note.line)?);
    fields.insert(note_keys::FINGERPRINT, Packed::new(&fingerprint.to_string())?);
    if !note.headings().is_empty() {
        fields.insert(note_keys::HEADINGS, Packed::new(note.headings())?);
    }
    Meta::new(&fields)
}

/// Stores a note that has no memory. It supersedes its `earlier` version, and inherits that one's pin.
pub fn add(
    txn: &mut Transaction<'_>,
    entry: &Entry<'_>,
    earlier: Option<&Row>,
    is_new_file: bool,
    agent: &Option<Name>,
) -> Result<()> {
    let file = entry.file;
    let modified_at = file.modified_at.filter(|&at| is_new_file && at < txn.now());
    let mut content = Content {
        text: Some(entry.text.clone()),
        meta: Some(meta_of(entry, file.meta.as_ref())?),
        ..Content::default()
    };
    if let Some(earlier) = earlier {
        let Content { pinned, importance, .. } = txn.read(earlier.id, Parts::default())?.memory.content;
        content = Content { pinned, importance, ..content };
    }
    // An edit is dated now, so that `as_of` finds the earlier version until now.
    let observed_at = file.observed_at.or(modified_at).filter(|_| earlier.is_none());
    let fields = Fields { place: entry.destination.place(), observed_at, content, ..Fields::default() };
    let links = earlier.map(|row| vec![Edge { r#type: SUPERSEDES.into(), to: row.id }]);
    let memory = Memory { links, ..build_memory(txn, None, fields, agent.clone()) };
    let record =
        Record { source: Some(entry.source), ..Record::new(memory, txn.revision(), txn.now(), None) };
    txn.put(record, Some(EventType::Put));
    Ok(())
}

/// Records where a note now is, and keeps what the user has changed in its memory.
pub fn refresh(txn: &mut Transaction<'_>, entry: &Entry<'_>, row: &Row, vectors: Vectors) -> Result<()> {
    let Entry { file, note, fingerprint, .. } = entry;
    let is_same_note =
        |it: &&NoteOrigin| (&it.file, it.fingerprint, it.removed_at) == (&file.path, *fingerprint, None);
    let same_note = row.note().filter(is_same_note);
    if same_note.is_some_and(|it| it.line == Some(note.line)) && row.derived.source == Some(entry.source) {
        return Ok(());
    }
    let Record { mut memory, written_at, .. } = txn.read(row.id, Parts::ALL)?;
    let old = row.note().map(|it| it.fingerprint);
    let as_read = match old {
        Some(old) => Some(old.text),
        None => note.imported_as.as_ref().map(|it| Fingerprint::part(&it.fields.content.text)),
    };
    if as_read == Some(Fingerprint::part(&memory.content.text)) {
        memory.content.text = Some(entry.text.clone());
    }
    let has_same_meta = old.map_or(file.meta.is_none(), |old| old.file_meta == fingerprint.file_meta);
    let base = if has_same_meta { &memory.content.meta } else { &file.meta };
    memory.content.meta = Some(meta_of(entry, base.as_ref())?);
    if old.is_none_or(|old| old.file_date != fingerprint.file_date) {
        memory.observed_at = file.observed_at.unwrap_or(memory.observed_at);
    }
    if row.note().is_some_and(|it| it.removed_at.is_some()) {
        memory.superseded = None;
    }
    // A line that is added to a file shifts all later notes, which is no change to any of them.
    let is_changed = same_note.is_none();
    if is_changed {
        memory.version += 1;
        memory.updated_at = txn.now();
    }
    let mut record =
        Record { source: Some(entry.source), ..Record::new(memory, txn.revision(), written_at, Some(row)) };
    if vectors == Vectors::Keep {
        record.keep_vectors_of(row, txn.policy());
    }
    txn.put(record, is_changed.then_some(EventType::Put));
    Ok(())
}

/// Supersedes the memory of a note that has left its file.
pub fn mark_removed(txn: &mut Transaction<'_>, row: &Row) -> Result<()> {
    let now = Packed::new(&txn.now())?;
    txn.touch(row.id, None, |Record { memory, .. }| {
        let mut fields = fields_of(memory.content.meta.as_ref())?;
        fields.remove(note_keys::LINE);
        fields.insert(note_keys::REMOVED_AT, now);
        memory.content.meta = Some(Meta::new(&fields)?);
        memory.superseded = Some(true);
        Ok(())
    })?
}
