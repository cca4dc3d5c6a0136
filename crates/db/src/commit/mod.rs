//! The commit path: it takes sealed changes to the backend, queues them for the indexes, and reads other daemons' commits.
//!
//! A commit names the head at which it was made, so a shared server accepts only a commit that has seen all
//! the others. A [guarded](guards) commit needs to have seen only those of its own users. Start at [`committer`].

pub(crate) mod committer;
pub(crate) mod guards;
pub(crate) mod lock;
pub(crate) mod pause;
pub(crate) mod pending_work;
pub(crate) mod queue;
pub(crate) mod remote;
pub(crate) mod sealed;
pub(crate) mod staged;
