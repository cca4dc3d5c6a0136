//! Opens the stores, starts the writers and the background tasks, and stops them.

use std::sync::Arc;
use std::time::Instant;

use jiff::tz::TimeZone;
use memoryd_embed::{Embedder, Reranker};
use memoryd_protocol::{Alert, Digest, Id, Millis, Name, Result, Tier, UserId};
use memoryd_seal::MasterKeys;
use memoryd_store::Backend;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::agenda::Agenda;
use crate::background::{self, Tasks};
use crate::cache::Cache;
use crate::clock::WatchedClock;
use crate::config::Tuning;
use crate::figures::{Meters, Roll, Surveys};
use crate::lifetime::GRACE_MS;
use crate::register::Register;
use crate::store::{Store, check_durability};
use crate::users::Users;
use crate::writer::Writer;
use crate::{Clock, Config, KeyHome, sharing};

/// Each takes one of the runtime's blocking threads, of which there must be more than this.
pub const READS_IN_PLACE: usize = 16;

pub struct StoreSetup {
    pub backend: Box<dyn Backend>,
    pub tiers: Vec<Tier>,
}

pub struct Setup {
    /// Each tier is in exactly one.
    pub stores: Vec<StoreSetup>,
    pub keys: MasterKeys,
    pub key_home: KeyHome,
    pub embedder: Box<dyn Embedder>,
    pub reranker: Reranker,
    pub clock: Clock,
    pub config: Config,
    /// Has the allocator give freed RAM back to the system.
    pub release_memory: fn(),
}

/// On whose behalf a request is made.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: UserId,
    pub agent: Option<Name>,
}

/// What requests, writers and background tasks share.
pub(crate) struct Core {
    pub stores: Vec<Store>,
    pub users: Users,
    pub cache: Cache,
    pub embedder: Box<dyn Embedder>,
    pub reranker: Reranker,
    pub clock: WatchedClock,
    /// Where the days that a query names begin and end.
    pub time_zone: TimeZone,
    pub reads_in_place: Semaphore,
    pub tuning: RwLock<Arc<Tuning>>,
    pub notices: Mutex<Vec<String>>,
    pub keys: RwLock<MasterKeys>,
    pub key_home: KeyHome,
    /// Also sent when the settings change who may do what.
    pub register: watch::Sender<Arc<Register>>,
    /// One compaction at a time, and one rotation.
    pub compacting: tokio::sync::Mutex<()>,
    pub rotating: tokio::sync::Mutex<()>,
    pub model_digest: Digest,
    pub release_memory: fn(),
    pub last_id: Mutex<Id>,
    pub tasks: Tasks,
    pub meters: Arc<Meters>,
    pub roll: Roll,
    pub surveys: Surveys,
    /// Those that stand.
    pub alerts: watch::Sender<Vec<Alert>>,
    /// Sent when a commit leaves work for the model.
    pub work_arrived: watch::Sender<()>,
    /// Sent after every commit.
    pub committed: watch::Sender<()>,
    pub stopping: CancellationToken,
    pub started: Instant,
}

impl Core {
    pub fn tuning(&self) -> Arc<Tuning> {
        Arc::clone(&self.tuning.read())
    }

    /// The position in `stores` of the one that holds `tier`.
    pub fn store_of(&self, tier: Tier) -> usize {
        self.stores.iter().position(|store| store.tiers.contains(&tier)).unwrap_or(0)
    }

    /// What belongs to a user and to no tier is kept with the longest-lived one.
    pub fn store_of_preferences(&self) -> usize {
        self.store_of(Tier::User)
    }

    pub fn home_store(&self) -> &Store {
        &self.stores[self.store_of_preferences()]
    }

    /// Everyone who has written, in the order of their names.
    pub fn all_users(&self) -> Vec<UserId> {
        self.users_where(|_| true)
    }

    pub fn users_where(&self, is_wanted: impl Fn(&Agenda) -> bool) -> Vec<UserId> {
        let mut users: Vec<_> = self.users_with(is_wanted).into_iter().map(|(_, user)| user).collect();
        users.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        users.dedup();
        users
    }
}

#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// One for each store.
    pub(crate) writers: Arc<[Writer]>,
    running: TaskTracker,
}

impl Engine {
    /// Blocks while it reads the stores, and must be called within a tokio runtime.
    pub fn open(setup: Setup) -> Result<Self> {
        let Setup { mut stores, keys, key_home, embedder, reranker, clock, config, release_memory } = setup;
        // Whoever holds the pen of the users' preferences must be able to take the others.
        stores.sort_by_key(|store| !store.tiers.contains(&Tier::User));
        if !config.allow_volatile {
            stores.iter().try_for_each(|store| check_durability(&*store.backend, &store.tiers))?;
        }
        let stores = stores.into_iter().map(|store| Store::open(store, &keys, config.compression));
        let stores: Vec<Store> = stores.collect::<Result<_>>()?;
        stores.iter().try_for_each(Store::check_tiers)?;
        let ledgers: Vec<_> = stores.iter().map(|store| store.pen.lock().ledger.clone()).collect();

        let register = stores.first().map(Register::read).transpose()?.unwrap_or_default();
        let tuning = Tuning::from(config);
        let sightings = ledgers.iter().map(|ledger| ledger.clock);
        let mut sighting = sightings.max_by_key(|sighting| sighting.last_seen).unwrap_or_default();
        if ledgers.iter().any(|ledger| ledger.retention.is_some_and(|old| old != tuning.retention_digest)) {
            // A shorter retention hides old memories at once, and their hour of grace starts only now.
            sighting.retention_held_until = sighting.retention_held_until.max(clock.now() + GRACE_MS);
        }
        let core = Arc::new(Core {
            stores,
            users: Users::default(),
            cache: Cache::new(&tuning.config),
            model_digest: Digest::of(embedder.name()),
            embedder,
            reranker,
            time_zone: TimeZone::system(),
            reads_in_place: Semaphore::new(READS_IN_PLACE),
            clock: WatchedClock::new(clock, sighting),
            tuning: RwLock::new(Arc::new(tuning)),
            notices: Mutex::default(),
            keys: RwLock::new(keys),
            key_home,
            register: watch::Sender::new(Arc::new(register)),
            compacting: Default::default(),
            rotating: Default::default(),
            release_memory,
            last_id: Mutex::new(ledgers.iter().map(|ledger| ledger.last_id).max().unwrap_or_default()),
            tasks: Tasks::default(),
            meters: Arc::default(),
            roll: Roll::default(),
            surveys: Surveys::default(),
            alerts: watch::Sender::default(),
            work_arrived: watch::Sender::new(()),
            committed: watch::Sender::new(()),
            stopping: CancellationToken::new(),
            started: Instant::now(),
        });
        let writers = (0..ledgers.len()).map(|store| Writer::start(Arc::clone(&core), store));
        let engine = Self { writers: writers.collect(), core, running: TaskTracker::new() };
        sharing::start(&engine, &engine.running);
        background::start(&engine, &engine.running);
        Ok(engine)
    }

    pub fn now(&self) -> Millis {
        self.core.clock.now()
    }

    /// Ends the background tasks and cuts short every wait for them. Requests still work.
    pub fn begin_stopping(&self) {
        self.core.stopping.cancel();
    }

    /// Waits for the background tasks and the writers. The stores close when the last clone is dropped.
    pub async fn stop(self) {
        self.begin_stopping();
        self.running.close();
        self.running.wait().await;
        if let Err(error) = self.save_loaded_users().await {
            tracing::warn!(%error, "use counts and index snapshots could not be saved");
        }
        for writer in self.writers.iter() {
            writer.stop().await;
        }
    }
}
