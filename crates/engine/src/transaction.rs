//! A write's view of one user's memories: the index, under the changes that await the same commit.

use std::sync::Arc;

use foldhash::HashMap;
use memoryd_index::{Index, Row, Table};
use memoryd_protocol::{Digest, EventType, FullKey, Id, Millis, Name, Quota, Result};
use parking_lot::RwLockReadGuard;

use crate::agenda::Agenda;
use crate::engine::Core;
use crate::failure::corrupt;
use crate::policy::Policy;
use crate::record::{Record, VectorRecord};
use crate::store::Store;
use crate::users::User;
use crate::vault::{Parts, Shelf};
use crate::write::Receipt;

/// Why a memory is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// On purpose, which takes the findings detected in it too.
    Delete,
    /// By `session.prune` or `session.end`, or to make way for an import.
    Clear,
    Expire,
    Evict,
}

pub struct Change {
    /// The new row, or the one that is removed.
    pub row: Row,
    /// The whole new memory, or why there is none.
    pub outcome: Result<Record, Removal>,
    /// `None` for bookkeeping that no watcher needs.
    pub event: Option<EventType>,
    /// What it adds to the user's count of memories, and to their bytes.
    pub growth: [i64; 2],
}

impl Change {
    pub fn size(&self) -> usize {
        self.outcome.as_ref().map_or(0, |record| record.bytes as usize)
    }
}

/// The daemon's vectors for a memory, good only while its text is the one that they were made from.
#[derive(Clone)]
pub struct Embedded {
    pub id: Id,
    pub text: Digest,
    pub vectors: VectorRecord,
}

impl Embedded {
    pub fn suits(&self, row: Option<&Row>) -> bool {
        row.is_some_and(|row| row.books.embeds == Some(self.text))
    }
}

/// Progress that a background task wants in the agenda.
type Note = Box<dyn Fn(&mut Agenda)>;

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
    /// Records that the index does not follow, in plain. `None` deletes.
    pub records: HashMap<(Shelf, Id), Option<Vec<u8>>>,
    /// Records sealed again with the same content.
    pub resealed: HashMap<(Shelf, Id), memoryd_store::Bytes>,
    /// Each with how many changes came before it.
    pub ended_sessions: Vec<(usize, Name)>,
    pub notes: Vec<Note>,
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
            records: HashMap::default(),
            resealed: HashMap::default(),
            ended_sessions: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Whether it has anything to commit, the agenda apart.
    pub fn has_records(&self) -> bool {
        let lengths = [
            self.changes.len(),
            self.embedded.len(),
            self.receipts.len(),
            self.records.len(),
            self.resealed.len(),
        ];
        lengths != [0; 5] || !self.ended_sessions.is_empty()
    }

    /// Whether it adds nothing that a nearly full disk should refuse.
    pub fn only_deletes(&self) -> bool {
        self.changes.iter().all(|change| change.event != Some(EventType::Put))
            && self.records.values().all(Option::is_none)
            && self.embedded.is_empty()
            // Forgetting a user seals their receipts again.
            && self.resealed.keys().all(|(shelf, _)| *shelf == Shelf::Receipts)
    }

    fn push(&mut self, change: Change) {
        self.rows.remove(change.row.id);
        if change.outcome.is_ok() {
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
    pub policy: Arc<Policy>,
    pub staged: &'a mut Staged,
    pub now: Millis,
    /// The revision that the commit will have.
    pub stamp: u64,
    /// The changes before this position have had their consequences.
    pub finished: usize,
    pub quota: Quota,
}

impl Transaction<'_> {
    pub fn mark(&self) -> usize {
        self.staged.changes.len()
    }

    /// Undoes the changes to memories since `mark`. All else is staged by steps that cannot then fail.
    pub fn roll_back(&mut self, mark: usize) {
        self.finished = self.finished.min(mark);
        if mark < self.mark() {
            let changes = std::mem::take(&mut self.staged.changes);
            (self.staged.latest, self.staged.rows) = Default::default();
            changes.into_iter().take(mark).for_each(|change| self.staged.push(change));
        }
    }

    /// What the changes so far bring with them: evictions, and the end of links to what is gone.
    pub fn finish(&mut self) -> Result<()> {
        let mark = self.finished;
        self.keep_bounds(mark)?;
        while self.finished < self.mark() {
            let change = &self.staged.changes[self.finished];
            self.finished += 1;
            if let (Err(removal), None) = (&change.outcome, self.staged.rows.slot(change.row.id)) {
                self.cut_links_to(change.row.id, *removal == Removal::Delete)?;
            }
        }
        self.check_quota(mark)
    }

    /// What `find` finds in the memories as they now are.
    pub fn rows<'t, I>(&'t self, find: impl Fn(&'t Table) -> I) -> impl Iterator<Item = &'t Row>
    where
        I: IntoIterator<Item = &'t Row>,
    {
        let unchanged = |row: &&Row| !self.staged.latest.contains_key(&row.id);
        find(&self.staged.rows).into_iter().chain(find(self.index.table()).into_iter().filter(unchanged))
    }

    /// Whether this transaction's store is the one that holds `row`.
    pub fn is_here(&self, row: &Row) -> bool {
        self.store.tiers.contains(&row.tier)
    }

    pub fn by_id(&self, id: Id) -> Option<Row> {
        self.rows(|table| table.by_id(id)).next().cloned()
    }

    pub fn by_key(&self, key: &FullKey) -> Option<Row> {
        self.rows(|table| table.by_key(key)).next().cloned()
    }

    /// `row` if it is visible. A hidden one is removed now, to free its key and its id.
    pub fn visible(&mut self, row: Option<Row>) -> Option<Row> {
        let row = row?;
        if row.is_visible(self.now) {
            return Some(row);
        }
        self.remove(row, Removal::Expire);
        None
    }

    pub fn read(&self, id: Id, parts: Parts) -> Result<Record> {
        let record = match self.staged.latest.get(&id) {
            Some(&position) => self.staged.changes[position].outcome.as_ref().ok().cloned(),
            None => {
                self.store.vault(&self.staged.user.id).map_or(Ok(None), |vault| vault.record(id, parts))?
            }
        };
        record.ok_or_else(|| corrupt(format_args!("memory {id} is missing")))
    }

    pub fn new_id(&self) -> Id {
        let mut last = self.core.last_id.lock();
        *last = last.next(self.now, rand::random());
        *last
    }

    pub fn put(&mut self, record: Record, event: Option<EventType>) {
        self.change(record.row(&self.policy), Ok(record), event);
    }

    fn change(&mut self, row: Row, outcome: Result<Record, Removal>, event: Option<EventType>) {
        let size = |row: Option<&Row>| row.map_or([0, 0], |row| [1, row.books.bytes.into()]);
        let old = size(self.rows(|table| table.by_id(row.id)).next());
        let new = size(outcome.is_ok().then_some(&row));
        self.staged.push(Change { row, outcome, event, growth: [new[0] - old[0], new[1] - old[1]] });
    }

    /// Changes what the daemon keeps of a memory. Its version, times and retention stay.
    pub fn touch<T>(
        &mut self,
        id: Id,
        event: Option<EventType>,
        edit: impl FnOnce(&mut Record) -> T,
    ) -> Result<T> {
        let mut record = Record { stamp: self.stamp, ..self.read(id, Parts::ALL)? };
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

    pub fn set_record(&mut self, shelf: Shelf, name: Id, plain: Option<Vec<u8>>) {
        self.staged.records.insert((shelf, name), plain);
    }

    pub fn note(&mut self, note: impl Fn(&mut Agenda) + 'static) {
        self.staged.notes.push(Box::new(note));
    }
}
