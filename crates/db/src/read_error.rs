//! The ways in which one attempt at a read can fail.

use memoryd_protocol::{Error, Result};

/// Why an attempt at a read ended early.
#[derive(Clone)]
pub enum ReadError {
    /// A record is not the version that the index chose, so the read must run again.
    Stale,
    Failed(Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type ReadResult<T> = Result<T, ReadError>;
