//! A bounded queue that at most one thread works on at a time.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// When this many writes are queued, senders wait.
const QUEUE_WRITES: usize = 1024;
/// After writes have shared a commit, all writes are queued until this many commits in a row hold only one.
const SINGLE_WRITES_BEFORE_INLINE: usize = 4;

struct State<T> {
    writes: VecDeque<T>,
    has_thread: bool,
    /// While this is above zero, writes are queued so that they can share a commit again.
    inline_backoff: usize,
}

pub(crate) struct WriteQueue<T> {
    state: Mutex<State<T>>,
    room: Semaphore,
}

impl<T> Default for WriteQueue<T> {
    fn default() -> Self {
        let state = State { writes: VecDeque::new(), has_thread: false, inline_backoff: 0 };
        Self { state: Mutex::new(state), room: Semaphore::new(QUEUE_WRITES) }
    }
}

impl<T> WriteQueue<T> {
    /// Waits for room. Returns true if no thread works on the queue, so that the caller must provide one.
    pub async fn push(&self, write: T) -> bool {
        if let Ok(permit) = self.room.acquire().await {
            permit.forget();
        }
        let mut state = self.state.lock();
        state.writes.push_back(write);
        !std::mem::replace(&mut state.has_thread, true)
    }

    pub fn pop(&self) -> Option<T> {
        self.state.lock().writes.pop_front().inspect(|_| self.room.add_permits(1))
    }

    /// Returns whether recent writes came alone, so that the next one gains nothing from waiting for company.
    pub fn is_quiet(&self) -> bool {
        self.state.lock().inline_backoff == 0
    }

    /// Ends a commit of this many writes. Returns true if more are queued, so that the queue still needs its
    /// thread.
    pub fn end_group(&self, writes: usize) -> bool {
        let mut state = self.state.lock();
        state.inline_backoff =
            if writes > 1 { SINGLE_WRITES_BEFORE_INLINE } else { state.inline_backoff.saturating_sub(1) };
        state.has_thread = !state.writes.is_empty();
        state.has_thread
    }
}
