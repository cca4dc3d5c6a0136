//! The commit path: it takes changes to the backend and then to the indexes, and applies other daemons' commits.
//!
//! A commit names the head at which it was made, so a shared server accepts only a commit that has seen all
//! the others. Start at [`committer`].

pub(crate) mod committer;
pub(crate) mod lock;
pub(crate) mod pause;
pub(crate) mod pending_work;
pub(crate) mod remote;
pub(crate) mod sealed;
