//! Turns the lower layers' failures into the protocol's errors.

use memoryd_protocol::{Code, Error, Result};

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

pub fn internal() -> Error {
    Error::unavailable("the daemon failed on this request; its log says where")
}

/// Runs work that may wait for a disk, a lock or the model, away from the async worker threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| internal())?
}
