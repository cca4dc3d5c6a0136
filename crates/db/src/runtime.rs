//! Runs blocking work without stalling tokio's worker threads.

use std::panic::{AssertUnwindSafe, catch_unwind};

use memoryd_protocol::Result;
use memoryd_records::internal;
use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work that may wait for a disk, a lock or the model, away from the async worker threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| internal())?
}

/// Runs blocking work on this thread. That saves two thread switches, but stalls the caller's task.
///
/// A worker thread first hands its other tasks to another thread. A single-threaded runtime belongs to the
/// caller, so it needs no hand-over.
pub(crate) fn in_place<T>(work: impl FnOnce() -> T) -> T {
    if is_own_thread() { work() } else { tokio::task::block_in_place(work) }
}

/// Returns whether the caller has a runtime to itself, so that its blocking work delays nobody else.
pub(crate) fn is_own_thread() -> bool {
    Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread
}

/// Aborts on a panic, because after a partial commit only a restart can tell what the store holds.
pub(crate) fn or_abort<T>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort())
}
