//! A store's single writer. It orders writes, and commits all the queued ones as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use memoryd_protocol::{Result, UserId};
use memoryd_records::{daemon_stopping, internal};
use tokio::sync::{OwnedRwLockReadGuard, mpsc, oneshot};

use crate::commit::committer::Committer;
use crate::commit::lock::CommitGuard;
use crate::runtime::{blocking, in_place};
use crate::state::DbState;
use crate::transaction::changes::PendingChanges;
use crate::transaction::txn::Transaction;
use crate::users::user::User;

/// The capacity of the writer's queue. When it is full, senders wait.
const QUEUE_WRITES: usize = 1024;
/// A group takes no more writes once it has this many, or this many changes or bytes.
const GROUP_WRITES: usize = 1024;
const GROUP_CHANGES: usize = 10_000;
const GROUP_BYTES: usize = 16 << 20;
/// After writes have shared a commit, all writes are queued until this many commits in a row hold only one.
const SINGLE_WRITES_BEFORE_INLINE: usize = 4;

/// A write. On a shared store it runs again after each conflict.
trait Work: Send {
    fn run(&mut self, txn: &mut Transaction<'_>);

    /// Sends the result to the caller, given the result of the commit.
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct PendingWrite<T, F> {
    work: Option<F>,
    outcome: Result<T>,
    answer: oneshot::Sender<Result<T>>,
    _write_guard: Option<OwnedRwLockReadGuard<()>>,
}

impl<T: Send, F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send> Work for PendingWrite<T, F> {
    fn run(&mut self, txn: &mut Transaction<'_>) {
        let work = if txn.is_on_shared_store() { self.work.clone() } else { self.work.take() };
        let mark = txn.mark();
        let whole = || work.ok_or_else(internal)?(txn).and_then(|done| txn.finish().map(|()| done));
        self.outcome = catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(|_| Err(internal()));
        if self.outcome.is_err() {
            txn.roll_back(mark);
        }
    }

    /// Even a refusal waits for the commit, because it may depend on an earlier write in the group.
    fn answer(self: Box<Self>, committed: Result<()>) {
        drop(self.answer.send(committed.and(self.outcome)));
    }
}

struct Job(Arc<User>, Box<dyn Work>);

enum Message {
    Write(Job),
    /// The sender is dropped once the writer has released the store.
    Stop(oneshot::Sender<()>),
}

/// Where a write runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Dispatch {
    Queued,
    /// Runs on the caller's thread if the store is idle, which saves two thread switches.
    Inline,
}

#[derive(Default)]
struct WriterLoad {
    /// The number of queued writes that are not committed yet.
    queued: AtomicUsize,
    /// Counts down after writes have shared a commit. While it is above zero, writes queue so they can share
    /// again.
    inline_backoff: AtomicUsize,
}

pub(crate) struct Writer {
    db: Arc<DbState>,
    store: usize,
    sender: mpsc::Sender<Message>,
    load: Arc<WriterLoad>,
}

impl Writer {
    pub fn start(db: Arc<DbState>, store: usize) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE_WRITES);
        let load = Arc::new(WriterLoad::default());
        let writer = Self { db: Arc::clone(&db), store, sender, load: Arc::clone(&load) };
        std::thread::spawn(move || run(db, store, &load, queue));
        writer
    }

    /// Commits the job on this thread if the store is idle. Otherwise returns it, to be queued.
    fn try_inline(&self, job: Job) -> Option<Job> {
        let WriterLoad { queued, inline_backoff } = &*self.load;
        let is_idle = queued.load(Ordering::Acquire) == 0 && inline_backoff.load(Ordering::Relaxed) == 0;
        let guard = is_idle.then(|| CommitGuard::try_lock(&self.db, self.store)).flatten();
        let Some(guard) = guard.filter(|guard| !guard.state.is_stopped) else { return Some(job) };
        in_place(|| commit_group(Committer::new(guard), job, || None));
        None
    }

    /// Returns once `work` has its place in the order. The returned future ends when it is durable and
    /// indexed.
    ///
    /// If `work` fails, its changes are undone. `write_guard` is `None` only if the caller has blocked the
    /// user's other writes.
    pub async fn submit<T, F>(
        &self,
        user: Arc<User>,
        write_guard: Option<OwnedRwLockReadGuard<()>>,
        dispatch: Dispatch,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let job = Job(
            user,
            Box::new(PendingWrite {
                work: Some(work),
                outcome: Err(internal()),
                answer,
                _write_guard: write_guard,
            }),
        );
        let to_queue = if dispatch == Dispatch::Queued { Some(job) } else { self.try_inline(job) };
        if let Some(job) = to_queue {
            // If the writer has stopped, the job is dropped, and the caller gets an error.
            if let Ok(permit) = self.sender.reserve().await {
                self.load.queued.fetch_add(1, Ordering::AcqRel);
                permit.send(Message::Write(job));
            }
        }
        async { answered.await.map_err(|_| daemon_stopping())? }
    }

    /// Runs `work` between two commits, with no commit in doubt. `work` may make one commit.
    pub async fn exclusive<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Committer<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let db = Arc::clone(&self.db);
        let store = self.store;
        blocking(move || {
            let guard = CommitGuard::lock(&db, store);
            if guard.state.is_stopped {
                return Err(daemon_stopping());
            }
            let mut committer = Committer::new(guard);
            or_abort(|| {
                committer.resolve_doubt().and_then(|()| committer.retry_on_conflict(|it| work.clone()(it)))
            })
        })
        .await
    }

    pub async fn stop(&self) {
        let (stopped, wait) = oneshot::channel();
        drop(self.sender.send(Message::Stop(stopped)).await);
        drop(wait.await);
    }
}

fn run(db: Arc<DbState>, store: usize, load: &WriterLoad, mut queue: mpsc::Receiver<Message>) {
    let mut stopped = None;
    let mut next_job = |may_wait: bool| loop {
        match if may_wait { queue.blocking_recv()? } else { queue.try_recv().ok()? } {
            Message::Write(job) => return Some(job),
            Message::Stop(sender) => {
                queue.close();
                stopped = Some(sender);
            }
        }
    };
    while let Some(first) = next_job(true) {
        let writes = commit_group(Committer::new(CommitGuard::lock(&db, store)), first, || next_job(false));
        let inline_backoff = if writes > 1 {
            SINGLE_WRITES_BEFORE_INLINE
        } else {
            load.inline_backoff.load(Ordering::Relaxed).saturating_sub(1)
        };
        load.inline_backoff.store(inline_backoff, Ordering::Relaxed);
        load.queued.fetch_sub(writes, Ordering::AcqRel);
    }
    db.locks[store].commit_lock.lock().is_stopped = true;
    // The caller of `stop` may reopen the store, so it is released first.
    drop(db);
    drop(stopped);
}

/// Commits `first` with as many of `more` as fit, answers each, and returns their number.
fn commit_group(mut committer: Committer<'_>, first: Job, mut more: impl FnMut() -> Option<Job>) -> usize {
    or_abort(|| {
        let mut jobs = vec![first];
        let committed = committer.resolve_doubt().and_then(|()| {
            committer.retry_on_conflict(|committer| {
                let group = stage(committer, &mut jobs, &mut more);
                committer.commit(group)
            })
        });
        let writes = jobs.len();
        for Job(_, work) in jobs {
            work.answer(committed.clone());
        }
        committer.trim_log();
        writes
    })
}

/// Runs `jobs`, and takes more of them while the group has room.
fn stage(
    committer: &Committer<'_>,
    jobs: &mut Vec<Job>,
    mut more: impl FnMut() -> Option<Job>,
) -> Vec<PendingChanges> {
    let mut group = HashMap::<UserId, PendingChanges>::default();
    let (mut done, mut memories, mut bytes) = (0, 0, 0);
    while let Some(Job(user, work)) = jobs.get_mut(done) {
        let changes = group.entry(user.id.clone()).or_insert_with(|| PendingChanges::new(Arc::clone(user)));
        let before = changes.memories.len();
        work.run(&mut committer.begin(user, changes));
        memories += changes.memories.len() - before;
        bytes += changes.memories[before..].iter().map(|change| change.size()).sum::<usize>();
        done += 1;
        if done == jobs.len() && done < GROUP_WRITES && memories < GROUP_CHANGES && bytes < GROUP_BYTES {
            jobs.extend(more());
        }
    }
    group.into_values().collect()
}

/// Aborts on a panic, because after a partial commit only a restart can tell what the store holds.
fn or_abort<T>(commit: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(commit)).unwrap_or_else(|_| std::process::abort())
}
