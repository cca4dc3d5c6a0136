//! Turns one user's changes into sealed records for the backend, and into edits for their index.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use memoryd_index::{Entry, Row, Table, Vectors};
use memoryd_protocol::{EventType, Id, Result, UserId, frame};
use memoryd_records::graph::Outline;
use memoryd_records::{
    AccessTable, LoggedEvent, PendingWork, Policy, Record, RecordKind, Store, StoreMeta, UserEvents,
    UserRecords, VectorRecord, graph,
};
use memoryd_seal::{Keyring, MasterKey};
use memoryd_store::{Batch, Bytes, GraphEdits};
use serde::Serialize;

use crate::cache::Cache;
use crate::transaction::changes::{MemoryChange, PendingChanges, Removal};
use crate::users::edits::{IndexEdit, apply_edits};
use crate::users::user::User;

/// A sealed batch, and everything that changes in RAM once the batch is durable.
pub(crate) struct SealedCommit {
    pub batch: Batch,
    pub users: Vec<SealedChanges>,
    pub keyring: Arc<Keyring>,
    pub meta: StoreMeta,
    pub master: Option<MasterKey>,
    pub access: Option<AccessTable>,
    pub removed_user: Option<UserId>,
}

/// One user's part of a commit, in the form that their index needs.
pub(crate) struct SealedChanges {
    user: Arc<User>,
    edits: Vec<IndexEdit>,
    pending_work: PendingWork,
}

impl SealedChanges {
    /// Adds the user's records and events to `batch`.
    pub fn seal(
        store: &Store,
        user_records: &UserRecords<'_>,
        changes: PendingChanges,
        pending_work: PendingWork,
        batch: &mut Batch,
    ) -> Result<Self> {
        let user = Arc::clone(&changes.user);
        let index = user.index();
        let policy = user.policy();
        batch.events.extend(events_of(&changes).seal(user_records));
        batch.records.push(user_records.seal_pending_work(&pending_work));
        if store.backend.graph().is_some() {
            add_graph_edits(store, user_records, &changes, index.table(), &mut batch.graph);
        }
        let first_record = batch.records.len();
        let mut sealer = Sealer { user_records, batch, edits: Vec::new() };

        // If this commit rewrites a memory, anything that was prepared from its old version is dropped.
        let is_rewritten = |kind, id| {
            RecordKind::OF_MEMORIES.contains(&kind)
                && (changes.latest.contains_key(&id)
                    || changes.embedded.iter().any(|embedded| embedded.id == id))
        };
        for ((kind, name), plain) in
            changes.records.into_iter().filter(|((kind, id), _)| !is_rewritten(*kind, *id))
        {
            sealer.batch.records.push((
                user_records.key(kind, name),
                plain.map(|plain| user_records.seal(kind, name, &plain)),
            ));
        }
        for (request_key, receipt) in &changes.receipts {
            sealer.put(RecordKind::Receipts, user_records.receipt_name(request_key), receipt);
        }
        for (position, MemoryChange { row, outcome, .. }) in changes.memories.into_iter().enumerate() {
            let old = index.table().by_id(row.id);
            match outcome {
                _ if changes.latest[&row.id] != position => {}
                Ok(record) => sealer.memory(record, row, old, &policy)?,
                Err(removal) => sealer.removal(row.id, removal),
            }
        }
        for embedded in changes.embedded {
            // Vectors are dropped if their memory was changed or deleted while the model worked.
            let is_unchanged = !changes.latest.contains_key(&embedded.id);
            if embedded.is_valid_for(index.table().by_id(embedded.id))
                && (is_unchanged || embedded.is_valid_for(changes.rows.by_id(embedded.id)))
            {
                sealer.put(RecordKind::Vectors, embedded.id, &embedded.vectors);
                sealer.edits.push(IndexEdit::Embedded(embedded.id, embedded.vectors.codes()?));
            }
        }
        drop(index);
        if !changes.resealed.is_empty() {
            let records = &mut sealer.batch.records;
            let written: HashSet<Bytes> =
                records[first_record..].iter().map(|(key, _)| key.clone()).collect();
            let resealed =
                changes.resealed.into_iter().map(|((kind, id), it)| (user_records.key(kind, id), Some(it)));
            records.extend(resealed.filter(|(key, _)| !written.contains(key)));
        }
        Ok(Self { user, edits: sealer.edits, pending_work })
    }

    /// Updates the index. `publish` receives the user's pending work while the index is still locked.
    pub fn apply(self, cache: &Cache, publish: impl FnOnce(PendingWork)) {
        let Self { user, edits, pending_work } = self;
        apply_edits(cache, &user, user.index.write(), edits, || publish(pending_work));
    }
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

    fn memory(&mut self, mut record: Record, row: Row, old: Option<&Row>, policy: &Policy) -> Result<()> {
        let id = row.id;
        let terms = record.terms(policy);
        let content = &mut record.memory.content;
        match content.value.take_if(|_| record.has_large_value) {
            Some(value) => self.put(RecordKind::LargeValue, id, &value),
            None if old.is_some() => self.delete(RecordKind::LargeValue, id),
            None => {}
        }
        let vectors = match (content.model.as_ref().zip(content.vector.take()), old) {
            (Some((model, vector)), _) => {
                let vectors = VectorRecord::own(model, &vector);
                self.put(RecordKind::Vectors, id, &vectors);
                if row.derived.is_unsearchable { Vectors::None } else { Vectors::New(vectors.codes()?) }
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
        self.edits.push(IndexEdit::Put(Box::new(Entry { row, terms, vectors })));
        Ok(())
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
    let outline = |table, id| Table::by_id(table, id).map(Outline::from);
    let mut waiting = BTreeSet::new();
    for &id in changes.latest.keys() {
        let old = outline(before, id);
        let new = outline(&changes.rows, id);
        graph::add_edits(user_records, old, new, edits);
        // An import can bring a link before its target.
        if old.is_none() && new.is_some() {
            waiting.extend(before.linking_to(id).filter(|row| store.holds(row.tier)).map(|row| row.id));
        }
    }
    let is_unedited =
        |id: &Id| !changes.latest.contains_key(id) || outline(before, *id) == outline(&changes.rows, *id);
    edits.put.extend(
        waiting
            .into_iter()
            .filter(is_unedited)
            .filter_map(|id| Some(graph::node(user_records, outline(before, id)?))),
    );
}
