//! `stats`. Counts come from the indexes in RAM, and sizes from a scan of the records.

use std::sync::Arc;

use memoryd_db::{Db, LatencyMetrics, resident_mb};
use memoryd_protocol::{Figures, RamInfo, Result, Stats, UserId};

use super::size_stats::{MemoryCounts, SizeStats};
use super::state::Monitor;

/// Loads no index, and answers with the last known figures while a backend is unreachable.
pub async fn stats(db: &Db, monitor: Arc<Monitor>, user: &UserId, stats: Stats) -> Result<Figures> {
    let own = (stats.all_users != Some(true)).then(|| user.clone());
    let users = own.clone().map_or_else(|| db.stores().all_users(), |own| vec![own]);
    let is_measured = monitor.sizes.refresh(db, users.clone(), own.is_none()).await;
    db.blocking(move |db| Ok(collect(db, &monitor, own.as_ref(), &users, !is_measured))).await
}

pub fn ram_info(db: &Db) -> RamInfo {
    let limit_mb = db.settings().config().values.memory_limit_mb;
    RamInfo { resident_mb: resident_mb(), limit_mb, cached_bytes: db.cached_bytes() }
}

/// `own` is `None` for the whole daemon.
fn collect(db: &Db, monitor: &Monitor, own: Option<&UserId>, users: &[UserId], measuring: bool) -> Figures {
    let mut total = SizeStats::default();
    let mut with_memories = 0;
    for id in users {
        let mut stats = monitor.sizes.last_of(id);
        if let Some(user) = db.peek_user(id) {
            stats.counts = MemoryCounts::of(db, &user);
        }
        with_memories += u64::from(stats.counts.memories > 0);
        total.add(&stats);
    }
    let user = own.and_then(|id| db.peek_user(id));
    let no_requests = LatencyMetrics::default();
    let metrics = match (own, &user) {
        (None, _) => db.metrics(),
        (Some(_), Some(user)) => user.metrics(),
        (Some(_), None) => &no_requests,
    };
    let MemoryCounts { memories, tiers, kinds, unembedded } = total.counts;
    Figures {
        user: own.cloned(),
        users: with_memories,
        memories,
        tiers,
        kinds,
        unembedded,
        stored_bytes: total.stored_bytes,
        saved_bytes: total.saved_bytes,
        disk_bytes: monitor.sizes.disk_bytes().filter(|_| own.is_none()),
        measuring,
        ram: ram_info(db),
        operations: metrics.latencies(),
        cache: metrics.cache_use(),
        agents: monitor.connections.agents(own),
        tasks: monitor.tasks.describe(),
        last_backup: db.settings().access().backed_up_at,
        alerts: own.is_none().then(|| monitor.alerts.borrow().clone()),
    }
}
