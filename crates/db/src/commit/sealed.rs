//! Turns one user's changes into sealed records for the backend, and into edits for their index.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use memoryd_index::{Row, Table, Vectors};
use memoryd_protocol::{EventType, Id, Result, frame};
use memoryd_records::graph::Outline;
use memoryd_records::{
    AccessTable, LoggedEvent, PendingWork, Record, RecordKind, Store, StoreMeta, UserEvents, UserRecords,
    VectorRecord, graph,
};
use memoryd_seal::{Keyring, MasterKey};
use memoryd_store::{Batch, Bytes, GraphEdits};
use serde::Serialize;

use crate::cache::Cache;
use crate::transaction::changes::{MemoryChange, PendingChanges, Removal};
use crate::users::edits::{Edits, IndexEdit, Unprepared};
use crate::users::updates::Update;
use crate::users::user::User;

/// A sealed batch, and everything that changes in RAM once the batch is durable.
pub(crate) struct SealedCommit {
    pub batch: Batch,
    pub users: Vec<SealedChanges>,
    pub keyring: Arc<Keyring>,
    pub meta: StoreMeta,
    pub master: Option<MasterKey>,
    pub access: Option<AccessTable>,
}

/// One user's part of a commit, in the form that their index needs.
#[derive(Clone)]
pub(crate) struct SealedChanges {
    pub user: Arc<User>,
    /// Every attempt at the commit shares these, and the one that succeeds takes them.
    pub edits: Edits,
    pub pending_work: PendingWork,
    pub has_preferences: bool,
}

impl SealedChanges {
    /// `publish` receives the user's pending work, at the same moment as the index receives the edits.
    pub fn queue_edits(self, cache: &Arc<Cache>, publish: impl FnOnce(PendingWork)) {
        let edits = Update::Edits(self.edits, Arc::clone(cache));
        self.user.updates.push([edits], || publish(self.pending_work));
    }
}

/// Adds the user's records and events to an empty `batch`, and returns the edits for their index.
pub(crate) fn seal_changes(
    store: &Store,
    user_records: &UserRecords<'_>,
    mut changes: PendingChanges,
    batch: &mut Batch,
) -> Result<Vec<IndexEdit>> {
    for (name, plain) in changes.forgotten().map(|digest| user_records.tombstone(digest)).collect::<Vec<_>>()
    {
        changes.records.entry((RecordKind::Tombstone, name)).or_insert(Some(plain));
    }
    let user = Arc::clone(&changes.user);
    let index = user.index();
    batch.events.extend(events_of(&changes).seal(user_records));
    if store.backend.graph().is_some() {
        add_graph_edits(store, user_records, &changes, index.table(), &mut batch.graph);
    }
    let mut sealer = Sealer { user_records, batch, edits: Vec::new() };

    // If this commit rewrites a memory, anything that was prepared from its old version is dropped.
    let is_rewritten = |kind, id| {
        RecordKind::OF_MEMORIES.contains(&kind)
            && (changes.latest.contains_key(&id) || changes.embedded.iter().any(|embedded| embedded.id == id))
    };
    for ((kind, name), plain) in
        changes.records.into_iter().filter(|((kind, id), _)| !is_rewritten(*kind, *id))
    {
        sealer
            .batch
            .records
            .push((user_records.key(kind, name), plain.map(|plain| user_records.seal(kind, name, &plain))));
    }
    for (request_key, receipt) in &changes.receipts {
        sealer.put(RecordKind::Receipts, user_records.receipt_name(request_key), receipt);
    }
    for (position, MemoryChange { row, outcome, .. }) in changes.memories.into_iter().enumerate() {
        let old = index.table().by_id(row.id);
        match outcome {
            _ if changes.latest[&row.id] != position => {}
            Ok(record) => sealer.memory(record, row, old.as_ref()),
            Err(removal) => sealer.removal(row.id, removal),
        }
    }
    for embedded in changes.embedded {
        // Vectors are dropped if their memory was changed or deleted while the model worked.
        let is_unchanged = !changes.latest.contains_key(&embedded.id);
        if embedded.is_valid_for(index.table()) && (is_unchanged || embedded.is_valid_for(&changes.rows)) {
            sealer.put(RecordKind::Vectors, embedded.id, &embedded.vectors);
            sealer.edits.push(IndexEdit::Embedded(embedded.id, embedded.vectors.codes()?));
        }
    }
    drop(index);
    if !changes.resealed.is_empty() {
        let records = &mut sealer.batch.records;
        let written: HashSet<Bytes> = records.iter().map(|(key, _)| key.clone()).collect();
        let resealed =
            changes.resealed.into_iter().map(|((kind, id), it)| (user_records.key(kind, id), Some(it)));
        records.extend(resealed.filter(|(key, _)| !written.contains(key)));
    }
    Ok(sealer.edits)
}

struct Sealer<'a> {
    user_records: &'a UserRecords<'a>,
    batch: &'a mut Batch,
    edits: Vec<IndexEdit>,
}

impl Sealer<'_> {
    fn put(&mut self, kind: RecordKind, name: Id, value: &impl Serialize) {
        let sealed: Bytes = self.user_records.seal(kind, name, &frame::to_bytes(value));
        self.batch.records.push((self.user_records.key(kind, name), Some(sealed)));
    }

    fn delete(&mut self, kind: RecordKind, id: Id) {
        self.batch.records.push((self.user_records.key(kind, id), None));
    }

    fn memory(&mut self, mut record: Record, row: Row, old: Option<&Row>) {
        let id = row.id;
        let content = &mut record.memory.content;
        let large_value = content.value.take_if(|_| record.has_large_value);
        match &large_value {
            Some(value) => self.put(RecordKind::LargeValue, id, value),
            None if old.is_some() => self.delete(RecordKind::LargeValue, id),
            None => {}
        }
        let own_vector = content.model.as_ref().zip(content.vector.take());
        let own_vector = own_vector.map(|(model, vector)| VectorRecord::own(model, &vector));
        let vectors = match (&own_vector, old) {
            (Some(vector), _) => {
                self.put(RecordKind::Vectors, id, vector);
                Vectors::None
            }
            (None, Some(old)) if row.derived.embeds.is_some() && old.derived.embeds == row.derived.embeds => {
                Vectors::Unchanged
            }
            (None, Some(_)) => {
                self.delete(RecordKind::Vectors, id);
                Vectors::None
            }
            (None, None) => Vectors::None,
        };
        self.put(RecordKind::Fields, id, &record);
        if large_value.is_some() {
            record.memory.content.value = large_value;
        }
        let own_vector = own_vector.filter(|_| !row.derived.is_unsearchable);
        self.edits.push(IndexEdit::Unprepared(Box::new(Unprepared { record, row, own_vector, vectors })));
    }

    fn removal(&mut self, id: Id, removal: Removal) {
        for kind in RecordKind::OF_MEMORIES {
            self.delete(kind, id);
        }
        self.edits.push(IndexEdit::Remove(id, removal == Removal::Delete));
    }
}

fn events_of(changes: &PendingChanges) -> UserEvents {
    let of_change = |MemoryChange { row, event, .. }: &MemoryChange| {
        Some(LoggedEvent {
            r#type: (*event)?,
            id: Some(row.id),
            tier: Some(row.tier),
            collection: Some(row.collection.clone()),
            session: row.session.clone(),
        })
    };
    let mut ends = changes.ended_sessions.iter().peekable();
    let mut events = Vec::new();
    for position in 0..=changes.memories.len() {
        while let Some((_, session)) = ends.next_if(|(after, _)| *after == position) {
            events.push(LoggedEvent::without_memory(EventType::SessionEnd, Some(session.clone())));
        }
        events.extend(changes.memories.get(position).and_then(of_change));
    }
    UserEvents { user: changes.user.id.as_str().into(), events }
}

/// `before` holds the user's committed rows.
fn add_graph_edits(
    store: &Store,
    user_records: &UserRecords<'_>,
    changes: &PendingChanges,
    before: &Table,
    edits: &mut GraphEdits,
) {
    fn outline(row: &Option<Row>) -> Option<Outline<'_>> {
        row.as_ref().map(Outline::from)
    }
    let mut waiting = BTreeSet::new();
    for &id in changes.latest.keys() {
        let [old, new] = [before, &changes.rows].map(|table| table.by_id(id));
        graph::add_edits(user_records, outline(&old), outline(&new), edits);
        // An import can bring a link before its target.
        if old.is_none() && new.is_some() {
            waiting.extend(before.linking_to(id).filter(|row| store.holds(row.tier)).map(|row| row.id));
        }
    }
    let is_unedited = |id: &Id| {
        !changes.latest.contains_key(id) || outline(&before.by_id(*id)) == outline(&changes.rows.by_id(*id))
    };
    edits.put.extend(
        waiting
            .into_iter()
            .filter(is_unedited)
            .filter_map(|id| Some(graph::node(user_records, outline(&before.by_id(id))?))),
    );
}
