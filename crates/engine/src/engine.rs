//! Opens the stores, starts the writers and the background tasks, and stops them.

use std::sync::Arc;
use std::time::Instant;

use memoryd_embed::Embedder;
use memoryd_protocol::{Code, Error, Id, Name, Result, Tier, UserId};
use memoryd_seal::MasterKey;
use memoryd_store::Backend;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::store::Store;
use crate::users::Users;
use crate::writer::Writer;
use crate::{Clock, background};

pub struct StoreSetup {
    pub backend: Box<dyn Backend>,
    pub master: MasterKey,
    pub tiers: Vec<Tier>,
}

pub struct Setup {
    /// Each tier is in exactly one.
    pub stores: Vec<StoreSetup>,
    pub embedder: Box<dyn Embedder>,
    pub clock: Clock,
    /// Whether a lasting tier on a volatile backend is meant.
    pub allow_volatile: bool,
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
    pub embedder: Box<dyn Embedder>,
    pub clock: Clock,
    pub last_id: Mutex<Id>,
    /// Sent when a commit leaves texts to embed.
    pub backlog_grew: watch::Sender<()>,
    pub stopping: CancellationToken,
    pub started: Instant,
}

impl Core {
    /// The position in `stores` of the one that holds `tier`.
    pub fn store_of(&self, tier: Tier) -> usize {
        self.stores.iter().position(|store| store.tiers.contains(&tier)).unwrap_or(0)
    }
}

#[derive(Clone)]
pub struct Engine {
    pub(crate) core: Arc<Core>,
    /// One for each store.
    pub(crate) writers: Arc<[Writer]>,
    tasks: TaskTracker,
}

impl Engine {
    /// Blocks while it reads the stores, and must be called within a tokio runtime.
    pub fn open(setup: Setup) -> Result<Self> {
        if !setup.allow_volatile {
            setup.stores.iter().try_for_each(check_durability)?;
        }
        let (mut stores, mut starts) = (Vec::new(), Vec::new());
        for store in setup.stores {
            let (store, head, ledger) = Store::open(store)?;
            stores.push(store);
            starts.push((head, ledger));
        }
        let core = Arc::new(Core {
            stores,
            users: Users::default(),
            embedder: setup.embedder,
            clock: setup.clock,
            last_id: Mutex::new(starts.iter().map(|(_, ledger)| ledger.last_id).max().unwrap_or_default()),
            backlog_grew: watch::Sender::new(()),
            stopping: CancellationToken::new(),
            started: Instant::now(),
        });
        let writers = starts.into_iter().enumerate();
        let writers =
            writers.map(|(store, (head, ledger))| Writer::start(Arc::clone(&core), store, head, ledger));
        let engine = Self { writers: writers.collect(), core, tasks: TaskTracker::new() };
        background::start(&engine, &engine.tasks);
        Ok(engine)
    }

    /// Ends the background tasks and cuts short every wait for them. Requests still work.
    pub fn begin_stopping(&self) {
        self.core.stopping.cancel();
    }

    /// Waits for the background tasks and the writers. The stores close when the last clone is dropped.
    pub async fn stop(self) {
        self.begin_stopping();
        self.tasks.close();
        self.tasks.wait().await;
        for writer in self.writers.iter() {
            writer.stop().await;
        }
    }
}

fn check_durability(store: &StoreSetup) -> Result<()> {
    let backend = store.backend.info();
    match store.tiers.iter().find(|&&tier| tier != Tier::Working) {
        Some(tier) if !backend.durable => Err(Error::new(
            Code::UnsafeMemoryConfiguration,
            format!(
                "the {tier} tier is meant to last, and the {} backend loses it when the daemon stops; \
                 choose another, or set allow_volatile = true",
                backend.name,
            ),
        )),
        _ => Ok(()),
    }
}
