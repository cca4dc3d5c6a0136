//! The changes that one group of writes has made to one user, before they are committed.

use std::sync::Arc;

use foldhash::HashMap;
use memoryd_index::{Row, Table};
use memoryd_protocol::{Digest, EventType, Id, Name, Result};
use memoryd_records::{PendingWork, Receipt, Record, RecordKind, VectorRecord};
use memoryd_store::Bytes;

use crate::users::user::User;

/// Why a memory is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// The user deleted it on purpose, so the findings that were detected in it are deleted too.
    Delete,
    /// It was removed by `session.prune`, `session.end` or an archive, or replaced by an import or a restore.
    Clear,
    Expire,
    Evict,
}

pub(crate) struct MemoryChange {
    /// The new row, or the one that is removed.
    pub row: Row,
    /// The complete new record, or the reason for the removal.
    pub outcome: Result<Record, Removal>,
    /// This is `None` for bookkeeping that no watcher needs to see.
    pub event: Option<EventType>,
    /// The change in the user's number of memories, and in their bytes.
    pub growth: [i64; 2],
}

impl MemoryChange {
    pub fn size(&self) -> usize {
        self.outcome.as_ref().map_or(0, |record| record.bytes as usize)
    }
}

/// The daemon's vectors for a memory. They are valid only while the memory has the text that they were made
/// from.
#[derive(Clone)]
pub struct Embedded {
    pub id: Id,
    pub text: Digest,
    pub vectors: VectorRecord,
}

impl Embedded {
    pub fn is_valid_for(&self, table: &Table) -> bool {
        table.by_id(self.id).is_some_and(|row| row.derived.embeds == Some(self.text))
    }
}

/// Records a background task's progress in the user's pending work.
type PendingWorkEdit = Box<dyn Fn(&mut PendingWork)>;

/// The changes that one group of writes has made to one user.
pub(crate) struct PendingChanges {
    pub user: Arc<User>,
    pub memories: Vec<MemoryChange>,
    /// For each changed memory, the position of its last change.
    pub latest: HashMap<Id, usize>,
    /// The rows of the changed memories that still exist.
    pub rows: Table,
    pub embedded: Vec<Embedded>,
    /// New receipts, by request key.
    pub receipts: HashMap<Name, Receipt>,
    /// Unsealed records that the index does not cover. `None` deletes.
    pub records: HashMap<(RecordKind, Id), Option<Vec<u8>>>,
    /// Records sealed again with the same content.
    pub resealed: HashMap<(RecordKind, Id), Bytes>,
    /// Each ended session, with the number of changes that came before its end.
    pub ended_sessions: Vec<(usize, Name)>,
    pub pending_work_edits: Vec<PendingWorkEdit>,
}

impl PendingChanges {
    pub fn new(user: Arc<User>) -> Self {
        Self {
            user,
            memories: Vec::new(),
            latest: HashMap::default(),
            rows: Table::default(),
            embedded: Vec::new(),
            receipts: HashMap::default(),
            records: HashMap::default(),
            resealed: HashMap::default(),
            ended_sessions: Vec::new(),
            pending_work_edits: Vec::new(),
        }
    }

    /// Returns whether there is anything to commit besides pending work.
    pub fn has_records(&self) -> bool {
        let lengths = [
            self.memories.len(),
            self.embedded.len(),
            self.receipts.len(),
            self.records.len(),
            self.resealed.len(),
        ];
        lengths != [0; 5] || !self.ended_sessions.is_empty()
    }

    /// Returns whether the changes add nothing that a nearly full disk should refuse.
    pub fn only_deletes(&self) -> bool {
        self.memories.iter().all(|change| change.event != Some(EventType::Put))
            && self.records.values().all(Option::is_none)
            && self.embedded.is_empty()
            // Forgetting a user seals their receipts again.
            && self.resealed.keys().all(|(kind, _)| *kind == RecordKind::Receipts)
    }

    /// Returns the digests that get a tombstone, because these changes delete an imported memory on purpose.
    pub fn forgotten(&self) -> impl Iterator<Item = Digest> {
        let deletions = self.memories.iter().filter(|change| matches!(change.outcome, Err(Removal::Delete)));
        deletions.flat_map(|change| change.row.import_digests())
    }

    /// Returns what `find` finds in the `committed` rows with these changes applied.
    pub fn rows_over<'t, I>(
        &'t self,
        committed: &'t Table,
        find: impl Fn(&'t Table) -> I,
    ) -> impl Iterator<Item = Row>
    where
        I: IntoIterator<Item = Row>,
    {
        let unchanged = |row: &Row| !self.latest.contains_key(&row.id);
        find(&self.rows).into_iter().chain(find(committed).into_iter().filter(unchanged))
    }

    /// Returns the rows of the changed memories that still exist, in the order of their last changes.
    pub fn written(&self) -> impl Iterator<Item = &Row> {
        let is_latest = |(at, change): &(usize, &MemoryChange)| self.latest[&change.row.id] == *at;
        let latest = self.memories.iter().enumerate().filter(is_latest).map(|(_, change)| change);
        latest.filter(|change| change.outcome.is_ok()).map(|change| &change.row)
    }

    /// Returns a tool call together with its results, or any other memory by itself.
    pub fn with_partners(&self, committed: &Table, row: &Row) -> Vec<Row> {
        row.call().map_or_else(
            || vec![row.clone()],
            |call| self.rows_over(committed, |table| table.by_call(&call)).collect(),
        )
    }

    /// Keeps only the first `count` changes to memories.
    pub fn truncate(&mut self, count: usize) {
        let changes = std::mem::take(&mut self.memories);
        self.latest = HashMap::default();
        self.rows = Table::default();
        for change in changes.into_iter().take(count) {
            self.push(change);
        }
    }

    pub fn push(&mut self, change: MemoryChange) {
        self.rows.remove(change.row.id);
        if change.outcome.is_ok() {
            self.rows.push(&change.row);
        }
        self.latest.insert(change.row.id, self.memories.len());
        self.memories.push(change);
    }
}
