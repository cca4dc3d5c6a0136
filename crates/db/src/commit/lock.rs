//! The guard of a store's commit lock, which also holds the write lease when that is needed.

use std::time::Duration;

use memoryd_protocol::Result;
use memoryd_records::{PendingWork, Store, wait_for_write_lease};
use memoryd_store::{Head, WRITE_LEASE};
use parking_lot::{MutexGuard, RwLockWriteGuard};

use crate::state::{CommitState, DbState, Signals};

pub(crate) struct CommitGuard<'a> {
    pub db: &'a DbState,
    pub position: usize,
    pub state: MutexGuard<'a, CommitState>,
    /// Whether this daemon holds the write lease, for which the other daemons wait.
    pub has_write_lease: bool,
}

impl<'a> CommitGuard<'a> {
    pub fn lock(db: &'a DbState, position: usize) -> Self {
        Self { db, position, state: db.locks[position].commit_lock.lock(), has_write_lease: false }
    }

    pub fn store(&self) -> &'a Store {
        &self.db.stores[self.position]
    }

    /// Keeps out the readers that need records and indexes to agree.
    pub fn lock_consistency(&self) -> RwLockWriteGuard<'a, bool> {
        self.db.locks[self.position].is_consistent.write()
    }

    pub fn take_write_lease(&mut self, time: Duration) -> Result<()> {
        wait_for_write_lease(&*self.store().backend, time)?;
        self.has_write_lease = true;
        Ok(())
    }

    /// Replaces a user's pending work, and wakes the tasks that use the model if there is work for them.
    pub fn publish_pending_work(&self, pending_work: PendingWork) {
        let Signals { texts, discoveries, .. } = &self.db.signals;
        let wanted = [(pending_work.has_backlog, texts), (pending_work.has_discovery_work(), discoveries)];
        self.store().set_pending_work(pending_work);
        for (_, signal) in wanted.into_iter().filter(|(is_wanted, _)| *is_wanted) {
            signal.send_replace(());
        }
    }

    /// Moves the store's head, once that commit is queued for the indexes.
    pub fn advance(&self, head: Head) {
        self.store().set_head(head);
        self.db.signals.committed.send_replace(());
    }
}

impl Drop for CommitGuard<'_> {
    fn drop(&mut self) {
        if self.has_write_lease {
            self.store().lease(WRITE_LEASE, Duration::ZERO).ok();
        }
    }
}
