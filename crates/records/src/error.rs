//! Builds the errors that the storage layers report to callers.

use memoryd_protocol::{Code, Error};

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
    Error::unavailable("the store is recovering from a failed write; try again")
}

pub fn too_busy() -> Error {
    Error::unavailable("other daemons keep the store busy; try again")
}

pub fn internal() -> Error {
    Error::unavailable("the daemon failed on this request; see its log for the cause")
}

/// Discards a decoder's message, which could quote the record and so put a user's text in the log.
pub fn unreadable<E>(_: E) -> Error {
    corrupt("a record has an unknown format")
}

pub fn daemon_stopping() -> Error {
    Error::unavailable("the daemon is stopping")
}
