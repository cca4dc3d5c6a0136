//! Runs a group of one user's writes, has it committed, and answers each write.
//!
//! The writes run, and their changes are sealed, without the store's commit lock. The committer then checks
//! that nothing which they depend on has changed. If something has, they run again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memoryd_protocol::{Error, EventType, Result};
use memoryd_records::{LEASE_TIMEOUT, LONG_LEASE, SHORT_LEASE, internal, too_busy};
use parking_lot::MutexGuard;
use tokio::sync::{OwnedRwLockReadGuard, oneshot};

use crate::commit::committer::Committer;
use crate::commit::lock::CommitGuard;
use crate::commit::remote;
use crate::commit::staged::{Premises, StagedChanges, Verdict};
use crate::reindex::refresh_if_outdated;
use crate::runtime::or_abort;
use crate::state::DbState;
use crate::transaction::changes::PendingChanges;
use crate::transaction::txn::Transaction;
use crate::trim::trim_if_due;
use crate::users::user::User;

/// A group takes no more writes once it has this many, or this many changes or bytes. Other users wait while
/// the backend stores a group, so it must stay small. A large batch is also answered by itself, so that its client
/// can send another while the next one runs.
const GROUP_WRITES: usize = 1024;
const GROUP_CHANGES: usize = 1000;
const GROUP_BYTES: usize = 4 << 20;
/// From this many changes on, another thread finds their words while the commit waits for the disk.
const MIN_PREPARED_APART: usize = 4;
/// After this many runs, a group holds the commit lock while it runs. Otherwise another daemon's writes for the
/// same user could starve it.
const RUNS_WITHOUT_LOCK: usize = 4;

trait Work: Send {
    fn run(&mut self, txn: &mut Transaction<'_>);

    /// Sends the result to the caller, given the result of the commit.
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct PendingWrite<T, F> {
    work: F,
    outcome: Result<T>,
    answer: oneshot::Sender<Result<T>>,
    _write_guard: Option<OwnedRwLockReadGuard<()>>,
}

impl<T: Send, F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send> Work for PendingWrite<T, F> {
    fn run(&mut self, txn: &mut Transaction<'_>) {
        let work = self.work.clone();
        let mark = txn.mark();
        self.outcome = or_internal(|| work(txn).and_then(|done| txn.finish().map(|()| done)));
        if self.outcome.is_err() {
            txn.roll_back(mark);
        }
    }

    /// Even a refusal waits for the commit, because it may depend on an earlier write in the group.
    fn answer(self: Box<Self>, committed: Result<()>) {
        drop(self.answer.send(committed.and(self.outcome)));
    }
}

/// A write, and the user whom it keeps loaded.
pub(crate) struct Job {
    user: Arc<User>,
    work: Box<dyn Work>,
    /// Whether its last run stored a memory.
    has_put: bool,
}

impl Job {
    pub fn new<T: Send + 'static>(
        user: Arc<User>,
        write_guard: Option<OwnedRwLockReadGuard<()>>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
        let (answer, answered) = oneshot::channel();
        let work = PendingWrite { work, outcome: Err(internal()), answer, _write_guard: write_guard };
        (Self { user, work: Box::new(work), has_put: false }, answered)
    }
}

/// Commits `first` with as many of `more` as fit, answers each, and returns their number.
pub(crate) fn commit_group(
    db: &DbState,
    store: usize,
    first: Job,
    more: impl FnMut() -> Option<Job>,
) -> usize {
    let user = Arc::clone(&first.user);
    let mut jobs = vec![first];
    let results = match commit(db, store, &user, &mut jobs, more, 0) {
        Err(Failure::Refused(error)) => commit_deletes_alone(db, store, &user, &mut jobs, error),
        other => vec![other.map_err(Failure::into_error); jobs.len()],
    };
    user.apply_updates();
    db.signal_work_of(&user);
    trim_if_due(db, store);
    // A caller may evict the user as soon as it has its answer.
    drop(user);
    let works: Vec<_> = jobs.into_iter().map(|job| job.work).collect();
    let writes = works.len();
    for (work, committed) in works.into_iter().zip(results) {
        work.answer(committed);
    }
    writes
}

enum Failure {
    /// The backend refused a batch that adds data, and may still accept one that only deletes.
    Refused(Error),
    Other(Error),
}

impl Failure {
    fn into_error(self) -> Error {
        let (Self::Refused(error) | Self::Other(error)) = self;
        error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Runs and commits `jobs`. Only run 0 shares its commit with other users.
fn commit(
    db: &DbState,
    store: usize,
    user: &Arc<User>,
    jobs: &mut Vec<Job>,
    mut more: impl FnMut() -> Option<Job>,
    mut run: usize,
) -> Result<(), Failure> {
    let mut first_conflict_at = None;
    let mut run_time = Duration::ZERO;
    loop {
        or_internal(|| refresh_if_outdated(db, user))?;
        let _committing = user.committing(store).write();
        let lease_time = LONG_LEASE.min(SHORT_LEASE + 4 * run_time);
        let mut stage = || {
            let began = Instant::now();
            let staged = or_internal(|| stage(db, store, user, jobs, &mut more));
            run_time = began.elapsed();
            staged
        };
        let verdict = if run == 0 {
            let commit_all = |group| Committer::new(CommitGuard::lock(db, store)).commit_staged(group);
            db.locks[store].commit_queue.commit(stage()?, commit_all)
        } else {
            let mut guard = CommitGuard::lock(db, store);
            if guard.store().is_shared() {
                guard.take_write_lease(lease_time)?;
                remote::catch_up(&mut guard)?;
            }
            let staged =
                if run < RUNS_WITHOUT_LOCK { MutexGuard::unlocked(&mut guard.state, stage) } else { stage() };
            Committer::new(guard).commit_staged(vec![staged?]).pop().ok_or_else(internal)?
        };
        match verdict {
            Verdict::Committed => return Ok(()),
            Verdict::Refused(error) => return Err(Failure::Refused(error)),
            Verdict::Failed(error) => return Err(error.into()),
            Verdict::Outdated => run += 1,
        }
        if first_conflict_at.get_or_insert_with(Instant::now).elapsed() > LEASE_TIMEOUT {
            return Err(too_busy().into());
        }
    }
}

/// Gives each write that stores no memory a commit of its own, because a nearly full disk still accepts deletes.
fn commit_deletes_alone(
    db: &DbState,
    store: usize,
    user: &Arc<User>,
    jobs: &mut Vec<Job>,
    refusal: Error,
) -> Vec<Result<()>> {
    let mut results = Vec::new();
    let mut has_backend_failed = false;
    for job in std::mem::take(jobs) {
        let is_tried = !job.has_put && !has_backend_failed;
        let mut alone = vec![job];
        results.push(if is_tried {
            let committed = commit(db, store, user, &mut alone, || None, 1);
            has_backend_failed = matches!(committed, Err(Failure::Other(_)));
            committed.map_err(Failure::into_error)
        } else {
            Err(refusal.clone())
        });
        jobs.append(&mut alone);
    }
    results
}

/// Runs `jobs`, takes more of them while the group has room, and seals their changes.
fn stage(
    db: &DbState,
    store: usize,
    user: &Arc<User>,
    jobs: &mut Vec<Job>,
    mut more: impl FnMut() -> Option<Job>,
) -> Result<StagedChanges> {
    let premises = Premises::of(&db.stores[store], user);
    let mut changes = PendingChanges::new(Arc::clone(user));
    let (mut done, mut bytes) = (0, 0);
    while let Some(job) = jobs.get_mut(done) {
        let before = changes.memories.len();
        let stores = &db.stores;
        job.work.run(&mut Transaction::begin(
            stores,
            &stores[store],
            &db.settings,
            &db.clock,
            user,
            &mut changes,
        ));
        let added = &changes.memories[before..];
        job.has_put = added.iter().any(|change| change.event == Some(EventType::Put));
        bytes += added.iter().map(|change| change.size()).sum::<usize>();
        done += 1;
        let has_room = done < GROUP_WRITES && changes.memories.len() < GROUP_CHANGES && bytes < GROUP_BYTES;
        if done == jobs.len() && has_room {
            jobs.extend(more());
        }
    }
    // Reads that follow the commit would have to wait for that thread.
    let is_worth_a_thread = changes.memories.len() >= MIN_PREPARED_APART && !db.read_activity.is_recent();
    let staged = StagedChanges::seal(&db.settings, &db.stores[store], changes, premises, db.clock.now())?;
    let policy = user.policy();
    match staged.edits() {
        Some(edits) if is_worth_a_thread => db.spawn(move |_| or_abort(|| edits.prepare(&policy))),
        Some(edits) => edits.prepare(&policy),
        None => {}
    }
    Ok(staged)
}

/// Turns a panic into an error. Nothing has been committed yet, so the daemon can go on.
fn or_internal<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(internal()))
}
