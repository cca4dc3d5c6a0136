//! A write's view of one user's memories: the index, overlaid with the changes that await the same commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memoryd_index::{Index, Row, Scope, Table};
use memoryd_protocol::{
    Code, CollectionSettings, Digest, Error, EventType, FullKey, Id, Millis, Name, Packed, Quota, Result,
    UserId,
};
use memoryd_records::{
    Claim, GuardedClock, Loss, Parts, PendingWork, Policy, Receipt, Record, RecordKind, Store, Stores,
    UserRecords, corrupt,
};
use memoryd_store::Bytes;
use parking_lot::RwLockReadGuard;

use super::bounds::choose_victims;
use super::changes::{Embedded, MemoryChange, PendingChanges, Removal};
use crate::ids::IdGenerator;
use crate::settings::Settings;
use crate::users::user::User;

/// A write's access to one user in one store.
///
/// The lookups return hidden memories too, because those still hold their ids and keys.
pub struct Transaction<'a> {
    stores: &'a Stores,
    store: &'a Store,
    settings: &'a Settings,
    clock: &'a GuardedClock,
    ids: &'a IdGenerator,
    index: RwLockReadGuard<'a, Index>,
    policy: Arc<Policy>,
    changes: &'a mut PendingChanges,
    now: Millis,
    revision: u64,
    /// [`Self::finish`] has handled the changes before this position.
    finished: usize,
    quota: Quota,
}

impl<'a> Transaction<'a> {
    /// No other write of this user's to the store may be under way.
    pub(crate) fn begin(
        stores: &'a Stores,
        store: &'a Store,
        settings: &'a Settings,
        clock: &'a GuardedClock,
        user: &'a User,
        changes: &'a mut PendingChanges,
    ) -> Self {
        Self {
            stores,
            store,
            settings,
            clock,
            ids: &user.ids,
            index: user.index(),
            policy: user.policy(),
            finished: changes.memories.len(),
            changes,
            now: clock.now(),
            revision: store.known_revision() + 1,
            quota: settings.quota_of(&user.id),
        }
    }

    /// Returns the time at which the transaction began.
    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Returns a number for the versions that this write makes. It is above that of the user's earlier commits,
    /// and at most the revision that the commit will have.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision
    }

    #[inline]
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn settings(&self) -> &Settings {
        self.settings
    }

    pub fn clock(&self) -> &GuardedClock {
        self.clock
    }

    /// Returns the user's committed records in this store.
    pub fn user_records(&self) -> UserRecords<'a> {
        self.store.user_records(&self.changes.user.id)
    }

    /// Returns the committed rows, without the changes that await this commit.
    pub fn committed(&self) -> &Table {
        self.index.table()
    }

    /// Returns whether a write in this commit has changed the memory.
    pub fn is_changed(&self, id: Id) -> bool {
        self.changes.latest.contains_key(&id)
    }

    /// Returns a position for [`Self::roll_back`] and [`Self::changed_since`].
    #[inline]
    pub fn mark(&self) -> usize {
        self.changes.memories.len()
    }

    /// Returns the rows that were written or removed since `mark`.
    pub fn changed_since(&self, mark: usize) -> impl Iterator<Item = &Row> {
        self.changes.memories[mark..].iter().map(|change| &change.row)
    }

    /// Undoes the changes to memories since `mark`.
    ///
    /// Other changes cannot be undone, so a write must make them after its last step that can fail.
    pub fn roll_back(&mut self, mark: usize) {
        self.finished = self.finished.min(mark);
        if mark < self.mark() {
            self.changes.truncate(mark);
        }
    }

    /// Applies the consequences of the changes so far: it evicts, cuts links to removed memories, and checks
    /// the quota.
    pub fn finish(&mut self) -> Result<()> {
        let mark = self.finished;
        self.keep_bounds(mark)?;
        while self.finished < self.mark() {
            let change = &self.changes.memories[self.finished];
            self.finished += 1;
            if let (Err(removal), None) = (&change.outcome, self.changes.rows.slot(change.row.id)) {
                self.cut_links_to(change.row.id, *removal == Removal::Delete)?;
            }
        }
        self.check_quota(mark)
    }

    /// Returns what `find` finds in the memories as they are now.
    pub fn rows<'t, I>(&'t self, find: impl Fn(&'t Table) -> I) -> impl Iterator<Item = Row>
    where
        I: IntoIterator<Item = Row>,
    {
        self.changes.rows_over(self.index.table(), find)
    }

    /// Returns the ids that links lead to and that may be gone. An id may be returned twice.
    pub fn outside_targets(&self) -> impl Iterator<Item = Id> {
        self.index.table().outside_targets().chain(self.changes.rows.outside_targets())
    }

    /// Returns a tool call together with its results, or any other memory by itself.
    pub fn with_partners(&self, row: &Row) -> Vec<Row> {
        self.changes.with_partners(self.index.table(), row)
    }

    /// Returns whether this transaction's store holds `row`.
    #[inline]
    pub fn is_here(&self, row: &Row) -> bool {
        self.store.holds(row.tier)
    }

    pub fn by_id(&self, id: Id) -> Option<Row> {
        self.rows(|table| table.by_id(id)).next()
    }

    pub fn by_key(&self, key: &FullKey) -> Option<Row> {
        self.rows(|table| table.by_key(key)).next()
    }

    /// Returns `row` if it is visible. A hidden memory is removed now, to free its key and its id.
    pub fn visible(&mut self, row: Option<Row>) -> Option<Row> {
        let row = row?;
        if row.is_visible(self.now) {
            return Some(row);
        }
        self.remove(row, Removal::Expire);
        None
    }

    pub fn read(&self, id: Id, parts: Parts) -> Result<Record> {
        let record = match self.changes.latest.get(&id) {
            Some(&position) => self.changes.memories[position].outcome.as_ref().ok().cloned(),
            None => self.user_records().readable_record(id, parts)?,
        };
        record.ok_or_else(|| corrupt(Loss::Memory(id).problem()))
    }

    /// Returns false if the memory's records are damaged.
    pub fn is_readable(&self, id: Id) -> Result<bool> {
        match self.read(id, Parts::ALL) {
            Err(error) if error.code == Code::Corrupt => Ok(false),
            read => read.map(|_| true),
        }
    }

    pub fn stores(&self) -> &'a Stores {
        self.stores
    }

    pub fn user_id(&self) -> &UserId {
        &self.changes.user.id
    }

    /// Deletes a damaged memory that is not in the index, and the links to it. Returns false if this store
    /// has none. It cannot be rolled back.
    pub fn remove_damaged(&mut self, id: Id) -> Result<bool> {
        let key = self.user_records().key(RecordKind::Fields, id);
        if self.by_id(id).is_some() || !self.store.damaged.contains(&key) {
            return Ok(false);
        }
        self.cut_links_to(id, false)?;
        for kind in RecordKind::OF_MEMORIES {
            self.set_record(kind, id, None);
        }
        Ok(true)
    }

    #[inline]
    pub fn new_id(&self) -> Id {
        self.ids.next(self.now)
    }

    /// Makes later memories sort after `id`, even if it came from a machine whose clock ran ahead.
    pub fn advance_ids_to(&self, id: Id) {
        self.ids.advance_to(id);
    }

    pub fn put(&mut self, record: Record, event: Option<EventType>) {
        self.change(record.row(&self.policy), Ok(record), event);
    }

    fn change(&mut self, row: Row, outcome: Result<Record, Removal>, event: Option<EventType>) {
        let size = |row: Option<&Row>| row.map_or([0, 0], |row| [1, row.derived.bytes.into()]);
        let old = size(self.by_id(row.id).as_ref());
        let new = size(outcome.is_ok().then_some(&row));
        self.changes.push(MemoryChange { row, outcome, event, growth: [new[0] - old[0], new[1] - old[1]] });
    }

    /// Edits a memory's bookkeeping or links, without changing its version, its times or its retention.
    pub fn touch<T>(
        &mut self,
        id: Id,
        event: Option<EventType>,
        edit: impl FnOnce(&mut Record) -> T,
    ) -> Result<T> {
        let mut record = Record { stamp: self.revision, ..self.read(id, Parts::ALL)? };
        let edited = edit(&mut record);
        self.put(record, event);
        Ok(edited)
    }

    pub fn remove(&mut self, row: Row, removal: Removal) {
        let event = match removal {
            Removal::Delete | Removal::Clear => EventType::Delete,
            Removal::Expire => EventType::Expire,
            Removal::Evict => EventType::Evict,
        };
        self.change(row, Err(removal), Some(event));
    }

    /// Writes a record that the index does not cover. `None` deletes it.
    pub fn set_record(&mut self, kind: RecordKind, name: Id, plain: Option<Vec<u8>>) {
        self.changes.records.insert((kind, name), plain);
    }

    /// Returns a set that has each of `digests` whose imported memory the user has forgotten.
    pub fn forgotten(&self, digests: &[Digest]) -> Result<HashSet<Digest>> {
        Ok(self
            .user_records()
            .with_tombstones(digests)?
            .into_iter()
            .chain(self.changes.forgotten())
            .collect())
    }

    /// Adds or deletes a tombstone. It cannot be rolled back.
    pub fn set_forgotten(&mut self, digest: Digest, is_forgotten: bool) {
        let (name, plain) = self.user_records().tombstone(digest);
        self.set_record(RecordKind::Tombstone, name, is_forgotten.then_some(plain));
    }

    /// Replaces a record with the same content sealed again, unless this commit also writes it.
    pub fn set_resealed(&mut self, kind: RecordKind, name: Id, sealed: Bytes) {
        self.changes.resealed.insert((kind, name), sealed);
    }

    /// Stores the daemon's vectors for memories that are already committed.
    pub fn add_embeddings(&mut self, embedded: Vec<Embedded>) {
        self.changes.embedded.extend(embedded);
    }

    /// Logs a `session_end` event after the changes so far.
    pub fn log_session_end(&mut self, session: Name) {
        self.changes.ended_sessions.push((self.changes.memories.len(), session));
    }

    /// Records a background task's progress in the same commit as its work.
    pub fn edit_pending_work(&mut self, edit: impl Fn(&mut PendingWork) + 'static) {
        self.changes.pending_work_edits.push(Box::new(edit));
    }

    /// Exempts this write from the user's quota.
    pub fn lift_quota(&mut self) {
        self.quota = Quota::default();
    }

    /// Returns the stored reply, if this request has run before.
    pub fn earlier_reply(&self, (key, request): &Claim) -> Result<Option<Packed>> {
        let mut receipt = self.changes.receipts.get(key).cloned();
        // A request key is unique for its user across all stores.
        for user_records in self.stores.iter().map(|store| store.user_records(&self.changes.user.id)) {
            if receipt.is_none() {
                receipt = user_records.get(RecordKind::Receipts, user_records.receipt_name(key))?;
            }
        }
        match receipt {
            Some(receipt) if receipt.request != *request => {
                Err(Error::new(Code::Conflict, "this `request_key` was used before, with other arguments"))
            }
            receipt => receipt.map(Receipt::into_reply).transpose(),
        }
    }

    /// Runs `write` unless it has run before. The receipt commits with the write, and a failed write leaves
    /// none.
    pub fn once(
        &mut self,
        claim: Option<Claim>,
        write: impl FnOnce(&mut Self) -> Result<Packed>,
    ) -> Result<Packed> {
        let Some(claim) = claim else { return write(self) };
        if let Some(reply) = self.earlier_reply(&claim)? {
            return Ok(reply);
        }
        let reply = write(self)?;
        self.finish()?;
        self.changes
            .receipts
            .insert(claim.0, Receipt { request: claim.1, reply: Some(reply.clone()), at: self.now });
        Ok(reply)
    }

    /// Removes this store's links to a removed memory. If it was deleted `on_purpose`, the findings that depend
    /// only on it are deleted too.
    pub fn cut_links_to(&mut self, gone: Id, on_purpose: bool) -> Result<()> {
        let linkers: Vec<Row> =
            self.rows(|table| table.linking_to(gone)).filter(|row| self.is_here(row)).collect();
        for row in linkers {
            if on_purpose && row.is_deleted_with(|turn| turn == gone) {
                self.remove(row, Removal::Delete);
            } else {
                match self.touch(row.id, None, |record| record.memory.retain_edges(|edge| edge.to != gone)) {
                    // A damaged memory keeps its link, which no read shows.
                    Err(error) if error.code == Code::Corrupt => {}
                    touched => _ = touched?,
                }
            }
        }
        Ok(())
    }

    /// Evicts memories until every part of a collection is within its new bounds.
    pub fn apply_bounds(&mut self, settings: &CollectionSettings) -> Result<()> {
        let is_part = |scope: &&Scope| scope.0 == settings.tier && scope.1 == settings.collection;
        let scopes: Vec<Scope> = self.index.table().scopes().filter(is_part).cloned().collect();
        for scope in scopes {
            let written = HashMap::default();
            let victims =
                choose_victims(self.committed(), self.changes, self.now, &scope, settings, &written, None)?;
            for row in victims {
                self.remove(row, Removal::Evict);
            }
        }
        Ok(())
    }

    /// Makes room for the memories written since `mark`.
    fn keep_bounds(&mut self, mark: usize) -> Result<()> {
        let puts = self.changes.memories[mark..].iter().filter(|change| change.event == Some(EventType::Put));
        let written: Vec<&Row> = puts.map(|change| &change.row).collect();
        let order: HashMap<Id, usize> = written.iter().map(|row| row.id).zip(1..).collect();
        let last_of_scope: HashMap<Scope, Id> = written.iter().map(|row| (row.scope(), row.id)).collect();
        for scope in last_of_scope.keys().collect::<BTreeSet<_>>() {
            let settings = self.policy.collection(scope.0, &scope.1);
            let newest = Some(last_of_scope[scope]);
            let victims =
                choose_victims(self.committed(), self.changes, self.now, scope, &settings, &order, newest)?;
            for row in victims {
                let removal = if row.is_visible(self.now) { Removal::Evict } else { Removal::Expire };
                self.remove(row, removal);
            }
        }
        Ok(())
    }

    /// A write that adds nothing passes, so a user who is over a new quota can still edit and delete.
    fn check_quota(&self, mark: usize) -> Result<()> {
        let table = self.index.table();
        let measures = [
            (self.quota.max_memories, table.stored() as u64, "memories"),
            (self.quota.max_bytes, table.bytes(), "bytes"),
        ];
        for (position, (most, stored, unit)) in measures.into_iter().enumerate() {
            let Some(most) = most else { continue };
            let growth =
                |changes: &[MemoryChange]| changes.iter().map(|change| change.growth[position]).sum::<i64>();
            let total = stored.saturating_add_signed(growth(&self.changes.memories));
            if total > most && growth(&self.changes.memories[mark..]) > 0 {
                let message =
                    format!("the user's quota is {most} {unit}, and this write would make it {total}");
                return Err(Error::new(Code::QuotaExceeded, message));
            }
        }
        Ok(())
    }
}
