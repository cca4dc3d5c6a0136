//! The memories opened last, so that reading one again costs no decryption.

use std::sync::Arc;

use memoryd_index::Pick;
use memoryd_protocol::{Packed, UserId};
use moka::policy::EvictionPolicy;

use crate::Config;
use crate::read::Attempt;
use crate::record::Record;

/// What the cache and the allocator add to each entry.
const OVERHEAD_BYTES: usize = 512;

#[derive(Clone)]
pub enum Opened {
    Fields(Arc<Record>),
    LargeValue(Packed),
}

/// An entry is for one version of a memory, so it can be unwanted but never wrong.
pub struct Cache(moka::sync::Cache<(UserId, Pick, bool), Opened>);

impl Cache {
    pub fn new(config: &Config) -> Self {
        let size = |opened: &Opened| match opened {
            Opened::Fields(record) => record.memory.wire_size(),
            Opened::LargeValue(value) => value.size(),
        };
        let cache = moka::sync::Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(config.cache_mb << 20)
            .weigher(move |_, opened| (size(opened) + OVERHEAD_BYTES) as u32)
            .time_to_live(config.cache_ttl);
        Self(cache.build())
    }

    /// Readers who ask at the same time wait for one `open`, and share what it gives.
    pub fn get(
        &self,
        user: &UserId,
        pick: Pick,
        large_value: bool,
        open: impl FnOnce() -> Attempt<Opened>,
    ) -> Attempt<Opened> {
        let opened =
            self.0.try_get_with((user.clone(), pick, large_value), open).map_err(Arc::unwrap_or_clone);
        if large_value {
            // The cache evicts after every so many entries, which of these would be far past its size.
            self.tidy();
        }
        opened
    }

    pub fn remove(&self, user: &UserId, pick: Pick) {
        for large_value in [false, true] {
            self.0.invalidate(&(user.clone(), pick, large_value));
        }
    }

    pub fn clear(&self) {
        self.0.invalidate_all();
        self.tidy();
    }

    /// Frees the entries that are past their time or the size.
    pub fn tidy(&self) {
        self.0.run_pending_tasks();
    }

    pub fn bytes(&self) -> u64 {
        self.tidy();
        self.0.weighted_size()
    }
}
