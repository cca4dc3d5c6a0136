//! The volatile backend: a map in RAM.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use memoryd_store::{
    Backend, Batch, Bytes, Change, Durability, Head, Info, Outcome, Result, page, scan_start,
};
use parking_lot::RwLock;

#[derive(Default)]
pub struct MemoryBackend(RwLock<State>);

#[derive(Default)]
struct State {
    head: Head,
    records: BTreeMap<Bytes, Bytes>,
    log: BTreeMap<u64, Change>,
    keyring: Option<Bytes>,
}

impl Backend for MemoryBackend {
    fn head(&self) -> Result<Head> {
        Ok(self.0.read().head)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let state = self.0.read();
        Ok(keys.iter().map(|key| state.records.get(key).cloned()).collect())
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let state = self.0.read();
        let records = state.records.range(Bytes::from(scan_start(prefix, after))..);
        let within = records.take_while(|(key, _)| key.starts_with(prefix));
        page(within.map(|(key, value)| Ok((key.clone(), value.clone()))), limit)
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let state = &mut *self.0.write();
        if state.head != expected {
            return Ok(Outcome::Conflict);
        }
        for (key, value) in &batch.records {
            match value {
                Some(value) => state.records.insert(key.clone(), value.clone()),
                None => state.records.remove(key),
            };
        }
        state.head = expected.after(batch);
        state.log.insert(state.head.revision, batch.change(state.head.revision));
        if batch.keyring.is_some() {
            state.keyring.clone_from(&batch.keyring);
        }
        Ok(Outcome::Committed)
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let state = self.0.read();
        let is_untrimmed = after >= state.head.revision || state.log.contains_key(&(after + 1));
        let later = state.log.range((Excluded(after), Unbounded)).map(|(_, change)| change.clone());
        Ok(is_untrimmed.then(|| later.take(limit).collect()))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        let log = &mut self.0.write().log;
        *log = log.split_off(&revision.saturating_add(1));
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        Ok(self.0.read().keyring.clone())
    }

    fn info(&self) -> Info {
        let durability = Durability::Volatile("it loses everything when the daemon stops".into());
        Info { durability, ..Info::durable("memory", env!("CARGO_PKG_VERSION")) }
    }
}
