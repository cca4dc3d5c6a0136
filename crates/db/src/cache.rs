//! Caches recently opened memories, so that reading one again needs no decryption.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;
use memoryd_index::VersionRef;
use memoryd_protocol::{Packed, UserId};
use memoryd_records::{Config, Record};
use parking_lot::Mutex;

use crate::read_error::ReadResult;

/// The bytes that decoding, the cache and the allocator add to each entry.
const OVERHEAD_BYTES: usize = 512;

/// Records are quick to open again, so they get one part in this many of the cache. Large values get the
/// rest.
const RECORDS_PART: u64 = 8;

/// A key names one version of a memory, so an entry can become useless but never wrong.
type Key = (UserId, VersionRef);

struct CacheEntry<V> {
    value: V,
    bytes: u64,
    opened_at: Instant,
    /// The entry was prefetched, so its first use does not count as a hit.
    is_unused: bool,
}

/// A least-recently-used map that is bounded by size and by age.
struct Lru<V> {
    entries: LruCache<Key, CacheEntry<V>, RandomState>,
    bytes: u64,
    max_bytes: u64,
    ttl: Duration,
}

impl<V> Lru<V> {
    fn new(max_bytes: u64, ttl: Duration) -> Self {
        Self { entries: LruCache::unbounded_with_hasher(RandomState::default()), bytes: 0, max_bytes, ttl }
    }

    fn get(&mut self, key: &Key) -> Option<&mut CacheEntry<V>> {
        self.entries.get_mut(key).filter(|entry| entry.opened_at.elapsed() < self.ttl)
    }

    fn insert(&mut self, key: Key, value: V, size: usize, is_unused: bool) {
        let bytes = (size + OVERHEAD_BYTES) as u64;
        self.remove(&key);
        if bytes <= self.max_bytes {
            self.bytes += bytes;
            self.entries.put(key, CacheEntry { value, bytes, opened_at: Instant::now(), is_unused });
            self.evict_while(|lru, _| lru.bytes > lru.max_bytes);
        }
    }

    fn remove(&mut self, key: &Key) {
        self.bytes -= self.entries.pop(key).map_or(0, |entry| entry.bytes);
    }

    fn evict_while(&mut self, should_evict: impl Fn(&Self, &CacheEntry<V>) -> bool) {
        while self.entries.peek_lru().is_some_and(|(_, entry)| should_evict(self, entry)) {
            self.bytes -= self.entries.pop_lru().map_or(0, |(_, entry)| entry.bytes);
        }
    }

    /// Scans every entry, because one that was used recently may still be too old.
    fn remove_all_expired(&mut self) {
        let now = Instant::now();
        let expired = self.entries.iter().filter(|(_, entry)| now - entry.opened_at >= self.ttl);
        for key in expired.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove(&key);
        }
    }
}

struct LargeValues {
    cached: Lru<Packed>,
    /// The values that are being opened, at most one for each running read.
    opening: HashMap<Key, Arc<OnceLock<ReadResult<Packed>>>>,
}

pub(crate) struct Cache {
    records: Mutex<Lru<Arc<Record>>>,
    holds_records: bool,
    values: Mutex<LargeValues>,
}

impl Cache {
    pub fn new(config: &Config) -> Self {
        let bytes = config.cache_mb << 20;
        let record_bytes = bytes / RECORDS_PART;
        let cached = Lru::new(bytes - record_bytes, config.cache_ttl);
        Self {
            records: Mutex::new(Lru::new(record_bytes, config.cache_ttl)),
            holds_records: record_bytes > 0,
            values: Mutex::new(LargeValues { cached, opening: HashMap::default() }),
        }
    }

    /// Returns whether the cache lacks the record and is enabled.
    pub fn wants(&self, user: &UserId, version_ref: VersionRef) -> bool {
        self.holds_records && !self.records.lock().entries.contains(&(user.clone(), version_ref))
    }

    /// Returns the record, and whether it was a cache hit.
    pub fn record(
        &self,
        user: &UserId,
        version_ref: VersionRef,
        open: impl FnOnce() -> ReadResult<Record>,
    ) -> ReadResult<(Arc<Record>, bool)> {
        let key = (user.clone(), version_ref);
        if let Some(entry) = self.records.lock().get(&key) {
            return Ok((Arc::clone(&entry.value), !std::mem::take(&mut entry.is_unused)));
        }
        let record = Arc::new(open()?);
        self.insert_record(key, Arc::clone(&record), false);
        Ok((record, false))
    }

    pub fn add_prefetched(&self, user: &UserId, record: Record) {
        self.insert_record((user.clone(), record.version_ref()), Arc::new(record), true);
    }

    fn insert_record(&self, key: Key, record: Arc<Record>, is_unused: bool) {
        let size = record.memory.wire_size();
        self.records.lock().insert(key, record, size, is_unused);
    }

    /// Readers that ask for the same value at the same time wait for one `open`, and share its result.
    pub fn large_value(
        &self,
        user: &UserId,
        version_ref: VersionRef,
        open: impl FnOnce() -> ReadResult<Packed>,
    ) -> ReadResult<Packed> {
        let key = (user.clone(), version_ref);
        let mut values = self.values.lock();
        if let Some(entry) = values.cached.get(&key) {
            return Ok(entry.value.clone());
        }
        let opening = Arc::clone(values.opening.entry(key.clone()).or_default());
        drop(values);
        let open_and_cache = || {
            let opened = open();
            let mut values = self.values.lock();
            values.opening.remove(&key);
            if let Ok(value) = &opened {
                values.cached.insert(key, value.clone(), value.size(), false);
            }
            opened
        };
        opening.get_or_init(open_and_cache).clone()
    }

    pub fn remove(&self, user: &UserId, version_ref: VersionRef) {
        let key = (user.clone(), version_ref);
        self.records.lock().remove(&key);
        self.values.lock().cached.remove(&key);
    }

    pub fn clear(&self) {
        self.records.lock().evict_while(|_, _| true);
        self.values.lock().cached.evict_while(|_, _| true);
    }

    /// Returns whether [`Self::remove_expired`] may find anything to remove.
    pub fn may_have_expired(&self) -> bool {
        let records = self.records.lock();
        let has_old_record =
            records.entries.peek_lru().is_some_and(|(_, it)| it.opened_at.elapsed() >= records.ttl);
        drop(records);
        let values = self.values.lock();
        has_old_record || values.cached.bytes > 0 || !values.opening.is_empty()
    }

    pub fn remove_expired(&self) {
        // Records are many and small, so only the least recently used ones are checked.
        self.records.lock().evict_while(|lru, entry| entry.opened_at.elapsed() >= lru.ttl);
        let mut values = self.values.lock();
        values.cached.remove_all_expired();
        // A reader that panicked in `open` has left its entry behind.
        values.opening.retain(|_, opening| Arc::strong_count(opening) > 1);
    }

    pub fn bytes(&self) -> u64 {
        self.remove_expired();
        let record_bytes = self.records.lock().bytes;
        record_bytes + self.values.lock().cached.bytes
    }
}
