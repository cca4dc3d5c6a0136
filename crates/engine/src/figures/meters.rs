//! How long requests take, and how often the cache has what they read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use memoryd_protocol::{CacheUse, Latency, UserId};
use parking_lot::Mutex;

use crate::Engine;
use crate::engine::Core;
use crate::users::User;

/// A percentile is then within 4%, and an operation's histogram takes about 2 KB.
const SIGNIFICANT_DIGITS: u8 = 1;

/// The times of one operation.
#[derive(Clone)]
pub struct Distribution {
    micros: Histogram<u64>,
    pub total: Duration,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { micros: Histogram::new(SIGNIFICANT_DIGITS).expect("it takes 0 to 5"), total: Duration::ZERO }
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// Exact for a power of two.
    pub fn count_below(&self, micros: u64) -> u64 {
        self.micros.count_between(0, micros - 1)
    }

    fn quantile_ms(&self, quantile: f64) -> f64 {
        self.micros.median_equivalent(self.micros.value_at_quantile(quantile)) as f64 / 1000.0
    }
}

#[derive(Default)]
pub struct Meters {
    operations: Mutex<BTreeMap<&'static str, Distribution>>,
    cache_hits: AtomicU64,
    cache_misses: AtomicU64,
}

impl Meters {
    fn record(&self, op: &'static str, took: Duration) {
        let mut operations = self.operations.lock();
        let times = operations.entry(op).or_default();
        times.micros.record(took.as_micros() as u64).ok();
        times.total += took;
    }

    pub(super) fn latencies(&self) -> Vec<Latency> {
        let describe = |(&op, times): (&&str, &Distribution)| Latency {
            op: op.into(),
            count: times.count(),
            mean_ms: (times.total.as_micros() as f64 / times.count().max(1) as f64).round() / 1000.0,
            median_ms: times.quantile_ms(0.5),
            p99_ms: times.quantile_ms(0.99),
        };
        let operations = self.operations.lock().clone();
        operations.iter().map(describe).collect()
    }

    pub(super) fn cache_use(&self) -> CacheUse {
        let [hits, misses] = [&self.cache_hits, &self.cache_misses].map(|it| it.load(Ordering::Relaxed));
        CacheUse { hits, misses, hit_rate: (hits + misses > 0).then(|| hits as f64 / (hits + misses) as f64) }
    }
}

/// Counts a request when it is dropped.
pub struct Stopwatch {
    core: Arc<Core>,
    op: &'static str,
    user: UserId,
    started: Instant,
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let took = self.started.elapsed();
        self.core.meters.record(self.op, took);
        self.core.users.peek(&self.user).inspect(|user| user.meters.record(self.op, took));
    }
}

impl Core {
    pub fn collects_figures(&self) -> bool {
        self.tuning.read().config.collect_figures
    }

    pub fn note_cache_use(&self, user: &User, is_hit: bool) {
        for meters in [&self.meters, &user.meters].into_iter().filter(|_| self.collects_figures()) {
            if is_hit { &meters.cache_hits } else { &meters.cache_misses }.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Engine {
    pub fn stopwatch(&self, op: &'static str, user: &UserId, started: Instant) -> Option<Stopwatch> {
        let core = self.core.collects_figures().then(|| Arc::clone(&self.core))?;
        Some(Stopwatch { core, op, user: user.clone(), started })
    }

    /// Of the whole daemon, by operation.
    pub fn distributions(&self) -> BTreeMap<&'static str, Distribution> {
        self.core.meters.operations.lock().clone()
    }
}
