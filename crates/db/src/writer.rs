//! Orders each user's writes to a store, and gives them a thread.
//!
//! Each user has their own queue, and at most one thread works on it. So a user's slow or numerous writes delay
//! only that user. Users meet only in the store's commit queue, where their changes arrive already sealed.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use memoryd_protocol::{Result, UserId};
use memoryd_records::daemon_stopping;
use parking_lot::Mutex;
use tokio::sync::OwnedRwLockReadGuard;

use crate::runtime::{in_place, is_own_thread};
use crate::state::DbState;
use crate::transaction::txn::Transaction;
use crate::users::user::User;
use crate::write_group::{Job, commit_group};
use crate::write_queue::WriteQueue;

/// Where a write runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Dispatch {
    Queued,
    /// Runs on the caller's thread if the user has no other write under way, which saves two thread switches.
    Inline,
}

type Queue = WriteQueue<Job>;
type OwnedQueue = (Weak<User>, Arc<Queue>);

pub(crate) struct Writer {
    db: Arc<DbState>,
    store: usize,
    /// The queue of each loaded user who has written.
    queues: Mutex<HashMap<UserId, OwnedQueue>>,
}

impl Writer {
    pub fn new(db: Arc<DbState>, store: usize) -> Self {
        Self { db, store, queues: Mutex::default() }
    }

    fn queue_of(&self, user: &Arc<User>) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        if let Some((_, queue)) = queues.get(&user.id).filter(|(owner, _)| owner.strong_count() > 0) {
            return Arc::clone(queue);
        }
        // Every write holds its user, so the queue of an evicted user is empty.
        queues.retain(|_, (owner, _)| owner.strong_count() > 0);
        let queue = Arc::<Queue>::default();
        queues.insert(user.id.clone(), (Arc::downgrade(user), Arc::clone(&queue)));
        queue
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
        let queue = self.queue_of(&user);
        let (job, answered) = Job::new(user, write_guard, work);
        // After the pool has closed, the job is dropped, and the caller gets an error.
        if let Some(_open) = self.db.pool.hold_open()
            && queue.push(job).await
        {
            let is_done = dispatch == Dispatch::Inline && queue.is_quiet() && self.try_inline(&queue);
            if !is_done {
                spawn(&self.db, self.store, queue);
            }
        }
        async { answered.await.map_err(|_| daemon_stopping())? }
    }

    /// Commits one group on this thread, if it may block. Returns whether that emptied the queue.
    fn try_inline(&self, queue: &Queue) -> bool {
        let permit = (!is_own_thread()).then(|| self.db.threads_in_place.try_acquire());
        !matches!(permit, Some(Err(_))) && !in_place(|| run_group(&self.db, self.store, queue))
    }
}

fn spawn(db: &DbState, store: usize, queue: Arc<Queue>) {
    db.spawn(move |db| {
        while run_group(db, store, &queue) {
            if db.pool.is_full() {
                // The users who wait for a thread go first.
                return spawn(db, store, queue);
            }
        }
    });
}

/// Commits the writes at the front of the queue, and returns whether more are waiting.
fn run_group(db: &DbState, store: usize, queue: &Queue) -> bool {
    let writes = queue.pop().map_or(0, |first| commit_group(db, store, first, || queue.pop()));
    queue.end_group(writes)
}
