//! A write's view of one user's memories: the index, under the changes that await the same commit.

use std::sync::Arc;

use foldhash::HashMap;
use memoryd_index::{Index, Row, Table};
use memoryd_protocol::{Digest, FullKey, Id, Memory, Millis, Name, Result, Tier, text_enum};
use memoryd_store::Bytes;
use parking_lot::RwLockReadGuard;

use crate::engine::Core;
use crate::failure::corrupt;
use crate::record::{Record, VectorRecord};
use crate::store::Store;
use crate::users::User;
use crate::vault::Parts;
use crate::write::Receipt;

text_enum! {
    pub enum Cause {
        Put = "put",
        Delete = "delete",
        Expire = "expire",
    }
}

pub struct Change {
    pub cause: Cause,
    /// The new row, or the one that is removed.
    pub row: Row,
    /// The whole new memory; `None` for a removal.
    pub record: Option<Record>,
}

impl Change {
    pub fn size(&self) -> usize {
        self.record.as_ref().map_or(0, |record| record.memory.content.size())
    }
}

/// The daemon's vectors for a memory, good only while its text is the one that they were made from.
pub struct Embedded {
    pub id: Id,
    pub text: Digest,
    pub vectors: VectorRecord,
}

pub struct ReceiptSweep {
    /// The backend keys of the receipts to drop.
    pub old: Vec<Bytes>,
    pub oldest_kept: Option<Millis>,
}

/// What one group of writes has done to one user.
pub struct Staged {
    pub user: Arc<User>,
    pub changes: Vec<Change>,
    /// For each changed memory, the position of its last change.
    pub latest: HashMap<Id, usize>,
    /// The rows of those that still exist.
    pub rows: Table,
    pub embedded: Vec<Embedded>,
    /// New receipts, by request key.
    pub receipts: HashMap<Name, Receipt>,
    pub receipt_sweep: Option<ReceiptSweep>,
}

impl Staged {
    pub fn new(user: Arc<User>) -> Self {
        Self {
            user,
            changes: Vec::new(),
            latest: HashMap::default(),
            rows: Table::default(),
            embedded: Vec::new(),
            receipts: HashMap::default(),
            receipt_sweep: None,
        }
    }

    fn push(&mut self, change: Change) {
        self.rows.remove(change.row.id);
        if change.record.is_some() {
            self.rows.push(change.row.clone());
        }
        self.latest.insert(change.row.id, self.changes.len());
        self.changes.push(change);
    }
}

/// The finders give hidden memories too, since those still hold their ids and keys.
pub struct Transaction<'a> {
    pub core: &'a Core,
    pub store: &'a Store,
    pub index: RwLockReadGuard<'a, Index>,
    pub staged: &'a mut Staged,
    pub now: Millis,
    /// The revision that the commit will have.
    pub stamp: u64,
}

impl Transaction<'_> {
    pub fn mark(&self) -> usize {
        self.staged.changes.len()
    }

    /// Undoes the changes to memories since `mark`. All else is staged by steps that cannot then fail.
    pub fn roll_back(&mut self, mark: usize) {
        if mark < self.mark() {
            let changes = std::mem::take(&mut self.staged.changes);
            (self.staged.latest, self.staged.rows) = Default::default();
            changes.into_iter().take(mark).for_each(|change| self.staged.push(change));
        }
    }

    fn rows<'t, I>(&'t self, find: impl Fn(&'t Table) -> I) -> impl Iterator<Item = &'t Row>
    where
        I: IntoIterator<Item = &'t Row>,
    {
        let unchanged = |row: &&Row| !self.staged.latest.contains_key(&row.id);
        find(&self.staged.rows).into_iter().chain(find(self.index.table()).into_iter().filter(unchanged))
    }

    pub fn by_id(&self, id: Id) -> Option<Row> {
        self.rows(|table| table.by_id(id)).next().cloned()
    }

    pub fn by_key(&self, key: &FullKey) -> Option<Row> {
        self.rows(|table| table.by_key(key)).next().cloned()
    }

    pub fn visible_by_content(&self, digest: &Digest) -> Option<Row> {
        self.rows(|table| table.by_content(digest)).find(|row| row.is_visible(self.now)).cloned()
    }

    pub fn has_visible_from(&self, source: &Digest) -> bool {
        self.rows(|table| table.by_source(source)).any(|row| row.is_visible(self.now))
    }

    /// A visible memory of the collection, other than `except`, that has a caller's vector.
    pub fn any_with_own_vector(&self, tier: Tier, collection: &Name, except: Id) -> Option<&Row> {
        let mut rows = self.rows(|table| table.with_own_vector(tier, collection));
        rows.find(|row| row.id != except && row.is_visible(self.now))
    }

    /// `row` if it is visible. A hidden one is removed now, to free its key and its id.
    pub fn visible(&mut self, row: Option<Row>) -> Option<Row> {
        let row = row?;
        if row.is_visible(self.now) {
            return Some(row);
        }
        self.remove(row, Cause::Expire);
        None
    }

    pub fn read(&self, id: Id, parts: Parts) -> Result<Memory> {
        let record = match self.staged.latest.get(&id) {
            Some(&position) => self.staged.changes[position].record.clone(),
            None => {
                self.store.vault(&self.staged.user.id).map_or(Ok(None), |vault| vault.record(id, parts))?
            }
        };
        record.map(|record| record.memory).ok_or_else(|| corrupt(format_args!("memory {id} is missing")))
    }

    pub fn new_id(&self) -> Id {
        let mut last = self.core.last_id.lock();
        *last = last.next(self.now, rand::random());
        *last
    }

    pub fn put(&mut self, record: Record) {
        self.staged.push(Change { cause: Cause::Put, row: record.row(), record: Some(record) });
    }

    pub fn remove(&mut self, row: Row, cause: Cause) {
        self.staged.push(Change { cause, row, record: None });
    }
}
