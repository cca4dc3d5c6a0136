//! A store's one writer: it orders writes, and commits all that have queued as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use memoryd_protocol::{Error, Result, UserId};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, mpsc, oneshot};

use crate::commit::Committer;
use crate::engine::Core;
use crate::failure::{blocking, in_place, internal};
use crate::store::Ledger;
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

/// Tells a write's caller how it went, given how its commit went.
type Answer = Box<dyn FnOnce(Result<()>)>;
type Work = Box<dyn FnOnce(&mut Transaction<'_>) -> Answer + Send>;

struct Job(Arc<User>, Work);

enum Message {
    Write(Job),
    /// Dropped once the writer has let go of the store.
    Stop(oneshot::Sender<()>),
}

/// Where a write runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Queued,
    /// On the caller's thread if no other write is about, which spares two waits for a thread to wake.
    InPlaceIfAlone,
}

struct Desk {
    /// `None` once stopped.
    committer: Mutex<Option<Committer>>,
    /// Writes that were queued and are not committed yet.
    queued: AtomicUsize,
    /// Counts down from the last time that writes shared a commit, as they then may again.
    crowded: AtomicUsize,
}

pub struct Writer {
    sender: mpsc::Sender<Message>,
    desk: Arc<Desk>,
}

pub fn stopping<E>(_: E) -> Error {
    Error::unavailable("the daemon is stopping")
}

impl Writer {
    pub fn start(core: Arc<Core>, store: usize, ledger: Ledger) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE);
        let committer = Mutex::new(Some(Committer::new(core, store, ledger)));
        let desk = Arc::new(Desk { committer, queued: 0.into(), crowded: 0.into() });
        let own_desk = Arc::clone(&desk);
        std::thread::spawn(move || run(&own_desk, queue));
        Self { sender, desk }
    }

    /// Gives the job back if it has to queue.
    fn try_in_place(&self, job: Job) -> Option<Job> {
        let Desk { committer, queued, crowded } = &*self.desk;
        let is_alone = queued.load(Ordering::Acquire) == 0 && crowded.load(Ordering::Relaxed) == 0;
        let mut committer = is_alone.then(|| committer.try_lock()).flatten();
        let Some(committer) = committer.as_deref_mut().and_then(Option::as_mut) else { return Some(job) };
        in_place(|| commit_group(committer, job, || None));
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
        manner: Manner,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let work: Work = Box::new(move |transaction| {
            let mark = transaction.mark();
            let whole = || work(transaction).and_then(|done| transaction.finish().map(|()| done));
            let outcome = catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(|_| Err(internal()));
            if outcome.is_err() {
                transaction.roll_back(mark);
            }
            // Even a refusal waits for the commit, since it may rest on an earlier write of the group.
            Box::new(move |committed| drop((turn, answer.send(committed.and(outcome)))))
        });
        let job = Job(user, work);
        if let Some(job) = if manner == Manner::Queued { Some(job) } else { self.try_in_place(job) } {
            // If the writer is gone, so is `answer`.
            if let Ok(place) = self.sender.reserve().await {
                self.desk.queued.fetch_add(1, Ordering::AcqRel);
                place.send(Message::Write(job));
            }
        }
        async { answered.await.map_err(stopping)? }
    }

    /// Runs `work` between two commits, with no commit in doubt.
    pub async fn alone<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Committer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let desk = Arc::clone(&self.desk);
        blocking(move || {
            let mut committer = desk.committer.lock();
            let committer = committer.as_mut().ok_or(()).map_err(stopping)?;
            or_abort(|| committer.settle_doubt().and_then(|()| work(committer)))
        })
        .await
    }

    pub async fn stop(&self) {
        let (stopped, wait) = oneshot::channel();
        drop(self.sender.send(Message::Stop(stopped)).await);
        drop(wait.await);
    }
}

fn run(desk: &Desk, mut queue: mpsc::Receiver<Message>) {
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
        let Some(committer) = &mut *desk.committer.lock() else { break };
        let writes = commit_group(committer, first, || next_job(false));
        let crowded =
            if writes > 1 { CROWD_MEMORY } else { desk.crowded.load(Ordering::Relaxed).saturating_sub(1) };
        desk.crowded.store(crowded, Ordering::Relaxed);
        desk.queued.fetch_sub(writes, Ordering::AcqRel);
    }
    drop(desk.committer.lock().take());
    drop(stopped);
}

/// Commits `first` with as many of `more` as fit, answers each, and says how many they were.
fn commit_group(committer: &mut Committer, first: Job, mut more: impl FnMut() -> Option<Job>) -> usize {
    or_abort(|| {
        let is_ready = committer.settle_doubt();
        let (mut group, mut answers) = (HashMap::<UserId, Staged>::default(), Vec::new());
        let (mut next, mut changes, mut bytes) = (Some(first), 0, 0);
        while let Some(Job(user, work)) = next.take() {
            let staged = group.entry(user.id.clone()).or_insert_with(|| Staged::new(Arc::clone(&user)));
            let before = staged.changes.len();
            answers.push(work(&mut committer.transaction(&user, staged)));
            changes += staged.changes.len() - before;
            bytes += staged.changes[before..].iter().map(|change| change.size()).sum::<usize>();
            if answers.len() < GROUP_WRITES && changes < GROUP_CHANGES && bytes < GROUP_BYTES {
                next = more();
            }
        }
        let (committed, writes) =
            (is_ready.and_then(|()| committer.commit(group.into_values().collect())), answers.len());
        answers.into_iter().for_each(|answer| answer(committed.clone()));
        committer.trim_log();
        writes
    })
}

/// After a panic part-way through a commit, only a restart can tell what the store holds.
fn or_abort<T>(commit: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(commit)).unwrap_or_else(|_| std::process::abort())
}
