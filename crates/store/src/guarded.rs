//! Commits that depend on a few records instead of the head, so that unrelated ones do not conflict.

use crate::{Batch, Bytes, Head, Result};

/// At most this many commits can lie between a guard's revision and its commit.
pub const MAX_UNSEEN_COMMITS: u64 = 4096;

/// What must still hold for a commit to be stored.
#[derive(Clone, Debug)]
pub struct Guard {
    /// A revision that the store has reached.
    pub revision: u64,
    /// Records that must exist with exactly these values.
    pub records: Vec<(Bytes, Bytes)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardedOutcome {
    /// The whole batch is durable, and its commit follows this one.
    CommittedAfter(Head),
    /// None of the batch is applied.
    Conflict,
    /// Either all or none of the batch is applied.
    Unknown,
}

pub trait GuardedCommits {
    /// Applies all of `batch` or none, after whichever commit is the last. The batch must have no keyring.
    ///
    /// It is a conflict if the guard fails, or if another daemon holds the write lease. A server may also refuse
    /// at a few revisions, which an ordinary commit then gets past.
    fn commit_guarded(&self, guard: &Guard, batch: &Batch) -> Result<GuardedOutcome>;
}
