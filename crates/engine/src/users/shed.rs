//! Keeps the daemon's RAM under its limit, by dropping what can be built again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use memoryd_protocol::{Result, UserId};

use crate::Engine;
use crate::failure::blocking;

const IDLE: Duration = Duration::from_secs(30 * 60);
/// Beyond this many, the longest idle are dropped early.
const MOST_LOADED: usize = 1024;
/// Under steady pressure, shedding is logged this often.
const LOG_EVERY: Duration = Duration::from_secs(60);

/// After each growth by this much, the allocator gives back what a burst of work has left free.
const RELEASE_STEP_MB: u64 = 4;

pub fn resident_mb() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64 >> 20)
}

impl Engine {
    /// The users that nobody holds, longest idle first.
    ///
    /// The one used last is never among them: an index too large for the limit is still better kept
    /// than loaded for every request.
    fn idle_users(&self) -> Vec<(Instant, UserId)> {
        let seats = self.core.users.seats.lock();
        let latest = seats.values().map(|seat| seat.last_used).max();
        let idle = seats.iter().filter(|(_, seat)| {
            !seat.is_held() && (Some(seat.last_used) != latest || seat.last_used.elapsed() > IDLE)
        });
        let mut idle: Vec<_> = idle.map(|(id, seat)| (seat.last_used, id.clone())).collect();
        idle.sort_unstable_by_key(|(last_used, _)| *last_used);
        idle
    }

    /// Gives the RAM in use afterwards.
    async fn unload(&self, id: UserId) -> Result<u64> {
        if let Some(user) = self.core.users.peek(&id) {
            // With a full disk the counts are lost, and the RAM is freed all the same.
            self.save_usage(&user).await.ok();
        }
        let core = Arc::clone(&self.core);
        blocking(move || {
            let mut seats = core.users.seats.lock();
            let gone = seats.get(&id).is_some_and(|seat| !seat.is_held()).then(|| seats.remove(&id));
            drop(seats);
            drop(gone);
            (core.release_memory)();
            Ok(resident_mb())
        })
        .await
    }

    /// Makes room for the model, if it is about to be loaded.
    pub(crate) async fn make_room_for_model(&self) -> Result<()> {
        match self.core.embedder.mb_to_load() {
            0 => Ok(()),
            needed_mb => self.shed(needed_mb).await,
        }
    }

    /// Runs every second, and before anything large is loaded, with `needed_mb` for its size if known.
    pub(crate) async fn shed(&self, needed_mb: u64) -> Result<()> {
        let mut last_logged = self.core.users.shedding.lock().await;
        let idle = self.idle_users();
        let excess = self.core.users.seats.lock().len().saturating_sub(MOST_LOADED);
        let unwanted =
            idle.iter().take_while(|(last_used, _)| last_used.elapsed() > IDLE).count().max(excess);
        let mut idle = idle.into_iter().map(|(_, id)| id);
        for id in idle.by_ref().take(unwanted) {
            self.unload(id).await?;
        }

        let threshold_mb = self.core.tuning().config.threshold_mb().saturating_sub(needed_mb);
        let core = Arc::clone(&self.core);
        let measure = blocking(move || {
            let before_mb = resident_mb();
            if before_mb <= threshold_mb {
                core.cache.tidy();
                if before_mb >= core.users.settled_mb.load(Ordering::Relaxed) + RELEASE_STEP_MB {
                    (core.release_memory)();
                    core.users.settled_mb.store(resident_mb(), Ordering::Relaxed);
                }
                core.users.settled_mb.fetch_min(before_mb, Ordering::Relaxed);
                return Ok(None);
            }
            core.cache.clear();
            (core.release_memory)();
            Ok(Some((before_mb, resident_mb())))
        });
        let Some((before_mb, mut after_mb)) = measure.await? else { return Ok(()) };
        let mut indexes = 0;
        while let Some(id) = idle.next().filter(|_| after_mb > threshold_mb) {
            after_mb = self.unload(id).await?;
            indexes += 1;
        }
        if last_logged.is_none_or(|logged| logged.elapsed() > LOG_EVERY) {
            tracing::info!(
                before_mb,
                after_mb,
                threshold_mb,
                indexes,
                "shed the cache and idle indexes to free RAM"
            );
            *last_logged = Some(Instant::now());
        }
        Ok(())
    }
}
