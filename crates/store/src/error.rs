//! The errors of a backend.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was changed, and a retry may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// The stored data differs from what was committed.
    #[error("the store is damaged: {0}")]
    Corrupt(String),
}
