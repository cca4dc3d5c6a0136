//! A store's one writer: it orders writes, and commits all that have queued as one batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use foldhash::HashMap;
use memoryd_protocol::{Error, Result, UserId};
use tokio::sync::{OwnedRwLockReadGuard, mpsc, oneshot};

use crate::commit::Committer;
use crate::engine::Core;
use crate::failure::internal;
use crate::store::Ledger;
use crate::transaction::{Staged, Transaction};
use crate::users::User;

/// Writes that may wait for the writer. Further ones wait for a place.
const QUEUE: usize = 1024;
/// A group takes no more writes once it has this many, or this many changes or bytes.
const GROUP_WRITES: usize = 1024;
const GROUP_CHANGES: usize = 10_000;
const GROUP_BYTES: usize = 16 << 20;

/// Tells a write's caller how it went, given how its commit went.
type Answer = Box<dyn FnOnce(Result<()>)>;
type Work = Box<dyn FnOnce(&mut Transaction<'_>) -> Answer + Send>;

enum Message {
    Write(Arc<User>, Work),
    /// Dropped once the writer has let go of the store.
    Stop(oneshot::Sender<()>),
}

pub struct Writer(mpsc::Sender<Message>);

fn stopping<E>(_: E) -> Error {
    Error::unavailable("the daemon is stopping")
}

impl Writer {
    pub fn start(core: Arc<Core>, store: usize, ledger: Ledger) -> Self {
        let (sender, queue) = mpsc::channel(QUEUE);
        std::thread::spawn(move || {
            // After a panic part-way through a commit, only a restart can tell what the store holds.
            let stopped = catch_unwind(AssertUnwindSafe(|| run(Committer::new(&core, store, ledger), queue)));
            let stopped = stopped.unwrap_or_else(|_| std::process::abort());
            drop(core);
            drop(stopped);
        });
        Self(sender)
    }

    /// Returns once `work` has its place in the order. The inner future ends when it is durable and indexed.
    ///
    /// If `work` fails, nothing that it did is kept. `turn` is `None` only for a caller that holds the
    /// user's `writing` lock alone.
    pub async fn submit<T, F>(
        &self,
        user: Arc<User>,
        turn: Option<OwnedRwLockReadGuard<()>>,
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
        // If the writer is gone, so is `answer`.
        drop(self.0.send(Message::Write(user, work)).await);
        async { answered.await.map_err(stopping)? }
    }

    pub async fn stop(&self) {
        let (stopped, wait) = oneshot::channel();
        drop(self.0.send(Message::Stop(stopped)).await);
        drop(wait.await);
    }
}

fn run(mut committer: Committer<'_>, mut queue: mpsc::Receiver<Message>) -> Option<oneshot::Sender<()>> {
    let mut stopped = None;
    while let Some(first) = queue.blocking_recv() {
        let is_ready = committer.settle_doubt();
        let (mut group, mut answers) = (HashMap::<UserId, Staged>::default(), Vec::new());
        let (mut next, mut changes, mut bytes) = (Some(first), 0, 0);
        while let Some(message) = next.take() {
            match message {
                Message::Write(user, work) => {
                    let staged =
                        group.entry(user.id.clone()).or_insert_with(|| Staged::new(Arc::clone(&user)));
                    let before = staged.changes.len();
                    answers.push(work(&mut committer.transaction(&user, staged)));
                    changes += staged.changes.len() - before;
                    bytes += staged.changes[before..].iter().map(|change| change.size()).sum::<usize>();
                }
                Message::Stop(sender) => {
                    queue.close();
                    stopped = Some(sender);
                }
            }
            if answers.len() < GROUP_WRITES && changes < GROUP_CHANGES && bytes < GROUP_BYTES {
                next = queue.try_recv().ok();
            }
        }
        let committed = is_ready.and_then(|()| committer.commit(group.into_values().collect()));
        answers.into_iter().for_each(|answer| answer(committed.clone()));
        committer.trim_log();
    }
    stopped
}
