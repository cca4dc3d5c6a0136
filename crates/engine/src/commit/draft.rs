//! One user's part of a commit: their sealed records, and the same changes made ready for their index.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashSet;
use memoryd_index::{Codes, Entry, Index, Row, Vectors};
use memoryd_protocol::{Id, Result, frame};
use memoryd_store::{Batch, Bytes};
use parking_lot::RwLockWriteGuard;
use serde::Serialize;

use crate::agenda::Agenda;
use crate::engine::Core;
use crate::events::Logged;
use crate::graph;
use crate::policy::Policy;
use crate::record::{Record, VectorRecord};
use crate::store::Store;
use crate::transaction::{Change, Removal, Staged};
use crate::users::User;
use crate::vault::{self, Shelf, Vault};

pub enum Edit {
    Put(Box<Entry>),
    Remove(Id, Removal),
    Embedded(Id, Codes),
}

pub struct Draft {
    user: Arc<User>,
    edits: Vec<Edit>,
    agenda: Agenda,
}

impl Draft {
    /// Adds the user's records and events to `batch`.
    pub fn seal(vault: &Vault<'_>, staged: Staged, agenda: Agenda, batch: &mut Batch) -> Result<Self> {
        let user = Arc::clone(&staged.user);
        let (index, policy) = (user.index.read(), user.policy());
        batch.events.extend(Logged::seal(vault, &staged));
        batch
            .records
            .push((vault.agenda_key(), Some(vault::seal(&vault.keys, &vault.agenda_key(), &agenda))));
        if vault.store.backend.graph().is_some() {
            graph::add_edits(vault, &staged, index.table(), &mut batch.graph);
        }
        let first_record = batch.records.len();
        let mut sealer = Sealer { vault, batch, edits: Vec::new() };

        // What this commit writes anew of a memory wins over what was prepared from the old.
        let is_rewritten = |shelf, id| {
            Shelf::OF_MEMORIES.contains(&shelf)
                && (staged.latest.contains_key(&id)
                    || staged.embedded.iter().any(|embedded| embedded.id == id))
        };
        for ((shelf, name), plain) in
            staged.records.into_iter().filter(|((shelf, id), _)| !is_rewritten(*shelf, *id))
        {
            sealer
                .batch
                .records
                .push((vault.key(shelf, name), plain.map(|plain| vault.seal(shelf, name, &plain))));
        }
        for (request_key, receipt) in &staged.receipts {
            sealer.put(Shelf::Receipts, vault.receipt_name(request_key), receipt);
        }
        for (position, Change { row, outcome, .. }) in staged.changes.into_iter().enumerate() {
            let old = index.table().by_id(row.id);
            match outcome {
                _ if staged.latest[&row.id] != position => {}
                Ok(record) => sealer.memory(record, row, old, &policy)?,
                Err(removal) => sealer.removal(row.id, removal),
            }
        }
        for embedded in staged.embedded {
            // A memory that was changed or deleted while the model worked gets nothing from it.
            let is_unchanged = !staged.latest.contains_key(&embedded.id);
            if embedded.suits(index.table().by_id(embedded.id))
                && (is_unchanged || embedded.suits(staged.rows.by_id(embedded.id)))
            {
                sealer.put(Shelf::Vectors, embedded.id, &embedded.vectors);
                sealer.edits.push(Edit::Embedded(embedded.id, embedded.vectors.codes()?));
            }
        }
        drop(index);
        if !staged.resealed.is_empty() {
            let records = &mut sealer.batch.records;
            let written: HashSet<Bytes> =
                records[first_record..].iter().map(|(key, _)| key.clone()).collect();
            let resealed =
                staged.resealed.into_iter().map(|((shelf, id), it)| (vault.key(shelf, id), Some(it)));
            records.extend(resealed.filter(|(key, _)| !written.contains(key)));
        }
        Ok(Self { user, edits: sealer.edits, agenda })
    }

    pub fn apply(self, core: &Core, store: &Store) {
        let Self { user, edits, agenda } = self;
        apply_edits(core, &user, user.index.write(), edits, || store.set_agenda(core, agenda));
    }
}

/// Readers see all of `edits` and of `meanwhile`, or none.
pub fn apply_edits(
    core: &Core,
    user: &User,
    mut index: RwLockWriteGuard<'_, Index>,
    edits: Vec<Edit>,
    meanwhile: impl FnOnce(),
) {
    let (mut written, mut removed, mut outdated) = (Vec::new(), Vec::new(), Vec::new());
    user.unsaved.fetch_add(edits.len() as u64, Ordering::Relaxed);
    for edit in edits {
        match edit {
            Edit::Put(entry) => {
                written.push(entry.row.id);
                outdated.extend(index.table().by_id(entry.row.id).map(Row::version_ref));
                index.put(*entry);
            }
            Edit::Remove(id, removal) => {
                removed.push((id, removal == Removal::Delete));
                outdated.extend(index.table().by_id(id).map(Row::version_ref));
                index.remove(id);
            }
            Edit::Embedded(id, codes) => index.set_vectors(id, codes),
        }
    }
    removed.iter().for_each(|(id, _)| user.usage.forget(*id, index.table()));
    removed.retain(|(id, _)| index.table().linking_to(*id).next().is_some());
    user.cut_elsewhere.lock().extend(removed);

    meanwhile();
    user.awaited.update(&index, &written);
    drop(index);
    outdated.into_iter().for_each(|pick| core.cache.remove(&user.id, pick));
}

struct Sealer<'a> {
    vault: &'a Vault<'a>,
    batch: &'a mut Batch,
    edits: Vec<Edit>,
}

impl Sealer<'_> {
    fn put(&mut self, shelf: Shelf, name: Id, value: &impl Serialize) {
        let sealed: Bytes = self.vault.seal(shelf, name, &frame::to_bytes(value));
        self.batch.records.push((self.vault.key(shelf, name), Some(sealed)));
    }

    fn delete(&mut self, shelf: Shelf, id: Id) {
        self.batch.records.push((self.vault.key(shelf, id), None));
    }

    fn memory(&mut self, mut record: Record, row: Row, old: Option<&Row>, policy: &Policy) -> Result<()> {
        let (id, terms, content) = (row.id, record.terms(policy), &mut record.memory.content);
        match content.value.take_if(|_| record.has_large_value) {
            Some(value) => self.put(Shelf::LargeValue, id, &value),
            None if old.is_some() => self.delete(Shelf::LargeValue, id),
            None => {}
        }
        let vectors = match (content.model.as_ref().zip(content.vector.take()), old) {
            (Some((model, vector)), _) => {
                let vectors = VectorRecord::own(model, &vector);
                self.put(Shelf::Vectors, id, &vectors);
                if row.books.is_unsearchable { Vectors::None } else { Vectors::New(vectors.codes()?) }
            }
            (None, Some(old)) if row.books.embeds.is_some() && old.books.embeds == row.books.embeds => {
                Vectors::Unchanged
            }
            (None, Some(_)) => {
                self.delete(Shelf::Vectors, id);
                Vectors::None
            }
            (None, None) => Vectors::None,
        };
        self.put(Shelf::Fields, id, &record);
        self.edits.push(Edit::Put(Box::new(Entry { row, terms, vectors })));
        Ok(())
    }

    fn removal(&mut self, id: Id, removal: Removal) {
        Shelf::OF_MEMORIES.into_iter().for_each(|shelf| self.delete(shelf, id));
        self.edits.push(Edit::Remove(id, removal));
    }
}
