//! The memories opened last, so that reading one again costs no decryption.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use lru::LruCache;
use memoryd_index::Pick;
use memoryd_protocol::{Packed, UserId};
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;

use crate::Config;
use crate::read::Attempt;
use crate::record::Record;

/// What decoding, the cache and the allocator add to each entry.
const OVERHEAD_BYTES: usize = 512;
/// Records are quick to open again, so they get one part in this many, and large values the rest.
const RECORDS_PART: u64 = 8;

/// An entry is for one version of a memory, so it can be unwanted but never wrong.
type Key = (UserId, Pick);

fn size_of_record(record: &Record) -> u64 {
    (record.memory.wire_size() + OVERHEAD_BYTES) as u64
}

/// A plain list, since a recall adds ten records and moka takes longer to add one than the store to read it.
struct Records {
    by_use: LruCache<Key, (Instant, Arc<Record>), RandomState>,
    bytes: u64,
}

impl Records {
    fn remove(&mut self, key: &Key) {
        self.bytes -= self.by_use.pop(key).map_or(0, |(_, record)| size_of_record(&record));
    }

    fn evict_while(&mut self, is_unwanted: impl Fn(u64, Instant) -> bool) {
        while self.by_use.peek_lru().is_some_and(|(_, (opened_at, _))| is_unwanted(self.bytes, *opened_at)) {
            self.bytes -= self.by_use.pop_lru().map_or(0, |(_, (_, record))| size_of_record(&record));
        }
    }
}

pub struct Cache {
    records: Mutex<Records>,
    most_record_bytes: u64,
    ttl: Duration,
    values: moka::sync::Cache<Key, Packed>,
}

impl Cache {
    pub fn new(config: &Config) -> Self {
        let most_record_bytes = (config.cache_mb << 20) / RECORDS_PART;
        let values = moka::sync::Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity((config.cache_mb << 20) - most_record_bytes)
            .weigher(|_, value: &Packed| (value.size() + OVERHEAD_BYTES) as u32)
            .time_to_live(config.cache_ttl);
        let records =
            Mutex::new(Records { by_use: LruCache::unbounded_with_hasher(RandomState::default()), bytes: 0 });
        Self { records, most_record_bytes, ttl: config.cache_ttl, values: values.build() }
    }

    /// Whether it lacks the record, and could hold it.
    pub fn wants(&self, user: &UserId, pick: Pick) -> bool {
        self.most_record_bytes > 0 && !self.records.lock().by_use.contains(&(user.clone(), pick))
    }

    pub fn record(
        &self,
        user: &UserId,
        pick: Pick,
        open: impl FnOnce() -> Attempt<Record>,
    ) -> Attempt<Arc<Record>> {
        let (key, now) = ((user.clone(), pick), Instant::now());
        if let Some((_, record)) = self.records.lock().by_use.get(&key).filter(|(at, _)| now - *at < self.ttl)
        {
            return Ok(Arc::clone(record));
        }
        let (record, mut records) = (Arc::new(open()?), self.records.lock());
        records.remove(&key);
        records.bytes += size_of_record(&record);
        records.by_use.put(key, (now, Arc::clone(&record)));
        records.evict_while(|bytes, _| bytes > self.most_record_bytes);
        Ok(record)
    }

    /// Readers who ask at the same time wait for one `open`, and share what it gives.
    pub fn large_value(
        &self,
        user: &UserId,
        pick: Pick,
        open: impl FnOnce() -> Attempt<Packed>,
    ) -> Attempt<Packed> {
        let value = self.values.try_get_with((user.clone(), pick), open).map_err(Arc::unwrap_or_clone);
        // moka evicts after every so many entries, which of these would be far past its size.
        self.values.run_pending_tasks();
        value
    }

    pub fn remove(&self, user: &UserId, pick: Pick) {
        let key = (user.clone(), pick);
        self.records.lock().remove(&key);
        self.values.invalidate(&key);
    }

    pub fn clear(&self) {
        self.records.lock().evict_while(|_, _| true);
        self.values.invalidate_all();
        self.tidy();
    }

    /// Frees the entries that are past their time or the size.
    pub fn tidy(&self) {
        self.records.lock().evict_while(|_, opened_at| opened_at.elapsed() >= self.ttl);
        self.values.run_pending_tasks();
    }

    pub fn bytes(&self) -> u64 {
        self.tidy();
        self.records.lock().bytes + self.values.weighted_size()
    }
}
