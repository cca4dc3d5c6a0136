//! One user's part of a commit: their sealed records, and the same changes made ready for their index.

use std::sync::Arc;

use memoryd_index::{Codes, Entry, Index, Row, Vectors};
use memoryd_protocol::{Id, Result, Tier};
use memoryd_seal::Keyring;
use memoryd_store::{Batch, Bytes};
use serde::Serialize;

use crate::agenda::Agenda;
use crate::engine::Core;
use crate::failure::internal;
use crate::lifetime;
use crate::record::{Record, VectorRecord};
use crate::store::Store;
use crate::transaction::{Cause, Change, Staged};
use crate::users::User;
use crate::vault::{self, Shelf, Vault};

/// Events have no backend key, so they are sealed under this in its place.
const EVENTS_CONTEXT: &[u8] = b"events";

#[derive(Serialize)]
struct Event<'a>(Cause, Id, Tier, &'a str, Option<&'a str>);

impl<'a> Event<'a> {
    fn of(Change { cause, row, .. }: &'a Change) -> Self {
        Self(*cause, row.id, row.tier, &row.collection, row.session.as_deref())
    }
}

enum Edit {
    Put(Box<Entry>),
    Remove(Id),
    Embedded(Id, Codes),
}

pub struct Draft {
    user: Arc<User>,
    edits: Vec<Edit>,
    agenda: Agenda,
}

/// The agenda as it will be after the commit. It may name work that the commit itself does away with.
fn next_agenda(store: &Store, staged: &Staged, index: &Index) -> Agenda {
    let tables = [index.table(), &staged.rows];
    let backlog = index.backlog(false).len() + index.backlog(true).len();
    let embedded = staged.embedded.iter().filter(|embedded| {
        index.table().by_id(embedded.id).is_some_and(|row| row.books.embeds == Some(embedded.text))
    });
    let oldest_kept = match &staged.receipt_sweep {
        Some(sweep) => sweep.oldest_kept,
        None => store.agendas.lock().get(&staged.user.id).and_then(|agenda| agenda.oldest_receipt),
    };
    let is_used = |tier: &Tier| tables.iter().any(|table| table.in_tier(*tier).is_some());
    Agenda {
        user: staged.user.id.clone(),
        tiers: store.tiers.iter().copied().filter(is_used).collect(),
        has_backlog: backlog > embedded.count() as u64
            || staged
                .changes
                .iter()
                .any(|change| change.record.is_some() && change.row.books.embeds.is_some()),
        next_to_free: tables.into_iter().filter_map(lifetime::next_to_free).min(),
        oldest_receipt: staged.receipts.values().map(|receipt| receipt.at).chain(oldest_kept).min(),
    }
}

impl Draft {
    pub fn is_needed(store: &Store, staged: &Staged) -> bool {
        if !staged.changes.is_empty() || !staged.embedded.is_empty() || !staged.receipts.is_empty() {
            return true;
        }
        let current = store.agendas.lock().get(&staged.user.id).cloned();
        staged.receipt_sweep.is_some()
            || current.is_some_and(|current| current != next_agenda(store, staged, &staged.user.index.read()))
    }

    /// Adds the user's records and events to `batch`. `keyring` has the user's keys.
    pub fn seal(store: &Store, keyring: &Keyring, staged: Staged, batch: &mut Batch) -> Result<Self> {
        let user = Arc::clone(&staged.user);
        let vault = store.vault_under(keyring, &user.id).ok_or_else(internal)?;
        let index = user.index.read();
        let mut sealer = Sealer { vault: &vault, batch, edits: Vec::new() };

        let agenda = next_agenda(store, &staged, &index);
        if store.agendas.lock().get(&user.id) != Some(&agenda) {
            sealer.put(vault.agenda_key(), &agenda);
        }
        if !staged.changes.is_empty() {
            let events: Vec<_> = staged.changes.iter().map(Event::of).collect();
            let sealed = vault::seal(&vault.keys, EVENTS_CONTEXT, &events);
            sealer.batch.events.push(Bytes::from([&vault.prefix[..], &sealed].concat()));
        }
        for (position, Change { row, record, .. }) in staged.changes.into_iter().enumerate() {
            let old = index.table().by_id(row.id);
            match record {
                _ if staged.latest[&row.id] != position => {}
                Some(record) => sealer.memory(record, row, old)?,
                None => sealer.removal(row.id),
            }
        }
        for embedded in staged.embedded {
            // A memory that was changed or deleted while the model worked gets nothing from it.
            let is_same_text =
                |row: Option<&Row>| row.is_some_and(|row| row.books.embeds == Some(embedded.text));
            let is_unchanged = !staged.latest.contains_key(&embedded.id);
            if is_same_text(index.table().by_id(embedded.id))
                && (is_unchanged || is_same_text(staged.rows.by_id(embedded.id)))
            {
                sealer.put(vault.key(Shelf::Vectors, embedded.id), &embedded.vectors);
                sealer.edits.push(Edit::Embedded(embedded.id, embedded.vectors.codes()?));
            }
        }
        for (request_key, receipt) in &staged.receipts {
            sealer.put(vault.receipt_key(request_key), receipt);
        }
        let old_receipts = staged.receipt_sweep.into_iter().flat_map(|sweep| sweep.old);
        sealer.batch.records.extend(old_receipts.map(|key| (key, None)));

        drop(index);
        Ok(Self { user, edits: sealer.edits, agenda })
    }

    pub fn apply(self, core: &Core, store: &Store) {
        let (mut index, mut written) = (self.user.index.write(), Vec::new());
        for edit in self.edits {
            match edit {
                Edit::Put(entry) => {
                    written.push(entry.row.id);
                    index.put(*entry);
                }
                Edit::Remove(id) => index.remove(id),
                Edit::Embedded(id, codes) => index.set_vectors(id, codes),
            }
        }
        self.user.awaited.update(&index, &written);
        drop(index);
        let has_backlog = self.agenda.has_backlog;
        store.agendas.lock().insert(self.user.id.clone(), self.agenda);
        if has_backlog {
            core.backlog_grew.send_replace(());
        }
    }
}

struct Sealer<'a> {
    vault: &'a Vault<'a>,
    batch: &'a mut Batch,
    edits: Vec<Edit>,
}

impl Sealer<'_> {
    fn put(&mut self, key: Bytes, value: &impl Serialize) {
        let sealed = vault::seal(&self.vault.keys, &key, value);
        self.batch.records.push((key, Some(sealed)));
    }

    fn delete(&mut self, shelf: Shelf, id: Id) {
        self.batch.records.push((self.vault.key(shelf, id), None));
    }

    fn memory(&mut self, mut record: Record, row: Row, old: Option<&Row>) -> Result<()> {
        let (id, terms, content) = (row.id, record.terms(), &mut record.memory.content);
        match content.value.take_if(|_| record.has_large_value) {
            Some(value) => self.put(self.vault.key(Shelf::LargeValue, id), &value),
            None if old.is_some() => self.delete(Shelf::LargeValue, id),
            None => {}
        }
        let vectors = match (content.model.as_ref().zip(content.vector.take()), old) {
            (Some((model, vector)), _) => {
                let vectors = VectorRecord::own(model, &vector);
                self.put(self.vault.key(Shelf::Vectors, id), &vectors);
                Vectors::New(vectors.codes()?)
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
        self.put(self.vault.key(Shelf::Fields, id), &record);
        self.edits.push(Edit::Put(Box::new(Entry { row, terms, vectors })));
        Ok(())
    }

    fn removal(&mut self, id: Id) {
        [Shelf::Fields, Shelf::LargeValue, Shelf::Vectors]
            .into_iter()
            .for_each(|shelf| self.delete(shelf, id));
        self.edits.push(Edit::Remove(id));
    }
}
