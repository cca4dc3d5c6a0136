//! Scans a user's records to count and measure them, and caches the result until they change.
//!
//! Running totals would slow down every write, for figures that are rarely requested.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use memoryd_db::{Db, User};
use memoryd_protocol::{Code, Digest, Id, Kind, KindCounts, Millis, Result, Tier, TierCounts, UserId, frame};
use memoryd_records::{Record, RecordKind, UserRecords, daemon_stopping};
use memoryd_seal::RECORD_OVERHEAD_BYTES;
use parking_lot::Mutex;

/// A request waits this long for the scan, which then continues in the background.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// A user with more bytes than this is not scanned again for `REST_FACTOR` times the duration of the last
/// scan.
const QUICK_BYTES: u64 = 4 << 20;
const REST_FACTOR: u32 = 50;

/// Counts of the visible memories.
#[derive(Clone, Default)]
pub struct MemoryCounts {
    pub memories: u64,
    pub tiers: TierCounts,
    pub kinds: KindCounts,
    pub unembedded: u64,
}

impl MemoryCounts {
    pub fn of(db: &Db, user: &User) -> Self {
        let index = user.index();
        let visible = index.table().visible(db.clock().now());
        let mut counts = Self { unembedded: index.unembedded(&visible).len(), ..Self::default() };
        for row in index.table().rows(&visible) {
            counts.count(row.tier, row.kind);
        }
        counts
    }

    fn count(&mut self, tier: Tier, kind: Kind) {
        self.memories += 1;
        *self.tiers.of(tier) += 1;
        *self.kinds.of(kind) += 1;
    }

    fn add(&mut self, other: &Self) {
        self.memories += other.memories;
        self.unembedded += other.unembedded;
        for (tier, count) in other.tiers.each() {
            *self.tiers.of(tier) += count;
        }
        for (kind, count) in other.kinds.each() {
            *self.kinds.of(kind) += count;
        }
    }
}

#[derive(Clone, Default)]
pub struct SizeStats {
    pub counts: MemoryCounts,
    pub stored_bytes: u64,
    pub saved_bytes: u64,
    /// The time at which the next memory becomes hidden, which makes these figures stale.
    holds_until: Option<Millis>,
}

impl SizeStats {
    pub fn add(&mut self, other: &Self) {
        self.counts.add(&other.counts);
        self.stored_bytes += other.stored_bytes;
        self.saved_bytes += other.saved_bytes;
    }

    /// Adds a record's sizes, and returns its unsealed bytes. A damaged record is left for `verify` to
    /// report.
    fn measure(
        &mut self,
        user_records: &UserRecords<'_>,
        kind: RecordKind,
        id: Id,
        sealed: &[u8],
    ) -> Option<Vec<u8>> {
        self.stored_bytes += sealed.len() as u64;
        let plain = user_records.unseal(kind, id, sealed).ok()?;
        self.saved_bytes += (plain.len() + RECORD_OVERHEAD_BYTES).saturating_sub(sealed.len()) as u64;
        Some(plain)
    }
}

/// What the figures depend on: each store's last change, compression and retention.
type Basis = Vec<Option<(u64, Option<Digest>, Digest)>>;

struct CachedStats {
    stats: SizeStats,
    basis: Basis,
    rests_until: Instant,
}

#[derive(Clone, Default)]
pub struct SizeStatsCache {
    /// Holds one entry for each user who has been measured and still has records.
    cached: Arc<Mutex<HashMap<UserId, CachedStats>>>,
    disk_bytes: Arc<Mutex<Option<u64>>>,
    running: Arc<tokio::sync::Mutex<()>>,
}

impl SizeStatsCache {
    /// Measures the users whose figures are out of date. Returns whether that finished in time.
    pub async fn refresh(&self, db: &Db, users: Vec<UserId>, with_disk: bool) -> bool {
        let cache = self.clone();
        let measure = async {
            let running = Arc::clone(&self.running).lock_owned().await;
            // The lock moves into the blocking work, which goes on after a timeout.
            db.blocking(move |db| measure_all(db, &cache, &users, with_disk).inspect(|()| drop(running)))
                .await
        };
        tokio::time::timeout(MAX_WAIT, measure).await.is_ok_and(|measured| measured.is_ok())
    }

    pub fn last_of(&self, user: &UserId) -> SizeStats {
        self.cached.lock().get(user).map(|cached| cached.stats.clone()).unwrap_or_default()
    }

    pub fn disk_bytes(&self) -> Option<u64> {
        *self.disk_bytes.lock()
    }
}

fn basis_of(db: &Db, user: &UserId) -> Basis {
    let in_each_store = db.stores().iter().map(|store| store.pending_work(user));
    let retention = db.settings().config().retention_digest;
    in_each_store
        .map(|pending_work| pending_work.map(|it| (it.last_change, it.compression, retention)))
        .collect()
}

fn measure_if_due(db: &Db, cache: &SizeStatsCache, user: &UserId) -> Result<()> {
    let basis = basis_of(db, user);
    let started = Instant::now();
    let now = db.clock().now();
    let is_good = |cached: &CachedStats| {
        let is_current = cached.basis == basis && cached.stats.holds_until.is_none_or(|until| now < until);
        is_current || (cached.stats.stored_bytes > QUICK_BYTES && started < cached.rests_until)
    };
    if basis.iter().all(Option::is_none) || cache.cached.lock().get(user).is_some_and(is_good) {
        return Ok(());
    }
    let stats = measure_user(db, user, now)?;
    let rests_until = started + started.elapsed() * REST_FACTOR;
    cache.cached.lock().insert(user.clone(), CachedStats { stats, basis, rests_until });
    Ok(())
}

fn measure_user(db: &Db, user: &UserId, now: Millis) -> Result<SizeStats> {
    let mut stats = SizeStats::default();
    let policy = db.read_policy(user)?;
    let check_running = || if db.stopping().is_cancelled() { Err(daemon_stopping()) } else { Ok(()) };
    for store in db.stores().iter() {
        let user_records = store.user_records(user);
        let has_backlog = store.pending_work(user).is_some_and(|pending_work| pending_work.has_backlog);
        let mut unembedded = HashSet::default();
        user_records.each_sealed(RecordKind::Fields, |id, sealed| {
            let plain = stats.measure(&user_records, RecordKind::Fields, id, sealed);
            let row = plain.and_then(|it| frame::from_bytes::<Record>(&it).ok()).map(|it| it.row(&policy));
            if let Some(row) = row.filter(|row| row.is_visible(now)) {
                stats.counts.count(row.tier, row.kind);
                stats.holds_until = stats.holds_until.into_iter().chain(row.derived.hidden_at).min();
                unembedded.extend(row.derived.embeds.filter(|_| has_backlog).map(|_| id));
            }
            check_running()
        })?;
        user_records.each_sealed(RecordKind::LargeValue, |id, sealed| {
            stats.measure(&user_records, RecordKind::LargeValue, id, sealed);
            check_running()
        })?;
        if !unembedded.is_empty() {
            user_records.each_sealed(RecordKind::Vectors, |id, _| {
                unembedded.remove(&id);
                check_running()
            })?;
        }
        stats.counts.unembedded += unembedded.len() as u64;
    }
    Ok(stats)
}

fn measure_all(db: &Db, cache: &SizeStatsCache, users: &[UserId], with_disk: bool) -> Result<()> {
    cache.cached.lock().retain(|user, _| db.stores().iter().any(|it| it.pending_work(user).is_some()));
    if with_disk {
        let total = db.stores().stored_bytes()?;
        *cache.disk_bytes.lock() = Some(total);
    }
    users.iter().try_for_each(|user| match measure_if_due(db, cache, user) {
        // One user's damage must not keep the others from being counted.
        Err(error) if error.code == Code::Corrupt => Ok(()),
        other => other,
    })
}
