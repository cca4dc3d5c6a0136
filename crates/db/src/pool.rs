//! The threads that run users' writes, and the work that a commit leaves for later.

use memoryd_protocol::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// Threads start when they are needed and end when they are idle. Further work waits in order of arrival.
const MAX_THREADS: usize = 64;

/// The pool has a runtime of its own, because a caller's runtime may end with its connection.
pub(crate) struct Pool {
    runtime: Option<Runtime>,
    tasks: TaskTracker,
}

impl Pool {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().max_blocking_threads(MAX_THREADS).build();
        let runtime =
            runtime.map_err(|error| Error::unavailable(format!("cannot start threads: {error}")))?;
        Ok(Self { runtime: Some(runtime), tasks: TaskTracker::new() })
    }

    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        if let Some(runtime) = &self.runtime {
            self.tasks.spawn_blocking_on(work, runtime.handle());
        }
    }

    /// Returns whether some work may be waiting for a thread.
    pub fn is_full(&self) -> bool {
        self.tasks.len() > MAX_THREADS
    }

    /// Keeps [`Self::close`] from returning while the token lives. Returns `None` once the pool is closing.
    pub fn hold_open(&self) -> Option<TaskTrackerToken> {
        Some(self.tasks.token()).filter(|_| !self.tasks.is_closed())
    }

    /// Waits for all work, including the work that it spawns.
    pub async fn close(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Drop for Pool {
    /// The last owner may be async code or one of the pool's threads, so this must not wait.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
