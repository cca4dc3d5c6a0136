//! Keeps the daemon's RAM under its limit, by dropping the cache and the indexes of idle users.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use memoryd_protocol::{Result, UserId};

use crate::runtime::blocking;
use crate::save_usage::save_usage;
use crate::state::DbState;
use crate::users::registry::UserRegistry;
use crate::writers::Writers;

const MAX_IDLE: Duration = Duration::from_secs(30 * 60);
/// Above this many loaded users, the longest idle are evicted early.
const MAX_LOADED: usize = 1024;
/// Under steady pressure, evictions are logged this often.
const LOG_EVERY: Duration = Duration::from_secs(60);
/// Each time RAM use grows by this much, the allocator is asked to return its free memory to the system.
const RELEASE_STEP_MB: u64 = 4;

pub fn resident_mb() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64 >> 20)
}

pub(crate) struct Evictor {
    users: Arc<UserRegistry>,
    release_memory: fn(),
    /// Lets one eviction run at a time. The value is the time at which an eviction was last logged.
    running: tokio::sync::Mutex<Option<Instant>>,
    /// The RAM in use when the allocator last returned its free memory.
    baseline_mb: Arc<AtomicU64>,
}

impl Evictor {
    pub fn new(users: Arc<UserRegistry>, release_memory: fn()) -> Self {
        Self { users, release_memory, running: Default::default(), baseline_mb: Arc::default() }
    }

    pub async fn evict(&self, db: &Arc<DbState>, writers: &Writers, needed_mb: u64) -> Result<()> {
        let mut last_logged = self.running.lock().await;
        let idle = self.users.idle(MAX_IDLE);
        let excess = self.users.count().saturating_sub(MAX_LOADED);
        let unwanted =
            idle.iter().take_while(|(last_used, _)| last_used.elapsed() > MAX_IDLE).count().max(excess);
        let mut idle = idle.into_iter().map(|(_, id)| id);
        for id in idle.by_ref().take(unwanted) {
            self.evict_user(db, writers, id).await?;
        }

        let threshold_mb = db.settings.config().values.threshold_mb().saturating_sub(needed_mb);
        let Some((before_mb, mut after_mb)) = self.trim_cache(db, threshold_mb).await? else { return Ok(()) };
        let mut indexes = 0;
        while let Some(id) = idle.next().filter(|_| after_mb > threshold_mb) {
            after_mb = self.evict_user(db, writers, id).await?;
            indexes += 1;
        }
        if last_logged.is_none_or(|logged| logged.elapsed() > LOG_EVERY) {
            tracing::info!(
                before_mb,
                after_mb,
                threshold_mb,
                indexes,
                "evicted the cache and idle indexes to free RAM"
            );
            *last_logged = Some(Instant::now());
        }
        Ok(())
    }

    /// Above the threshold, clears the cache and returns the RAM in use before and after.
    async fn trim_cache(&self, db: &Arc<DbState>, threshold_mb: u64) -> Result<Option<(u64, u64)>> {
        let before_mb = resident_mb();
        let has_grown =
            before_mb >= self.baseline_mb.fetch_min(before_mb, Ordering::Relaxed) + RELEASE_STEP_MB;
        // An idle daemon checks this every second, and must wake no other thread for it.
        if before_mb <= threshold_mb && !has_grown && !db.cache.may_have_expired() {
            return Ok(None);
        }
        let db = Arc::clone(db);
        let baseline_mb = Arc::clone(&self.baseline_mb);
        let release_memory = self.release_memory;
        blocking(move || {
            if before_mb <= threshold_mb {
                db.cache.remove_expired();
                if has_grown {
                    release_memory();
                    baseline_mb.store(resident_mb(), Ordering::Relaxed);
                }
                return Ok(None);
            }
            db.cache.clear();
            release_memory();
            Ok(Some((before_mb, resident_mb())))
        })
        .await
    }

    /// Returns the RAM in use afterwards.
    async fn evict_user(&self, db: &Arc<DbState>, writers: &Writers, id: UserId) -> Result<u64> {
        if let Some(user) = self.users.peek(&id) {
            // On a full disk the use counts are lost, but the RAM must still be freed.
            save_usage(db, writers, &user).await.ok();
        }
        let users = Arc::clone(&self.users);
        let release_memory = self.release_memory;
        blocking(move || {
            users.remove_unless_held(&id);
            release_memory();
            Ok(resident_mb())
        })
        .await
    }
}
