//! Turns the lower layers' failures into the protocol's errors.

use memoryd_protocol::{Code, Error, Result};
use tokio::runtime::{Handle, RuntimeFlavor};

pub fn from_store(error: memoryd_store::Error) -> Error {
    let code = match error {
        memoryd_store::Error::Unavailable(_) => Code::Unavailable,
        memoryd_store::Error::Corrupt(_) => Code::Corrupt,
    };
    Error::new(code, error.to_string())
}

pub fn corrupt(problem: impl std::fmt::Display) -> Error {
    Error::new(Code::Corrupt, format!("the store is damaged: {problem}"))
}

pub fn recovering() -> Error {
    Error::unavailable("the store is recovering from a failed write")
}

pub fn too_busy() -> Error {
    Error::unavailable("other daemons keep the store busy; try again")
}

pub fn internal() -> Error {
    Error::unavailable("the daemon failed on this request; its log says where")
}

/// Runs work that may wait for a disk, a lock or the model, away from the async worker threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| internal())?
}

/// Runs such work on this thread, which spares two waits for a thread to wake and holds up the caller's task.
///
/// A worker first hands its other tasks to another thread. A single-threaded runtime is the caller's own.
pub fn in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}
