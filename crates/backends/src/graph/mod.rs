//! The graph backends: records as nodes of their own, and beside them the structure of the memories.
//!
//! One daemon has such a store to itself. It keeps the list of keys in RAM, since not every graph
//! database can give nodes in the order of a property without sorting them all.

mod guard;
#[cfg(feature = "kuzu")]
pub mod kuzu;
#[cfg(feature = "neo4j")]
pub mod neo4j;
mod records;
mod structure;

use std::time::Duration;

use memoryd_store::{
    Backend, Batch, Bytes, Cell, Cells, Change, Error, Graph, Head, Info, Outcome, PAGE_BYTES, Result,
    scan_end, scan_start, unbroken,
};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use self::records::{Catalogue, Entries, KEYRING, Records, change_key, record_key};
use crate::disk::KeyringFile;
use crate::encoding::{decode, encode};

const STEP_ROWS: usize = 2000;
/// Well below the 16 MiB that some servers take in one message.
const STEP_BYTES: usize = 4 << 20;

/// A statement that is run for each row, which it knows as `row`.
pub struct Step {
    pub statement: String,
    pub rows: Vec<Cells>,
}

/// As few steps as the limits allow, and none for no rows.
fn steps(statement: &str, rows: impl IntoIterator<Item = Cells>) -> Vec<Step> {
    let (mut steps, mut bytes) = (Vec::<Step>::new(), 0);
    for row in rows {
        bytes += row
            .iter()
            .map(|(_, cell)| if let Cell::Bytes(value) = cell { value.len() } else { 0 })
            .sum::<usize>();
        match steps.last_mut().filter(|step| step.rows.len() < STEP_ROWS && bytes < STEP_BYTES) {
            Some(step) => step.rows.push(row),
            None => {
                steps.push(Step { statement: statement.into(), rows: vec![row] });
                bytes = 0;
            }
        }
    }
    steps
}

fn row<const N: usize>(cells: [(&str, Cell); N]) -> Cells {
    cells.map(|(name, cell)| (name.into(), cell)).into()
}

fn take(row: &mut Cells, name: &str) -> Cell {
    row.iter().position(|(it, _)| it == name).map_or(Cell::Null, |position| row.swap_remove(position).1)
}

fn foreign() -> Error {
    Error::Corrupt("its nodes are not as memoryd made them".into())
}

/// A transaction. Its first step locks the head and gives it; if that is not the `expected`, it ends there.
pub struct Writing<'a> {
    pub lock: Step,
    pub expected: Cells,
    pub steps: Vec<Step>,
    /// Called just before others can see any of it, at each try.
    pub before_commit: &'a mut dyn FnMut(),
}

/// Where the graph databases differ.
pub trait Database: Send + Sync {
    fn read(&self, step: Step) -> Result<Vec<Cells>>;

    fn write(&self, writing: Writing<'_>) -> Result<Outcome>;

    fn query(&self, cypher: &str, limit: usize, time: Duration) -> Result<Result<Vec<Cells>, String>>;

    /// Of one on this machine, which keeps its keyring there as a file.
    fn folder(&self) -> Option<&std::path::Path> {
        None
    }

    fn reclaim(&self) -> Result<()> {
        Ok(())
    }

    fn info(&self) -> Info;
}

struct State {
    head: Head,
    catalogue: Catalogue,
}

pub struct GraphBackend<D> {
    database: D,
    store: String,
    records: Records,
    /// Taken before `state`.
    writing: Mutex<()>,
    /// `None` while the database may differ from it. Held for writing while a commit becomes visible.
    state: RwLock<Option<State>>,
}

/// The label of a store's records.
fn records_label(store: &str) -> String {
    format!("Memoryd_{store}")
}

impl<D: Database> GraphBackend<D> {
    /// The database has its schema, and the store's head.
    fn new(database: D, store: &str) -> Self {
        let records = Records(records_label(store));
        Self { database, store: store.into(), records, writing: Mutex::new(()), state: RwLock::new(None) }
    }

    fn at_head(&self, statement: &str, head: Head) -> Step {
        let rows =
            vec![row([("store", Cell::Text(self.store.clone())), ("head", Cell::Text(head_text(head)))])];
        Step { statement: format!("MATCH (h:MemorydHead {{key: row.store}}) {statement}"), rows }
    }

    fn stored_head(&self) -> Result<Head> {
        let mut rows = self.database.read(self.at_head("RETURN h.head AS head", Head::default()))?;
        let Some(Cell::Text(head)) = rows.first_mut().map(|row| take(row, "head")) else {
            return Err(foreign());
        };
        decode(&hex::decode(head).map_err(|_| foreign())?)
    }

    fn state(&self) -> Result<MappedRwLockReadGuard<'_, State>> {
        if let Ok(state) = RwLockReadGuard::try_map(self.state.read(), Option::as_ref) {
            return Ok(state);
        }
        let mut slot = self.state.write();
        if slot.is_none() {
            let (head, catalogue) = (self.stored_head()?, self.records.catalogue(&self.database)?);
            if self.stored_head()? != head {
                return Err(Error::Unavailable("the store changed while it was being read".into()));
            }
            self.database.folder().map_or(Ok(()), |folder| KeyringFile(folder).settle(head))?;
            *slot = Some(State { head, catalogue });
        }
        RwLockReadGuard::try_map(RwLockWriteGuard::downgrade(slot), Option::as_ref).map_err(|_| foreign())
    }

    /// The caller holds `writing`.
    fn write(&self, expected: Head, head: Head, entries: Entries<'_>, more: Vec<Step>) -> Result<Outcome> {
        let mut steps = self.records.steps(&self.state()?.catalogue, &entries);
        steps.extend(more.into_iter().chain([self.at_head("SET h.head = row.head", head)]));
        let mut held = None;
        let outcome = self.database.write(Writing {
            lock: self.at_head("SET h.writes = h.writes + 1 RETURN h.head AS head", head),
            expected: row([("head", Cell::Text(head_text(expected)))]),
            steps,
            before_commit: &mut || _ = held.get_or_insert_with(|| self.state.write()),
        });
        let has_tried = held.is_some();
        let mut slot = held.unwrap_or_else(|| self.state.write());
        match (&outcome, &mut *slot) {
            (Ok(Outcome::Committed), Some(state)) => {
                state.head = head;
                records::note(&mut state.catalogue, entries);
            }
            (Ok(Outcome::Unknown) | Err(_), _) if !has_tried => {}
            _ => *slot = None,
        }
        outcome
    }

    fn values(&self, state: &State, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>> {
        self.records.read(&self.database, &state.catalogue, keys)
    }
}

fn head_text(head: Head) -> String {
    hex::encode(encode(&head))
}

/// Makes the head of a store that has none.
fn first_head(store: &str) -> String {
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
        let (state, end, mut bytes) = (self.state()?, record_key(&scan_end(prefix)), 0);
        let later = state.catalogue.range(record_key(&scan_start(prefix, after))..).take(limit);
        let fits = |(key, size): &(&Vec<u8>, &usize)| {
            bytes += **size;
            **key < end && bytes - **size < PAGE_BYTES
        };
        let keys: Vec<_> = later.take_while(fits).map(|(key, _)| key.clone()).collect();
        let values = self.values(&state, &keys)?.into_iter().flatten();
        Ok(keys.iter().map(|key| Bytes::from(&key[1..])).zip(values).collect())
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let (_writing, state, head) = (self.writing.lock(), self.state()?, expected.after(batch));
        if state.head != expected {
            return Ok(Outcome::Conflict);
        }
        let has_node = |record: &[u8]| state.catalogue.contains_key(&record_key(record));
        let structure = structure::steps(&self.store, &batch.graph, has_node);
        drop(state);
        let (change, keyring) = (encode(&batch.change(head.revision)), batch.keyring.as_ref());
        let records =
            batch.records.iter().map(|(key, value)| (record_key(key), value.as_ref().map(|it| &it[..])));
        let mut entries: Entries<'_> =
            records.chain([(change_key(head.revision), Some(&change[..]))]).collect();
        let Some(folder) = self.database.folder() else {
            entries.extend(keyring.map(|keyring| (KEYRING.into(), Some(&keyring[..]))));
            return self.write(expected, head, entries, structure);
        };
        crate::disk::check_room_for(folder, batch)?;
        keyring.map_or(Ok(()), |keyring| KeyringFile(folder).stage(head, keyring))?;
        let outcome = self.write(expected, head, entries, structure)?;
        if keyring.is_some() && outcome == Outcome::Committed && KeyringFile(folder).settle(head).is_err() {
            *self.state.write() = None;
            return Ok(Outcome::Unknown);
        }
        Ok(outcome)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let state = self.state()?;
        let later = state.catalogue.range(change_key(after.saturating_add(1))..=change_key(u64::MAX));
        let keys: Vec<_> = later.take(limit).map(|(key, _)| key.clone()).collect();
        let found =
            self.values(&state, &keys)?.iter().flatten().map(|it| decode(it)).collect::<Result<_>>()?;
        Ok(unbroken(after, limit, state.head.revision, found))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        loop {
            let (_writing, state) = (self.writing.lock(), self.state()?);
            let old = state.catalogue.range(change_key(0)..=change_key(revision)).take(STEP_ROWS);
            let (head, entries) = (state.head, old.map(|(key, _)| (key.clone(), None)).collect::<Vec<_>>());
            drop(state);
            if entries.is_empty() {
                return Ok(());
            }
            if self.write(head, head, entries, Vec::new())? != Outcome::Committed {
                return Err(Error::Unavailable("the database did not finish trimming".into()));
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
        let _still = (self.writing.lock(), self.state.write());
        self.database.reclaim()
    }

    /// Of a server, only what the values take.
    fn stored_bytes(&self) -> Result<u64> {
        let live = self.state()?.catalogue.values().sum::<usize>() as u64;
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
        guard::only_reads(cypher)
            .map_or_else(|problem| Ok(Err(problem)), |()| self.database.query(cypher, limit, time))
    }
}
