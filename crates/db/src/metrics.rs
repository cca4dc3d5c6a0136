//! Counts request latencies and cache hits.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hdrhistogram::Histogram;
use memoryd_protocol::{CacheUse, Latency};
use parking_lot::Mutex;

/// A percentile is then within 4%, and an operation's histogram takes about 2 KB.
const SIGNIFICANT_DIGITS: u8 = 1;

/// The latencies of one operation.
#[derive(Clone)]
pub struct Distribution {
    micros: Histogram<u64>,
    pub total: Duration,
}

impl Default for Distribution {
    fn default() -> Self {
        Self {
            micros: Histogram::new(SIGNIFICANT_DIGITS).expect("0 to 5 digits are valid"),
            total: Duration::ZERO,
        }
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// The count is exact if `micros` is a power of two.
    pub fn count_below(&self, micros: u64) -> u64 {
        self.micros.count_between(0, micros - 1)
    }

    fn quantile_ms(&self, quantile: f64) -> f64 {
        self.micros.median_equivalent(self.micros.value_at_quantile(quantile)) as f64 / 1000.0
    }
}

#[derive(Default)]
pub struct LatencyMetrics {
    operations: Mutex<BTreeMap<&'static str, Distribution>>,
    cache_hits: AtomicU64,
    cache_misses: AtomicU64,
}

impl LatencyMetrics {
    pub fn distributions(&self) -> BTreeMap<&'static str, Distribution> {
        self.operations.lock().clone()
    }

    pub(crate) fn count_cache_use(&self, is_hit: bool) {
        let counter = if is_hit { &self.cache_hits } else { &self.cache_misses };
        counter.fetch_add(1, Ordering::Relaxed);
    }

    pub fn record(&self, op: &'static str, took: Duration) {
        let mut operations = self.operations.lock();
        let times = operations.entry(op).or_default();
        times.micros.record(took.as_micros() as u64).ok();
        times.total += took;
    }

    pub fn latencies(&self) -> Vec<Latency> {
        let describe = |(&op, times): (&&str, &Distribution)| Latency {
            op: op.into(),
            count: times.count(),
            mean_ms: (times.total.as_micros() as f64 / times.count().max(1) as f64).round() / 1000.0,
            median_ms: times.quantile_ms(0.5),
            p99_ms: times.quantile_ms(0.99),
        };
        self.distributions().iter().map(describe).collect()
    }

    pub fn cache_use(&self) -> CacheUse {
        let [hits, misses] = [&self.cache_hits, &self.cache_misses].map(|it| it.load(Ordering::Relaxed));
        CacheUse { hits, misses, hit_rate: (hits + misses > 0).then(|| hits as f64 / (hits + misses) as f64) }
    }
}
