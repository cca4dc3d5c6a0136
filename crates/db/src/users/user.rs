//! One loaded user: their index, their policy, and the locks that order changes to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memoryd_index::Index;
use memoryd_protocol::{Digest, Id, UserId};
use memoryd_records::Policy;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::awaited::AwaitedWork;
use super::usage::Usage;
use crate::metrics::LatencyMetrics;

/// An index with fewer memories gets no snapshot, because building it from the records is about as fast.
pub(crate) const MIN_SNAPSHOT_MEMORIES: usize = 1000;
/// A snapshot is replaced once one in this many of its memories has changed.
const STALE_SHARE: u64 = 20;

/// A user stays loaded for as long as anything holds this.
pub struct User {
    pub(crate) id: UserId,
    pub(crate) index: RwLock<Index>,
    /// Changes only together with the index, while the user's writes are blocked.
    pub(crate) policy: RwLock<Arc<Policy>>,
    /// Each write holds the read lock until it is answered. Take the write lock to block this user's writes.
    pub(crate) writing: Arc<tokio::sync::RwLock<()>>,
    snapshot_lock: tokio::sync::Mutex<()>,
    pub(crate) awaited: AwaitedWork,
    pub(crate) usage: Usage,
    pub(crate) metrics: LatencyMetrics,
    /// The number of changes to the index since the last snapshot.
    pub(crate) unsaved: AtomicU64,
    /// Removed memories that another store still links to, and whether each was deleted on purpose.
    pub(crate) dangling_targets: Mutex<Vec<(Id, bool)>>,
}

/// The right to save a user's snapshot. Key renewal holds it too, so that no old snapshot gets a new key.
pub struct SnapshotLock<'a> {
    pub(crate) user: &'a Arc<User>,
    _guard: tokio::sync::MutexGuard<'a, ()>,
}

impl User {
    pub(crate) fn new(id: UserId, index: Index, policy: Policy, usage: Usage, unsaved: u64) -> Self {
        let awaited = AwaitedWork::default();
        awaited.update(&index, &[]);
        Self {
            id,
            index: RwLock::new(index),
            policy: RwLock::new(Arc::new(policy)),
            writing: Arc::default(),
            snapshot_lock: Default::default(),
            awaited,
            usage,
            metrics: LatencyMetrics::default(),
            unsaved: unsaved.into(),
            dangling_targets: Mutex::default(),
        }
    }

    #[inline]
    pub fn id(&self) -> &UserId {
        &self.id
    }

    /// Locks the index for reading. The store's writer waits for this guard, so hold it briefly.
    #[inline]
    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    #[inline]
    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(&self.policy.read())
    }

    pub fn awaited(&self) -> &AwaitedWork {
        &self.awaited
    }

    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    /// Returns the metrics of this user's requests since they were loaded.
    pub fn metrics(&self) -> &LatencyMetrics {
        &self.metrics
    }

    /// Closes the gaps that removed memories have left in the index. The user's reads wait meanwhile.
    pub fn compact_index(&self) {
        self.index.write().compact();
    }

    /// Takes a text that the model refuses off the backlog.
    pub fn skip_embedding(&self, id: Id, text: Digest) {
        let mut index = self.index.write();
        index.skip_embedding(id, text);
        self.awaited.update(&index, &[]);
    }

    pub async fn lock_snapshot<'a>(self: &'a Arc<Self>) -> SnapshotLock<'a> {
        SnapshotLock { user: self, _guard: self.snapshot_lock.lock().await }
    }

    /// Returns whether a snapshot is worth saving. With `is_forced`, any unsaved change is enough.
    pub fn wants_snapshot(&self, is_forced: bool) -> bool {
        let index = self.index.read();
        let unsaved = self.unsaved.load(Ordering::Relaxed);
        let is_embedding = index.backlog(false).len() as usize >= MIN_SNAPSHOT_MEMORIES;
        unsaved > 0
            && (is_forced || (unsaved * STALE_SHARE >= index.table().stored() as u64 && !is_embedding))
    }

    /// Replaces the index and the policy in one step. The caller must have blocked the user's writes.
    pub(crate) fn replace_index(&self, fresh: Index, policy: Arc<Policy>) {
        let mut index = self.index.write();
        let old = std::mem::replace(&mut *index, fresh);
        *self.policy.write() = policy;
        self.unsaved.store(index.table().stored() as u64 + 1, Ordering::Relaxed);
        self.awaited.update(&index, &[]);
        // Freeing the old index is slow, so readers must not wait for it.
        drop(index);
        drop(old);
    }
}
