//! The state that the commit path and the readers share. It is private to this crate.

use std::sync::{Arc, Weak};
use std::time::Instant;

use foldhash::HashMap;
use memoryd_protocol::{Millis, Result, UserId};
use memoryd_records::{GuardedClock, MasterKeyStore, Policy, StoreMeta, Stores};
use memoryd_seal::Prefix;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, watch};

use crate::activity::Activity;
use crate::cache::Cache;
use crate::commit::guards::Guards;
use crate::commit::queue::CommitQueue;
use crate::commit::sealed::SealedCommit;
use crate::commit::staged::{StagedChanges, Verdict};
use crate::metrics::LatencyMetrics;
use crate::pool::Pool;
use crate::settings::Settings;
use crate::users::user::User;

/// What the holder of a store's commit lock may change.
pub(crate) struct CommitState {
    pub meta: StoreMeta,
    /// A commit that may or may not have been stored. No other commit is made until that is known.
    pub in_doubt: Option<SealedCommit>,
    pub is_stopped: bool,
    /// The users whose indexes receive other daemons' commits.
    ///
    /// A user is entered here during their load, before the registry has them.
    pub followed: HashMap<Prefix, Weak<User>>,
    pub guards: Guards,
}

/// The locks that order the commits to one store.
pub(crate) struct StoreLocks {
    /// Held to commit, or to apply other daemons' commits. Take several in the order of the stores.
    pub commit_lock: Mutex<CommitState>,
    pub commit_queue: CommitQueue<StagedChanges, Verdict>,
    /// The revision up to which the change log is to be trimmed.
    pub trim_due: Mutex<Option<u64>>,
    /// A committer holds this from before a commit until the head has moved, so a reader that holds it sees
    /// records and indexes that agree. The value is false while a commit's result is unknown.
    pub is_consistent: RwLock<bool>,
    /// On a shared store, this daemon has applied every commit that was acknowledged before this time.
    pub caught_up_at: Mutex<Option<Instant>>,
}

impl StoreLocks {
    pub fn new(meta: StoreMeta) -> Self {
        let state = CommitState {
            meta,
            in_doubt: None,
            is_stopped: false,
            followed: HashMap::default(),
            guards: Guards::default(),
        };
        Self {
            commit_lock: Mutex::new(state),
            commit_queue: CommitQueue::default(),
            trim_due: Mutex::default(),
            is_consistent: RwLock::new(true),
            caught_up_at: Mutex::default(),
        }
    }
}

/// Sent to subscribers after commits.
#[derive(Default)]
pub(crate) struct Signals {
    pub committed: watch::Sender<()>,
    pub texts: watch::Sender<()>,
    pub long_texts: watch::Sender<()>,
    pub discoveries: watch::Sender<()>,
    pub snapshot_due: watch::Sender<()>,
}

pub(crate) struct DbState {
    pub stores: Stores,
    /// One for each store, at the same position.
    pub locks: Vec<StoreLocks>,
    pub master_keys: MasterKeyStore,
    pub settings: Settings,
    pub clock: GuardedClock,
    /// The time of the last commit before the stores were opened.
    pub clock_at_last_commit: Option<Millis>,
    pub cache: Arc<Cache>,
    pub signals: Signals,
    pub metrics: LatencyMetrics,
    pub read_activity: Activity,
    pub write_activity: Activity,
    pub pool: Pool,
    /// Limits the blocking work that takes over one of the shared runtime's workers.
    pub threads_in_place: Semaphore,
    /// Lets one store's log be trimmed at a time, because a snapshot's change list covers all stores.
    pub trimming: Mutex<()>,
    pub this: Weak<Self>,
}

impl DbState {
    /// Runs `work` on one of the pool's threads.
    pub fn spawn(&self, work: impl FnOnce(&Self) + Send + 'static) {
        if let Some(db) = self.this.upgrade() {
            self.pool.spawn(move || work(&db));
        }
    }

    /// Wakes the tasks that the user's index has work for.
    pub fn signal_work_of(&self, user: &User) {
        if user.awaited.backlog(true) > 0 {
            self.signals.long_texts.send_replace(());
        }
        if user.is_snapshot_due() {
            self.signals.snapshot_due.send_replace(());
        }
    }

    pub fn read_policy(&self, user: &UserId) -> Result<Policy> {
        self.stores.read_policy(user, self.settings.config().values.retention)
    }
}
