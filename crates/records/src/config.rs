//! The daemon's settings that the engine follows.

use std::time::Duration;

use memoryd_protocol::{Digest, Millis, Quota, Tier};
use memoryd_seal::Compression;

use crate::clock::HOUR_MS;

/// How long each tier keeps a memory after its last write. `None` means forever.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Retention([Option<Millis>; 4]);

impl Retention {
    pub fn of(&self, tier: Tier) -> Option<Millis> {
        self.0[tier as usize]
    }

    pub fn set(&mut self, tier: Tier, retention_ms: Option<Millis>) {
        self.0[tier as usize] = retention_ms;
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    pub retention: Retention,
    pub compression: Compression,
    pub cache_mb: u64,
    pub cache_ttl: Duration,
    pub memory_limit_mb: u64,
    /// The fraction of the RAM limit above which the cache and idle indexes are dropped.
    pub gc_threshold: f64,
    /// Whether a persistent tier may be placed on a volatile backend.
    pub allow_volatile: bool,
    pub require_token: bool,
    /// Whether requests are timed, and counted by the hour.
    pub collect_figures: bool,
    /// The quota of users who have none of their own.
    pub quota: Quota,
}

impl Config {
    pub fn threshold_mb(&self) -> u64 {
        (self.memory_limit_mb as f64 * self.gc_threshold) as u64
    }
}

/// The configuration in force. Pending work stores the digests, to tell when those settings have changed.
pub struct LiveConfig {
    pub values: Config,
    pub retention_digest: Digest,
    pub compression_digest: Digest,
}

impl From<Config> for LiveConfig {
    fn from(config: Config) -> Self {
        Self {
            retention_digest: Digest::of(&config.retention),
            compression_digest: Digest::of(&config.compression),
            values: config,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            retention: Retention([Some(HOUR_MS), None, None, None]),
            compression: Compression::default(),
            cache_mb: 32,
            cache_ttl: Duration::from_secs(300),
            memory_limit_mb: 512,
            gc_threshold: 0.8,
            allow_volatile: false,
            require_token: false,
            collect_figures: true,
            quota: Quota::default(),
        }
    }
}
