//! A store's one writer: it orders writes, and commits all that have queued as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use memoryd_protocol::{Error, Result, UserId};
use tokio::sync::{OwnedRwLockReadGuard, mpsc, oneshot};

use crate::commit::Committer;
use crate::engine::Core;
use crate::failure::{blocking, in_place, internal};
use crate::transaction::{Staged, Transaction};
use crate::users::User;

/// Writes that may wait for the writer. Further ones wait for a place.
const QUEUE: usize = 1024;
/// A group takes no more writes once it has this many, or this many changes or bytes.
const GROUP_WRITES: usize = 1024;
const GROUP_CHANGES: usize = 10_000;
const GROUP_BYTES: usize = 16 << 20;
/// After writes have shared a commit, all are queued until this many have come singly.
const CROWD_MEMORY: usize = 4;

/// A write. On a shared store it runs again whenever another daemon has overtaken it.
trait Work: Send {
    fn run(&mut self, transaction: &mut Transaction<'_>);

    /// Tells its caller how it went, given how its commit went.
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Pending<T, F> {
    work: Option<F>,
    outcome: Result<T>,
    answer: oneshot::Sender<Result<T>>,
    _turn: Option<OwnedRwLockReadGuard<()>>,
}

impl<T: Send, F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send> Work for Pending<T, F> {
    fn run(&mut self, transaction: &mut Transaction<'_>) {
        let work = if transaction.store.is_shared() { self.work.clone() } else { self.work.take() };
        let mark = transaction.mark();
        let whole =
            || work.ok_or_else(internal)?(transaction).and_then(|done| transaction.finish().map(|()| done));
        self.outcome = catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(|_| Err(internal()));
        if self.outcome.is_err() {
            transaction.roll_back(mark);
        }
    }

    /// Even a refusal waits for the commit, since it may rest on an earlier write of the group.
    fn answer(self: Box<Self>, committed: Result<()>) {
        drop(self.answer.send(committed.and(self.outcome)));
    }
}

struct Job(Arc<User>, Box<dyn Work>);

enum Message {
    Write(Job),
    /// Dropped once the writer has let go of the store.
    Stop(oneshot::Sender<()>),
}

/// Where a write runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Dispatch {
    Queued,
    /// On the caller's thread if no other write is about, which spares two waits for a thread to wake.
    Inline,
}

struct Desk {
    store: usize,
    /// Writes that were queued and are not committed yet.
    queued: AtomicUsize,
    /// Counts down from the last time that writes shared a commit, as they then may again.
    crowded: AtomicUsize,
}

pub struct Writer {
    core: Arc<Core>,
    sender: mpsc::Sender<Message>,
    desk: Arc<Desk>,
}

pub fn stopping<E>(_: E) -> Error {
    Error::unavailable("the daemon is stopping")
}

impl Writer {
    pub fn start(core: Arc<Core>, store: usize) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE);
        let (desk, own_core) =
            (Arc::new(Desk { store, queued: 0.into(), crowded: 0.into() }), Arc::clone(&core));
        let own_desk = Arc::clone(&desk);
        std::thread::spawn(move || run(own_core, &own_desk, queue));
        Self { core, sender, desk }
    }

    /// Gives the job back if it has to queue.
    fn try_in_place(&self, job: Job) -> Option<Job> {
        let Desk { store, queued, crowded } = &*self.desk;
        let is_alone = queued.load(Ordering::Acquire) == 0 && crowded.load(Ordering::Relaxed) == 0;
        let pen = is_alone.then(|| self.core.stores[*store].pen.try_lock()).flatten();
        let Some(pen) = pen.filter(|pen| !pen.is_stopped) else { return Some(job) };
        in_place(|| commit_group(Committer::with(&self.core, *store, pen), job, || None));
        None
    }

    /// Returns once `work` has its place in the order. The inner future ends when it is durable and indexed.
    ///
    /// If `work` fails, nothing that it did is kept. `turn` is `None` only for a caller that holds the
    /// user's `writing` lock alone.
    pub async fn submit<T, F>(
        &self,
        user: Arc<User>,
        turn: Option<OwnedRwLockReadGuard<()>>,
        dispatch: Dispatch,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let job =
            Job(user, Box::new(Pending { work: Some(work), outcome: Err(internal()), answer, _turn: turn }));
        if let Some(job) = if dispatch == Dispatch::Queued { Some(job) } else { self.try_in_place(job) } {
            // If the writer is gone, so is `answer`.
            if let Ok(place) = self.sender.reserve().await {
                self.desk.queued.fetch_add(1, Ordering::AcqRel);
                place.send(Message::Write(job));
            }
        }
        async { answered.await.map_err(stopping)? }
    }

    /// Runs `work` between two commits, with no commit in doubt. It may make one.
    pub async fn alone<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Committer<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let (core, store) = (Arc::clone(&self.core), self.desk.store);
        blocking(move || {
            let mut committer = Committer::new(&core, store);
            if committer.pen.is_stopped {
                return Err(stopping(()));
            }
            or_abort(|| committer.settle_doubt().and_then(|()| committer.until_first(|it| work.clone()(it))))
        })
        .await
    }

    pub async fn stop(&self) {
        let (stopped, wait) = oneshot::channel();
        drop(self.sender.send(Message::Stop(stopped)).await);
        drop(wait.await);
    }
}

fn run(core: Arc<Core>, desk: &Desk, mut queue: mpsc::Receiver<Message>) {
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
        let writes = commit_group(Committer::new(&core, desk.store), first, || next_job(false));
        let crowded =
            if writes > 1 { CROWD_MEMORY } else { desk.crowded.load(Ordering::Relaxed).saturating_sub(1) };
        desk.crowded.store(crowded, Ordering::Relaxed);
        desk.queued.fetch_sub(writes, Ordering::AcqRel);
    }
    core.stores[desk.store].pen.lock().is_stopped = true;
    drop((core, stopped));
}

/// Commits `first` with as many of `more` as fit, answers each, and says how many they were.
fn commit_group(mut committer: Committer<'_>, first: Job, mut more: impl FnMut() -> Option<Job>) -> usize {
    or_abort(|| {
        let mut jobs = vec![first];
        let committed = committer.settle_doubt().and_then(|()| {
            committer.until_first(|committer| {
                let group = stage(committer, &mut jobs, &mut more);
                committer.commit(group)
            })
        });
        let writes = jobs.len();
        jobs.into_iter().for_each(|Job(_, work)| work.answer(committed.clone()));
        committer.trim_log();
        writes
    })
}

/// Runs `jobs`, and adds to them while the group has room.
fn stage(
    committer: &Committer<'_>,
    jobs: &mut Vec<Job>,
    mut more: impl FnMut() -> Option<Job>,
) -> Vec<Staged> {
    let (mut group, mut done, mut changes, mut bytes) = (HashMap::<UserId, Staged>::default(), 0, 0, 0);
    while let Some(Job(user, work)) = jobs.get_mut(done) {
        let staged = group.entry(user.id.clone()).or_insert_with(|| Staged::new(Arc::clone(user)));
        let before = staged.changes.len();
        work.run(&mut committer.transaction(user, staged));
        changes += staged.changes.len() - before;
        bytes += staged.changes[before..].iter().map(|change| change.size()).sum::<usize>();
        done += 1;
        if done == jobs.len() && done < GROUP_WRITES && changes < GROUP_CHANGES && bytes < GROUP_BYTES {
            jobs.extend(more());
        }
    }
    group.into_values().collect()
}

/// After a panic part-way through a commit, only a restart can tell what the store holds.
fn or_abort<T>(commit: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(commit)).unwrap_or_else(|_| std::process::abort())
}
