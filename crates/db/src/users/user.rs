//! One loaded user: their index, their policy, and the locks that order changes to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use memoryd_index::{Index, VersionRef};
use memoryd_protocol::{Digest, Id, Tier, UserId};
use memoryd_records::Policy;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::Semaphore;

use super::awaited::AwaitedWork;
use super::edits::{Applied, Edits};
use super::outdated::Outdated;
use super::snapshot::LoadedIndex;
use super::updates::{Update, Updates};
use super::usage::Usage;
use crate::cache::Cache;
use crate::ids::IdGenerator;
use crate::metrics::LatencyMetrics;
use crate::runtime::or_abort;

/// Each store holds at least one tier.
const MAX_STORES: usize = Tier::ALL.len();
/// One user may take this many of the shared runtime's threads for reads, and this many more for lookups.
const READS_AT_ONCE: usize = 8;
const LOOKUPS_AT_ONCE: usize = 4;
/// This many more may wait for a model. Together they stay below the threads that all users share.
const MODEL_CALLS_AT_ONCE: usize = 3;

/// An index with fewer memories gets no snapshot, because building it from the records is about as fast.
pub(crate) const MIN_SNAPSHOT_MEMORIES: usize = 1000;
/// A snapshot is replaced once one in this many of its memories has changed.
const STALE_SHARE: u64 = 20;
/// A start after a crash reads the changed memories one by one, so this many changes are saved at once.
const MAX_UNSAVED: u64 = 4096;

/// The progress of taking damaged memories out of the index.
#[derive(Default)]
pub(crate) struct Quarantine {
    pub running: Mutex<()>,
    /// The number of the stores' failed reads that have been dealt with.
    pub failed_reads: AtomicU64,
    /// The number of times that this has changed the index.
    pub edits: AtomicU64,
}

/// A user stays loaded for as long as anything holds this.
pub struct User {
    pub(crate) id: UserId,
    index: RwLock<Index>,
    pub(crate) updates: Updates,
    pub(crate) outdated: Outdated,
    pub(crate) ids: IdGenerator,
    /// For each store, held for writing from when a group of writes begins to run until it is committed.
    committing: [RwLock<()>; MAX_STORES],
    /// Counts the commits that changed this user, and that no running write of this daemon's made.
    foreign_commits: AtomicU64,
    /// Held while the policy or the index is being replaced.
    pub(crate) reindexing: Mutex<()>,
    /// During a rebuild, the store and id of each memory that another daemon has changed.
    pub(crate) written_remotely: Mutex<Option<BTreeSet<(usize, Id)>>>,
    /// Whether the newest policy indexes values, even if that policy is still among the updates.
    pub(crate) indexes_values: AtomicBool,
    pub(crate) reads: Arc<Semaphore>,
    pub(crate) lookups: Semaphore,
    pub(crate) model_calls: Semaphore,
    /// Changes only together with the index, while the user's writes are blocked.
    pub(crate) policy: RwLock<Arc<Policy>>,
    /// Each write holds the read lock until it is answered. Take the write lock to block this user's writes.
    pub(crate) writing: Arc<tokio::sync::RwLock<()>>,
    snapshot_lock: tokio::sync::Mutex<()>,
    pub(crate) quarantine: Quarantine,
    pub(crate) awaited: AwaitedWork,
    pub(crate) usage: Usage,
    pub(crate) metrics: LatencyMetrics,
    /// The number of changes to the index since the last snapshot.
    pub(crate) unsaved: AtomicU64,
    /// Whether another daemon saved the last snapshot. It shares few parts with this index, so it is costly to
    /// replace.
    pub(crate) has_foreign_snapshot: AtomicBool,
    /// The index holds nothing that was deleted before the user's key of this generation was made.
    pub(crate) compacted_under: AtomicU64,
    /// Removed memories that another store still links to, and whether each was deleted on purpose.
    pub(crate) dangling_targets: Mutex<Vec<(Id, bool)>>,
}

/// The right to save a user's snapshot. Key renewal holds it too, so that no old snapshot gets a new key.
pub struct SnapshotLock<'a> {
    pub(crate) user: &'a Arc<User>,
    _guard: tokio::sync::MutexGuard<'a, ()>,
}

impl User {
    pub(crate) fn new(id: UserId, loaded: LoadedIndex, policy: Policy, usage: Usage) -> Self {
        let LoadedIndex { index, unsaved, key_generation } = loaded;
        let awaited = AwaitedWork::default();
        awaited.update(&index, &[]);
        let ids = IdGenerator::default();
        ids.advance_to(index.table().ids().filter(|id| id.has_room_after()).max().unwrap_or_default());
        Self {
            id,
            updates: Updates::default(),
            outdated: Outdated::default(),
            ids,
            committing: Default::default(),
            foreign_commits: AtomicU64::default(),
            reindexing: Mutex::default(),
            written_remotely: Mutex::default(),
            indexes_values: policy.indexes_values().into(),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
            model_calls: Semaphore::new(MODEL_CALLS_AT_ONCE),
            index: RwLock::new(index),
            policy: RwLock::new(Arc::new(policy)),
            writing: Arc::default(),
            snapshot_lock: Default::default(),
            quarantine: Quarantine::default(),
            awaited,
            usage,
            metrics: LatencyMetrics::default(),
            unsaved: unsaved.into(),
            has_foreign_snapshot: false.into(),
            compacted_under: key_generation.into(),
            dangling_targets: Mutex::default(),
        }
    }

    #[inline]
    pub fn id(&self) -> &UserId {
        &self.id
    }

    /// Locks the index for reading, once it reflects every commit so far.
    ///
    /// This user's writes wait for the guard. A thread must not hold two guards at once.
    #[inline]
    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        if self.updates.is_waiting() {
            RwLockWriteGuard::downgrade(self.index_mut())
        } else {
            self.index.read()
        }
    }

    /// Returns once every commit so far is applied. A reader may have taken the updates and still be applying
    /// them, so this locks the index even if none is waiting.
    pub(crate) fn apply_updates(&self) {
        drop(self.index());
    }

    fn index_mut(&self) -> RwLockWriteGuard<'_, Index> {
        let mut index = self.index.write();
        for update in self.updates.take() {
            match update {
                Update::Edits(edits, cache) => or_abort(|| self.apply_edits(&mut index, &edits, &cache)),
                Update::Replacement(fresh, policy) => self.replace_index(&mut index, *fresh, policy),
                Update::Usage(saved) => self.usage.merge(&saved, index.table()),
                Update::Snapshot => {
                    self.unsaved.store(0, Ordering::Relaxed);
                    self.has_foreign_snapshot.store(true, Ordering::Relaxed);
                }
            }
        }
        index
    }

    fn apply_edits(&self, index: &mut Index, edits: &Edits, cache: &Cache) {
        let policy = self.policy();
        let mut applied = Applied::default();
        for edit in edits.take() {
            self.unsaved.fetch_add(1, Ordering::Relaxed);
            applied.apply(index, &policy, edit);
        }
        let Applied { written, mut removed, outdated } = applied;
        written.iter().for_each(|&id| self.ids.advance_to(id));
        for (id, _) in &removed {
            self.usage.forget(*id, index.table());
        }
        removed.retain(|(id, _)| index.table().linking_to(*id).next().is_some());
        self.dangling_targets.lock().extend(removed);
        self.awaited.update(index, &written);
        for version_ref in outdated {
            cache.remove(&self.id, version_ref);
        }
    }

    pub(crate) fn committing(&self, store: usize) -> &RwLock<()> {
        &self.committing[store]
    }

    /// Waits for this daemon's running commits for the user, and holds later ones back.
    pub(crate) fn pause_commits(&self) -> [RwLockReadGuard<'_, ()>; MAX_STORES] {
        self.committing.each_ref().map(RwLock::read)
    }

    pub(crate) fn foreign_commits(&self) -> u64 {
        self.foreign_commits.load(Ordering::SeqCst)
    }

    pub(crate) fn count_foreign_commit(&self) {
        self.foreign_commits.fetch_add(1, Ordering::SeqCst);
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
        self.index_mut().compact();
    }

    /// Corrects the index for a damaged version of a memory, unless a commit has replaced that version.
    pub(crate) fn edit_index(&self, damaged: VersionRef, edit: impl FnOnce(&mut Index)) {
        let mut index = self.index_mut();
        if index.table().version_of(damaged.id) == Some(damaged) {
            edit(&mut index);
            self.unsaved.fetch_add(1, Ordering::Relaxed);
            self.awaited.update(&index, &[]);
            self.quarantine.edits.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// Takes a text that the model refuses off the backlog.
    pub fn skip_embedding(&self, id: Id, text: Digest) {
        let mut index = self.index_mut();
        index.skip_embedding(id, text);
        self.awaited.update(&index, &[]);
    }

    pub async fn lock_snapshot<'a>(self: &'a Arc<Self>) -> SnapshotLock<'a> {
        SnapshotLock { user: self, _guard: self.snapshot_lock.lock().await }
    }

    /// Returns whether a snapshot is worth saving. With `is_forced`, any unsaved change is enough.
    pub fn wants_snapshot(&self, is_forced: bool) -> bool {
        let stored = self.index().table().stored() as u64;
        let unsaved = self.unsaved.load(Ordering::Relaxed);
        unsaved > 0 && (is_forced || unsaved * STALE_SHARE >= stored || self.is_snapshot_due())
    }

    /// Returns whether so much is unsaved that the snapshot should not wait for index maintenance.
    pub fn is_snapshot_due(&self) -> bool {
        self.unsaved.load(Ordering::Relaxed) >= MAX_UNSAVED
            && !self.has_foreign_snapshot.load(Ordering::Relaxed)
    }

    /// Has the index and the policy replaced in one step. No commit for this user may be under way.
    pub(crate) fn queue_replacement(&self, fresh: Index, policy: Arc<Policy>) {
        self.indexes_values.store(policy.indexes_values(), Ordering::Relaxed);
        self.updates.push([Update::Replacement(Box::new(fresh), policy)], || ());
    }

    fn replace_index(&self, index: &mut Index, fresh: Index, policy: Arc<Policy>) {
        let old = std::mem::replace(index, fresh);
        *self.policy.write() = policy;
        self.unsaved.store(index.table().stored() as u64 + 1, Ordering::Relaxed);
        self.awaited.update(index, &[]);
        // Freeing an index is slow, so readers must not wait for it. If no thread starts, it is freed here.
        drop(std::thread::Builder::new().spawn(move || drop(old)));
    }
}
