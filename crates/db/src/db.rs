//! [`Db`], the interface of this crate.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use memoryd_protocol::{Id, Result, UserId};
use memoryd_records::lifetime::GRACE_MS;
use memoryd_records::{
    AccessTable, Clock, Config, GuardedClock, LiveConfig, MasterKeyStore, Policy, Store, StoreMeta,
    StoreSetup, Stores, internal,
};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use crate::activity::Activity;
use crate::cache::Cache;
use crate::commit::committer::Committer;
use crate::commit::lock::CommitGuard;
use crate::commit::pause::{CommitPause, FollowPause, catch_up_all, catch_up_store};
use crate::commit::remote;
use crate::eviction::Evictor;
use crate::metrics::LatencyMetrics;
use crate::pool::Pool;
use crate::quarantine::{self, quarantine_damaged};
use crate::reader::{Reader, spawn_read};
use crate::reindex::refresh_if_outdated;
use crate::runtime::{blocking, in_place, is_own_thread};
use crate::save_snapshot::{SaveMode, save_snapshot};
use crate::save_usage::save_usage;
use crate::settings::Settings;
use crate::state::{DbState, Signals, StoreLocks};
use crate::transaction::txn::Transaction;
use crate::trim::trim_log;
use crate::users::load::load_user;
use crate::users::registry::UserRegistry;
use crate::users::user::{SnapshotLock, User};
use crate::write_lock::WriteLock;
use crate::writer::Dispatch;
use crate::writers::Writers;

/// The most requests that block one of the shared runtime's workers at once.
///
/// Each may take one of the runtime's blocking threads, so the runtime must have more than this.
pub const READS_IN_PLACE: usize = 16;

/// A daemon that has not caught up for this long does so before it answers a request.
const RECENT: Duration = Duration::from_millis(800);

/// How recent a request's view of other daemons' writes must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Any,
    /// The tokens must be at most a second old.
    RecentRights,
    /// Everything must be at most a second old.
    Recent,
    Now,
}

/// What a subscriber wants to be woken for.
#[derive(Clone, Copy)]
pub enum Topic {
    /// Every commit, by any daemon.
    Commits,
    /// Commits that leave texts to embed.
    Texts,
    /// Writes and loads after which a long text waits to be embedded.
    LongTexts,
    /// Commits that leave discoveries to judge or turns to examine.
    Discoveries,
    /// Writes and loads after which a user's snapshot is due.
    Snapshots,
}

pub struct DbSetup {
    /// Each tier must be in exactly one store.
    pub stores: Vec<StoreSetup>,
    pub master_keys: MasterKeyStore,
    /// The name of the embedding model. Stored vectors from another model are not indexed.
    pub model_name: String,
    pub clock: Clock,
    pub config: Config,
    /// Asks the allocator to return its free memory to the system.
    pub release_memory: fn(),
}

/// A handle to the open stores. Clones share everything, and the stores close when the last clone is dropped.
#[derive(Clone)]
pub struct Db(Arc<Inner>);

struct Inner {
    state: Arc<DbState>,
    writers: Writers,
    users: Arc<UserRegistry>,
    evictor: Evictor,
    stopping: CancellationToken,
}

impl Db {
    /// Opens the stores. It blocks while it reads the stores.
    pub fn open(setup: DbSetup) -> Result<Self> {
        let DbSetup { stores, master_keys, model_name, clock, config, release_memory } = setup;
        let (stores, metas) = Stores::open(stores, &master_keys.keys(), &config)?;
        let access = stores.first().map(AccessTable::read).transpose()?.unwrap_or_default();
        let config = LiveConfig::from(config);
        let pool = Pool::new()?;
        let state = Arc::new_cyclic(|this| DbState {
            stores,
            master_keys,
            clock_at_last_commit: metas.iter().filter_map(|meta| meta.clock.last_seen).max(),
            clock: resume_clock(clock, &metas, &config),
            locks: metas.into_iter().map(StoreLocks::new).collect(),
            cache: Arc::new(Cache::new(&config.values)),
            settings: Settings::new(config, access, model_name),
            signals: Signals::default(),
            metrics: LatencyMetrics::default(),
            read_activity: Activity::default(),
            write_activity: Activity::default(),
            pool,
            threads_in_place: Semaphore::new(READS_IN_PLACE),
            trimming: Default::default(),
            this: this.clone(),
        });
        let users = Arc::new(UserRegistry::default());
        Ok(Self(Arc::new(Inner {
            writers: Writers::new(&state),
            state,
            evictor: Evictor::new(Arc::clone(&users), release_memory),
            users,
            stopping: CancellationToken::new(),
        })))
    }

    /// Commits the queued writes and stops the writers. Later writes fail.
    pub async fn close(&self) {
        self.0.state.pool.close().await;
        let stop = self.blocking(|db| {
            db.0.state.locks.iter().for_each(|locks| locks.commit_lock.lock().is_stopped = true);
            Ok(())
        });
        drop(stop.await);
    }

    // Reading and writing

    /// Returns the user, and loads their index if it is not in RAM.
    pub async fn user(&self, id: &UserId) -> Result<Arc<User>> {
        let user = self.load(id).await?;
        if user.outdated.is_set() {
            self.read(&user, |reader| refresh_if_outdated(reader.db, reader.user)).await?;
        }
        if quarantine::is_due(&self.0.state, &user) {
            self.read(&user, |reader| quarantine_damaged(reader.db, reader.user)).await?;
        }
        Ok(user)
    }

    async fn load(&self, id: &UserId) -> Result<Arc<User>> {
        let slot = self.0.users.slot(id);
        if let Some(user) = slot.user.get() {
            return Ok(Arc::clone(user));
        }
        let loading = Arc::clone(&slot.loading).lock_owned().await;
        if let Some(user) = slot.user.get() {
            return Ok(Arc::clone(user));
        }
        self.evict(0).await?;
        let id = id.clone();
        // Blocking work goes on even if the caller is cancelled, so it must own the lock and fill the slot.
        // Otherwise an abandoned load could finish last, and be followed in place of the user in the slot.
        self.blocking(move |db| {
            let _loading = loading;
            let user = load_and_follow(&db.0.state, id)?;
            let user = slot.user.get_or_init(|| user);
            db.0.state.signal_work_of(user);
            Ok(Arc::clone(user))
        })
        .await
    }

    /// Runs `read` on a blocking thread. On the shared runtime, a user's reads wait for that user's permits.
    pub async fn read<T: Send + 'static>(
        &self,
        user: &Arc<User>,
        read: impl FnOnce(&Reader<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = if is_own_thread() { None } else { Arc::clone(&user.reads).acquire_owned().await.ok() };
        spawn_read(&self.0.state, user, move |reader| {
            let _permit = permit;
            read(reader)
        })
        .await
    }

    /// Like [`Self::read`], but on the caller's thread, which saves two thread switches.
    pub async fn read_in_place<T>(
        &self,
        user: &User,
        read: impl FnOnce(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        self.in_place_with(&user.reads, user, read).await
    }

    /// Like [`Self::read_in_place`], for a read of one memory. It does not wait for the user's other reads.
    pub async fn look_up<T>(&self, user: &User, read: impl FnOnce(&Reader<'_>) -> Result<T>) -> Result<T> {
        self.in_place_with(&user.lookups, user, read).await
    }

    /// Like [`Self::read_in_place`], for a call to a model. The user's reads do not wait for it.
    pub async fn run_model<T>(&self, user: &User, work: impl FnOnce(&Reader<'_>) -> Result<T>) -> Result<T> {
        self.in_place_with(&user.model_calls, user, work).await
    }

    async fn in_place_with<T>(
        &self,
        permits: &Semaphore,
        user: &User,
        read: impl FnOnce(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let _permits = match is_own_thread() {
            true => None,
            false => Some((permits.acquire().await, self.0.state.threads_in_place.acquire().await)),
        };
        let read = AssertUnwindSafe(|| read(&Reader { db: &self.0.state, user }));
        in_place(|| catch_unwind(read)).map_err(|_| internal())?
    }

    /// Runs `work` after the user's earlier writes to the store, and waits until it is durable and indexed.
    ///
    /// If `work` fails, its changes are undone. It runs again if the user's memories or keys are changed from
    /// elsewhere before its commit. Other users do not wait for it.
    pub async fn write<T: Send + 'static>(
        &self,
        store: usize,
        user: &Arc<User>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.0.writers.write(store, user, work).await
    }

    /// Like [`Self::write`], but returns as soon as `work` has its place in the order of writes.
    ///
    /// The returned future ends when the write is durable and indexed.
    pub async fn submit<T, F>(
        &self,
        store: usize,
        user: Arc<User>,
        dispatch: Dispatch,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    {
        self.write_activity().note();
        let written = self.0.writers.submit(store, &user, dispatch, work).await;
        let db = self.clone();
        async move {
            let reply = written.await?;
            db.0.writers.cut_dangling_links(&user).await;
            Ok(reply)
        }
    }

    /// Runs `work` between two commits to a store, with no commit in doubt. `work` may make one commit.
    pub async fn exclusive<T: Send + 'static>(
        &self,
        store: usize,
        work: impl FnOnce(&mut Committer<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.blocking(move |db| Committer::exclusive(&db.0.state, store, |committer| work.clone()(committer)))
            .await
    }

    /// Blocks while it trims a store's change log up to `revision`. Every snapshot stays usable.
    pub fn trim_log(&self, store: usize, revision: u64) -> Result<()> {
        trim_log(&self.0.state, store, revision)
    }

    /// Waits for the user's running writes, and blocks new ones.
    pub async fn lock_writes<'a>(&'a self, user: &'a Arc<User>) -> WriteLock<'a> {
        WriteLock::acquire(&self.0.state, &self.0.writers, user).await
    }

    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        let signals = &self.0.state.signals;
        match topic {
            Topic::Commits => signals.committed.subscribe(),
            Topic::Texts => signals.texts.subscribe(),
            Topic::LongTexts => signals.long_texts.subscribe(),
            Topic::Discoveries => signals.discoveries.subscribe(),
            Topic::Snapshots => signals.snapshot_due.subscribe(),
        }
    }

    /// Runs work that needs no loaded user, such as a scan of the stores, on a blocking thread.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let db = self.clone();
        blocking(move || work(&db)).await
    }

    // Other daemons

    /// Applies other daemons' commits as far as `freshness` requires, or fails.
    pub async fn catch_up_to(&self, freshness: Freshness) -> Result<()> {
        let state = &self.0.state;
        for position in (0..state.stores.len()).filter(|&position| state.stores[position].is_shared()) {
            let is_old = state.locks[position].caught_up_at.lock().is_none_or(|at| at.elapsed() > RECENT);
            let must_ask = match freshness {
                Freshness::Any => false,
                Freshness::RecentRights => is_old && position == state.stores.home_position(),
                Freshness::Recent => is_old,
                Freshness::Now => true,
            };
            if must_ask {
                self.blocking(move |db| db.catch_up_store(position)).await?;
            }
        }
        Ok(())
    }

    /// Blocks until everything that other daemons have committed is applied.
    pub fn catch_up(&self) -> Result<()> {
        catch_up_all(&self.0.state)
    }

    /// Like [`Self::catch_up`], for one store.
    pub fn catch_up_store(&self, store: usize) -> Result<()> {
        catch_up_store(&self.0.state, store)
    }

    /// Blocks until commits are paused. Other daemons wait for at most `lease_time`.
    pub fn pause_commits(&self, lease_time: Duration) -> Result<CommitPause<'_>> {
        CommitPause::begin(&self.0.state, lease_time)
    }

    /// Blocks until no other daemon's commit is being applied.
    pub fn pause_following(&self) -> FollowPause<'_> {
        FollowPause::begin(&self.0.state)
    }

    // What is in RAM

    /// Returns the user if they are loaded, without counting that as a use.
    pub fn peek_user(&self, id: &UserId) -> Option<Arc<User>> {
        self.0.users.peek(id)
    }

    /// Returns the users who are loaded or being loaded.
    pub fn loaded_users(&self) -> Vec<UserId> {
        self.0.users.ids()
    }

    /// Drops idle indexes and the cache as far as needed to keep `needed_mb` free under the RAM threshold.
    pub async fn evict(&self, needed_mb: u64) -> Result<()> {
        self.0.evictor.evict(&self.0.state, &self.0.writers, needed_mb).await
    }

    pub fn cached_bytes(&self) -> u64 {
        self.0.state.cache.bytes()
    }

    pub async fn save_usage(&self, user: &Arc<User>) -> Result<()> {
        save_usage(&self.0.state, &self.0.writers, user).await
    }

    /// Replaces the user's snapshot, or only removes it if the index is small. Returns whether one was saved.
    pub async fn save_snapshot(&self, lock: &SnapshotLock<'_>, mode: SaveMode) -> Result<bool> {
        save_snapshot(&self.0.state, &self.0.writers, lock.user, mode).await
    }

    // Accessors

    #[inline]
    pub fn stores(&self) -> &Stores {
        &self.0.state.stores
    }

    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.0.state.settings
    }

    #[inline]
    pub fn clock(&self) -> &GuardedClock {
        &self.0.state.clock
    }

    pub fn master_keys(&self) -> &MasterKeyStore {
        &self.0.state.master_keys
    }

    /// Reads a user's policy from the store, without loading the user.
    pub fn read_policy(&self, user: &UserId) -> Result<Policy> {
        self.0.state.read_policy(user)
    }

    /// Returns the metrics of all users' requests.
    #[inline]
    pub fn metrics(&self) -> &LatencyMetrics {
        &self.0.state.metrics
    }

    pub fn read_activity(&self) -> &Activity {
        &self.0.state.read_activity
    }

    /// Covers the writes that go through [`Self::submit`], which are those of clients.
    pub fn write_activity(&self) -> &Activity {
        &self.0.state.write_activity
    }

    /// Cancelled when the daemon begins to stop, so that long work can end early. Reads and writes still work.
    pub fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }
}

/// Continues from the clock state that the stores last recorded.
fn resume_clock(clock: Clock, metas: &[StoreMeta], config: &LiveConfig) -> GuardedClock {
    let mut state =
        metas.iter().map(|meta| meta.clock).max_by_key(|state| state.last_seen).unwrap_or_default();
    if metas.iter().any(|meta| meta.retention.is_some_and(|old| old != config.retention_digest)) {
        // A shorter retention hides old memories at once, and their hour of grace starts only now.
        state.retention_held_until = state.retention_held_until.max(clock.now() + GRACE_MS);
    }
    GuardedClock::new(clock, state)
}

/// Loads a user, and then applies what other daemons committed during the load.
fn load_and_follow(db: &DbState, id: UserId) -> Result<Arc<User>> {
    let heads: Vec<_> = db.stores.iter().map(Store::head).collect();
    let user = Arc::new(load_user(&db.stores, &db.settings, id)?);
    // If the clock has gone back, ids rise even for a user of whom nothing is left.
    if let Some(time) = db.clock_at_last_commit.filter(|&time| time > db.clock.now()) {
        user.ids.advance_to(Id::default().next(time, u128::MAX));
    }
    for pending_work in db.stores.iter().filter_map(|store| store.pending_work(&user.id)) {
        // The memories that had these ids may have been deleted.
        user.ids.resume_after(pending_work.last_id.unwrap_or_default());
        user.ids.advance_to(pending_work.last_turn.max(pending_work.detected_up_to).unwrap_or_default());
    }
    for (position, since) in heads.into_iter().enumerate() {
        if db.stores[position].is_shared() {
            remote::follow(&mut CommitGuard::lock(db, position), &user, since)?;
        }
    }
    Ok(user)
}
