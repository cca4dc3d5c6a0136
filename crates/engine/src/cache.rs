//! The memories opened last, so that reading one again costs no decryption.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use lru::LruCache;
use memoryd_index::VersionRef;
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
type Key = (UserId, VersionRef);

fn size_of_record(record: &Record) -> u64 {
    (record.memory.wire_size() + OVERHEAD_BYTES) as u64
}

struct Entry {
    record: Arc<Record>,
    opened_at: Instant,
    /// It was fetched ahead, so that its first use is no hit.
    is_unused: bool,
}

/// A plain list, since a recall adds ten records and moka takes longer to add one than the store to read it.
struct Records {
    by_use: LruCache<Key, Entry, RandomState>,
    bytes: u64,
}

impl Records {
    fn remove(&mut self, key: &Key) {
        self.bytes -= self.by_use.pop(key).map_or(0, |entry| size_of_record(&entry.record));
    }

    fn evict_while(&mut self, is_unwanted: impl Fn(u64, Instant) -> bool) {
        while self.by_use.peek_lru().is_some_and(|(_, entry)| is_unwanted(self.bytes, entry.opened_at)) {
            self.bytes -= self.by_use.pop_lru().map_or(0, |(_, entry)| size_of_record(&entry.record));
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
    pub fn wants(&self, user: &UserId, pick: VersionRef) -> bool {
        self.most_record_bytes > 0 && !self.records.lock().by_use.contains(&(user.clone(), pick))
    }

    /// With whether that was a hit.
    pub fn record(
        &self,
        user: &UserId,
        pick: VersionRef,
        open: impl FnOnce() -> Attempt<Record>,
    ) -> Attempt<(Arc<Record>, bool)> {
        let key = (user.clone(), pick);
        if let Some(entry) =
            self.records.lock().by_use.get_mut(&key).filter(|it| it.opened_at.elapsed() < self.ttl)
        {
            return Ok((Arc::clone(&entry.record), !std::mem::take(&mut entry.is_unused)));
        }
        let record = Arc::new(open()?);
        self.insert(key, Arc::clone(&record), false);
        Ok((record, false))
    }

    pub fn add_ahead(&self, user: &UserId, record: Record) {
        self.insert((user.clone(), record.version_ref()), Arc::new(record), true);
    }

    fn insert(&self, key: Key, record: Arc<Record>, is_unused: bool) {
        let mut records = self.records.lock();
        records.remove(&key);
        records.bytes += size_of_record(&record);
        records.by_use.put(key, Entry { record, opened_at: Instant::now(), is_unused });
        records.evict_while(|bytes, _| bytes > self.most_record_bytes);
    }

    /// Readers who ask at the same time wait for one `open`, and share what it gives.
    pub fn large_value(
        &self,
        user: &UserId,
        pick: VersionRef,
        open: impl FnOnce() -> Attempt<Packed>,
    ) -> Attempt<Packed> {
        let value = self.values.try_get_with((user.clone(), pick), open).map_err(Arc::unwrap_or_clone);
        // moka evicts after every so many entries, which of these would be far past its size.
        self.values.run_pending_tasks();
        value
    }

    pub fn remove(&self, user: &UserId, pick: VersionRef) {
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
