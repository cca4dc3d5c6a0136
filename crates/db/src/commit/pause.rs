//! Synchronises with all stores at once: catches up with other daemons, or holds commits back.

use std::time::{Duration, Instant};

use memoryd_protocol::Result;
use memoryd_records::wait_for_write_lease;
use memoryd_store::WRITE_LEASE;
use parking_lot::{MutexGuard, RwLockReadGuard};

use super::lock::CommitGuard;
use super::remote;
use crate::state::{CommitState, DbState};

/// Applies everything that other daemons have committed.
pub(crate) fn catch_up_all(db: &DbState) -> Result<()> {
    (0..db.stores.len()).try_for_each(|position| catch_up_store(db, position))
}

pub(crate) fn catch_up_store(db: &DbState, position: usize) -> Result<()> {
    let store = &db.stores[position];
    if !store.is_shared() {
        return Ok(());
    }
    let asked_at = Instant::now();
    if !store.is_current()? {
        remote::catch_up(&mut CommitGuard::lock(db, position))?;
    }
    let mut caught_up_at = db.locks[position].caught_up_at.lock();
    *caught_up_at = caught_up_at.max(Some(asked_at));
    Ok(())
}

/// Keeps other daemons' commits out of the indexes. If any store is shared, it blocks local commits too.
pub struct FollowPause<'a> {
    _commit_locks: Vec<MutexGuard<'a, CommitState>>,
}

impl<'a> FollowPause<'a> {
    pub(crate) fn begin(db: &'a DbState) -> Self {
        let locks = db.locks.iter().filter(|_| db.stores.any_is_shared());
        Self { _commit_locks: locks.map(|locks| locks.commit_lock.lock()).collect() }
    }
}

/// Makes other daemons' commits wait, but not this daemon's, whose next commit ends the lease early.
pub(crate) struct WriteLeases<'a>(&'a DbState);

impl<'a> WriteLeases<'a> {
    /// Also applies what other daemons have committed so far.
    pub fn take(db: &'a DbState, time: Duration) -> Result<Self> {
        let leases = Self(db);
        db.stores.iter().try_for_each(|store| wait_for_write_lease(&*store.backend, time))?;
        catch_up_all(db).map(|()| leases)
    }
}

impl Drop for WriteLeases<'_> {
    fn drop(&mut self) {
        for store in self.0.stores.iter() {
            store.lease(WRITE_LEASE, Duration::ZERO).ok();
        }
    }
}

/// Blocks every daemon's commits, so that records and indexes agree for as long as it lives.
pub struct CommitPause<'a> {
    consistency: Vec<RwLockReadGuard<'a, bool>>,
    shared_stores: Vec<CommitGuard<'a>>,
}

impl<'a> CommitPause<'a> {
    /// Other daemons wait for at most `lease_time`.
    pub(crate) fn begin(db: &'a DbState, lease_time: Duration) -> Result<Self> {
        let mut shared_stores = Vec::new();
        for position in (0..db.stores.len()).filter(|&position| db.stores[position].is_shared()) {
            let mut guard = CommitGuard::lock(db, position);
            guard.take_write_lease(lease_time)?;
            remote::catch_up(&mut guard)?;
            shared_stores.push(guard);
        }
        let consistency = db.locks.iter().map(|locks| locks.is_consistent.read()).collect();
        Ok(Self { consistency, shared_stores })
    }

    /// Returns false while a commit's result is unknown.
    pub fn is_consistent(&self) -> bool {
        self.consistency.iter().all(|is_consistent| **is_consistent)
    }

    /// Returns whether another daemon has committed anyway, which it can as the lease starts or after it ends.
    pub fn has_moved(&self) -> Result<bool> {
        for store in self.shared_stores.iter().map(CommitGuard::store) {
            if !store.is_current()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
