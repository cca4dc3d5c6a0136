//! Decides which daemon does a shared store's background work.
//!
//! These leases only divide the work. The data stays correct without them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use memoryd_db::{Db, Freshness};
use memoryd_protocol::{Result, UserId};
use memoryd_records::{PendingWork, Stores};
use tokio::sync::watch;

use crate::models::Models;

const RENEW_EVERY: Duration = Duration::from_secs(1);

/// Another daemon takes over this long after the holder dies.
const LEASE_TIME: Duration = Duration::from_secs(4);

/// The lease time of a scheduled job, which releases the lease when it is done.
const JOB_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub enum TaskLease {
    Upkeep,
    /// This lease is separate so that it goes to a daemon that has the model.
    Model,
}

impl TaskLease {
    pub const ALL: [(Self, &str); 2] = [(Self::Upkeep, "upkeep"), (Self::Model, "embedding")];
}

/// The leases that this daemon holds.
pub struct TaskLeases {
    /// For each store, whether each lease is held. An unshared store's are always held.
    held: Vec<[AtomicBool; TaskLease::ALL.len()]>,
    gained: watch::Sender<()>,
}

impl TaskLeases {
    pub fn new(stores: &Stores) -> Self {
        let held = stores.iter().map(|store| TaskLease::ALL.map(|_| AtomicBool::new(!store.is_shared())));
        Self { held: held.collect(), gained: watch::Sender::default() }
    }

    pub fn holds(&self, store: usize, lease: TaskLease) -> bool {
        self.held[store][lease as usize].load(Ordering::Relaxed)
    }

    /// The receiver is notified when this daemon gains a lease.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.gained.subscribe()
    }

    /// Returns each store and user whose pending work passes `is_wanted`.
    ///
    /// If `lease` is given, it skips the stores in which this daemon does not hold it.
    pub fn users_with(
        &self,
        stores: &Stores,
        lease: Option<TaskLease>,
        is_wanted: impl Fn(&PendingWork) -> bool,
    ) -> Vec<(usize, UserId)> {
        let ours = (0..stores.len()).filter(|&store| lease.is_none_or(|lease| self.holds(store, lease)));
        ours.flat_map(|store| stores[store].users_with(&is_wanted).into_iter().map(move |user| (store, user)))
            .collect()
    }

    pub fn describe(&self, store: usize) -> String {
        let own: Vec<_> = TaskLease::ALL
            .iter()
            .filter(|(lease, _)| self.holds(store, *lease))
            .map(|(_, name)| *name)
            .collect();
        if own.is_empty() {
            "this daemon does no background work".into()
        } else {
            format!("this daemon does the {}", own.join(" and "))
        }
    }

    fn renew(&self, db: &Db, models: &Models, position: usize) {
        let store = &db.stores()[position];
        for (lease, name) in TaskLease::ALL {
            let is_able = !db.stopping().is_cancelled() && (lease != TaskLease::Model || models.is_ready());
            if !is_able && self.holds(position, lease) {
                store.lease(name, Duration::ZERO).ok();
            }
            // An error needs no report here, because the follower reports an unreachable server.
            let is_ours = is_able && store.lease(name, LEASE_TIME).unwrap_or(false);
            let was_ours = self.held[position][lease as usize].swap(is_ours, Ordering::Relaxed);
            if is_ours && !was_ours {
                self.gained.send_replace(());
            }
        }
    }
}

/// Renews a shared store's leases until the daemon stops, and then releases them.
pub async fn keep_leases(db: Db, models: Arc<Models>, leases: Arc<TaskLeases>, store: usize) {
    loop {
        let is_last = db.stopping().is_cancelled();
        let models = Arc::clone(&models);
        let leases = Arc::clone(&leases);
        let renew = db.blocking(move |db| {
            leases.renew(db, &models, store);
            Ok(())
        });
        renew.await.ok();
        if is_last {
            return;
        }
        db.stopping().run_until_cancelled(tokio::time::sleep(RENEW_EVERY)).await;
    }
}

/// Runs a scheduled job unless another daemon is running it. The job sees what its last run committed.
pub async fn run_with_lease<T>(
    db: &Db,
    name: &'static str,
    job: impl Future<Output = T>,
) -> Result<Option<T>> {
    let lease = |time| db.blocking(move |db| db.stores().home().lease(name, time));
    if !lease(JOB_TIME).await? {
        return Ok(None);
    }
    db.catch_up_to(Freshness::Now).await?;
    let done = job.await;
    lease(Duration::ZERO).await.ok();
    Ok(Some(done))
}
