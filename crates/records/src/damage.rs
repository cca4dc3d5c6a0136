//! The records of a store that have failed to open.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use memoryd_protocol::FullKey;
use memoryd_store::Bytes;
use parking_lot::Mutex;

/// The most records that are remembered. Later ones are still passed over, but not reported.
const MAX_RECORDS: usize = 100_000;

/// A record is listed from the first read that fails until a commit replaces or deletes it.
#[derive(Default)]
pub struct DamagedRecords {
    /// Each record's backend key. A memory's own key is known only if the index had the memory.
    records: Mutex<BTreeMap<Bytes, Option<FullKey>>>,
    failures: AtomicU64,
}

impl DamagedRecords {
    pub fn add(&self, key: Bytes) {
        let mut records = self.records.lock();
        if records.len() < MAX_RECORDS {
            records.entry(key).or_default();
        }
        self.failures.fetch_add(1, Ordering::SeqCst);
    }

    /// Returns how many reads have failed so far.
    #[inline]
    pub fn failures(&self) -> u64 {
        self.failures.load(Ordering::SeqCst)
    }

    pub fn remove<'a>(&self, keys: impl IntoIterator<Item = &'a Bytes>) {
        if self.failures() > 0 {
            let mut records = self.records.lock();
            keys.into_iter().for_each(|key| drop(records.remove(key)));
        }
    }

    pub fn contains(&self, key: &Bytes) -> bool {
        self.failures() > 0 && self.records.lock().contains_key(key)
    }

    pub fn set_memory_key(&self, key: &Bytes, memory_key: Option<FullKey>) {
        if let Some(known) = self.records.lock().get_mut(key) {
            *known = memory_key;
        }
    }

    /// Returns the records whose backend keys start with `prefix`.
    pub fn under(&self, prefix: &[u8]) -> Vec<(Bytes, Option<FullKey>)> {
        let records = self.records.lock();
        let within = records.range(Bytes::from(prefix)..).take_while(|(key, _)| key.starts_with(prefix));
        within.map(|(key, memory_key)| (key.clone(), memory_key.clone())).collect()
    }
}
