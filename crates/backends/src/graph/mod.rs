//! The graph backends. They store each record as nodes, and also keep a graph of the memories.
//!
//! Only one daemon may use such a store. It keeps the list of keys in RAM, because some graph databases
//! cannot return nodes in the order of a property without sorting them all.

mod database;
#[cfg(feature = "kuzu")]
pub mod kuzu;
#[cfg(feature = "neo4j")]
pub mod neo4j;
mod read_only;
mod records;
mod structure;

use std::time::Duration;

use memoryd_store::{
    Backend, Batch, Bytes, Cell, Cells, Change, Error, Graph, Head, Info, Outcome, PAGE_BYTES, Result,
    consecutive_changes, scan_end, scan_start,
};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use self::database::{Database, STEP_ROWS, Step, WriteTransaction, malformed, row, take};
use self::records::{Edits, KEYRING, Records, ValueSizes, change_key, record_key};
use crate::encoding::{decode, encode};
use crate::keyring_file::KeyringFile;

struct State {
    head: Head,
    sizes: ValueSizes,
}

pub struct GraphBackend<D> {
    database: D,
    store: String,
    records: Records,
    /// Lock order: `write_lock` comes before `state`.
    write_lock: Mutex<()>,
    /// This is `None` while the database may differ from it. A commit holds the write lock on it while its
    /// writes become visible.
    state: RwLock<Option<State>>,
}

/// Returns the node label of a store's records.
fn records_label(store: &str) -> String {
    format!("Memoryd_{store}")
}

impl<D: Database> GraphBackend<D> {
    /// The database must already have its schema and the store's head.
    fn new(database: D, store: &str) -> Self {
        let records = Records(records_label(store));
        Self { database, store: store.into(), records, write_lock: Mutex::new(()), state: RwLock::new(None) }
    }

    fn head_step(&self, statement: &str, head: Head) -> Step {
        let rows =
            vec![row([("store", Cell::Text(self.store.clone())), ("head", Cell::Text(head_text(head)))])];
        Step { statement: format!("MATCH (h:MemorydHead {{key: row.store}}) {statement}"), rows }
    }

    fn stored_head(&self) -> Result<Head> {
        let mut rows = self.database.read(self.head_step("RETURN h.head AS head", Head::default()))?;
        let Some(Cell::Text(head)) = rows.first_mut().map(|row| take(row, "head")) else {
            return Err(malformed());
        };
        decode(&hex::decode(head).map_err(|_| malformed())?)
    }

    fn state(&self) -> Result<MappedRwLockReadGuard<'_, State>> {
        if let Ok(state) = RwLockReadGuard::try_map(self.state.read(), Option::as_ref) {
            return Ok(state);
        }
        let mut slot = self.state.write();
        if slot.is_none() {
            let head = self.stored_head()?;
            let sizes = self.records.read_sizes(&self.database)?;
            if self.stored_head()? != head {
                return Err(Error::Unavailable("the store changed while it was being read".into()));
            }
            if let Some(folder) = self.database.folder() {
                KeyringFile(folder).recover(head)?;
            }
            *slot = Some(State { head, sizes });
        }
        RwLockReadGuard::try_map(RwLockWriteGuard::downgrade(slot), Option::as_ref).map_err(|_| malformed())
    }

    /// The caller must hold `write_lock`.
    fn write(&self, expected: Head, head: Head, edits: Edits<'_>, more: Vec<Step>) -> Result<Outcome> {
        let mut steps = self.records.steps(&self.state()?.sizes, &edits);
        steps.extend(more.into_iter().chain([self.head_step("SET h.head = row.head", head)]));
        let mut state_guard = None;
        let outcome = self.database.write(WriteTransaction {
            lock: self.head_step("SET h.writes = h.writes + 1 RETURN h.head AS head", head),
            expected: row([("head", Cell::Text(head_text(expected)))]),
            steps,
            before_commit: &mut || _ = state_guard.get_or_insert_with(|| self.state.write()),
        });
        let has_tried_to_commit = state_guard.is_some();
        let mut slot = state_guard.unwrap_or_else(|| self.state.write());
        match (&outcome, &mut *slot) {
            (Ok(Outcome::Committed), Some(state)) => {
                state.head = head;
                records::update_sizes(&mut state.sizes, edits);
            }
            (Ok(Outcome::Unknown) | Err(_), _) if !has_tried_to_commit => {}
            _ => *slot = None,
        }
        outcome
    }

    fn values(&self, state: &State, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>> {
        self.records.read(&self.database, &state.sizes, keys)
    }
}

fn head_text(head: Head) -> String {
    hex::encode(encode(&head))
}

/// Returns the statement that creates a store's head if it has none.
fn create_head_statement(store: &str) -> String {
    let empty = head_text(Head::default());
    format!("MERGE (h:MemorydHead {{key: '{store}'}}) ON CREATE SET h.head = '{empty}', h.writes = 0")
}

impl<D: Database> Backend for GraphBackend<D> {
    fn head(&self) -> Result<Head> {
        Ok(self.state()?.head)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.values(&*self.state()?, &keys.iter().map(|key| record_key(key)).collect::<Vec<_>>())
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let state = self.state()?;
        let end = record_key(&scan_end(prefix));
        let mut bytes = 0;
        let later = state.sizes.range(record_key(&scan_start(prefix, after))..).take(limit);
        let fits = |(key, size): &(&Vec<u8>, &usize)| {
            bytes += **size;
            **key < end && bytes - **size < PAGE_BYTES
        };
        let keys: Vec<_> = later.take_while(fits).map(|(key, _)| key.clone()).collect();
        let values = self.values(&state, &keys)?.into_iter().flatten();
        Ok(keys.iter().map(|key| Bytes::from(&key[1..])).zip(values).collect())
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let _write_guard = self.write_lock.lock();
        let state = self.state()?;
        let head = expected.after(batch);
        if state.head != expected {
            return Ok(Outcome::Conflict);
        }
        let has_node = |record: &[u8]| state.sizes.contains_key(&record_key(record));
        let structure = structure::steps(&self.store, &batch.graph, has_node);
        drop(state);
        let change = encode(&batch.change(head.revision));
        let keyring = batch.keyring.as_ref();
        let records =
            batch.records.iter().map(|(key, value)| (record_key(key), value.as_ref().map(|it| &it[..])));
        let mut edits: Edits<'_> = records.chain([(change_key(head.revision), Some(&change[..]))]).collect();
        let Some(folder) = self.database.folder() else {
            edits.extend(keyring.map(|keyring| (KEYRING.into(), Some(&keyring[..]))));
            return self.write(expected, head, edits, structure);
        };
        crate::disk::check_free_space_for_database(folder, batch)?;
        if let Some(keyring) = keyring {
            KeyringFile(folder).stage(head, keyring)?;
        }
        let outcome = self.write(expected, head, edits, structure)?;
        if keyring.is_some()
            && outcome == Outcome::Committed
            && KeyringFile(folder).finish_staged(head).is_err()
        {
            *self.state.write() = None;
            return Ok(Outcome::Unknown);
        }
        Ok(outcome)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let state = self.state()?;
        let later = state.sizes.range(change_key(after.saturating_add(1))..=change_key(u64::MAX));
        let keys: Vec<_> = later.take(limit).map(|(key, _)| key.clone()).collect();
        let found =
            self.values(&state, &keys)?.iter().flatten().map(|it| decode(it)).collect::<Result<_>>()?;
        Ok(consecutive_changes(after, limit, state.head.revision, found))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        loop {
            let _write_guard = self.write_lock.lock();
            let state = self.state()?;
            let old = state.sizes.range(change_key(0)..=change_key(revision)).take(STEP_ROWS);
            let edits: Vec<_> = old.map(|(key, _)| (key.clone(), None)).collect();
            let head = state.head;
            drop(state);
            if edits.is_empty() {
                return Ok(());
            }
            if self.write(head, head, edits, Vec::new())? != Outcome::Committed {
                return Err(Error::Unavailable("the database did not finish trimming the change log".into()));
            }
        }
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        let state = self.state()?;
        match self.database.folder() {
            Some(folder) => KeyringFile(folder).read(),
            None => Ok(self.values(&state, &[KEYRING.into()])?.pop().flatten()),
        }
    }

    fn reclaim(&self) -> Result<()> {
        let _write_guard = self.write_lock.lock();
        let _state_guard = self.state.write();
        self.database.reclaim()
    }

    /// For a server, this counts only the size of the values.
    fn stored_bytes(&self) -> Result<u64> {
        let live = self.state()?.sizes.values().sum::<usize>() as u64;
        Ok(self.database.folder().map_or(live, crate::disk::bytes_under))
    }

    fn info(&self) -> Info {
        self.database.info()
    }

    fn graph(&self) -> Option<&dyn Graph> {
        Some(self)
    }
}

impl<D: Database> Graph for GraphBackend<D> {
    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>> {
        match read_only::check(cypher) {
            Ok(()) => self.database.query(cypher, limit, time),
            Err(problem) => Ok(Err(problem)),
        }
    }
}
