//! A commit, its outcome, and its entry in the change log.

use serde::{Deserialize, Serialize};

use crate::{Bytes, GraphEdits};

/// A random id, by which a commit can be recognised in the change log if its result was lost.
pub type CommitId = u128;

/// The last commit of a store. An empty store has the default value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub revision: u64,
    pub commit: CommitId,
}

impl Head {
    pub fn after(self, batch: &Batch) -> Self {
        Self { revision: self.revision + 1, commit: batch.id }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub id: CommitId,
    /// Each key appears at most once. A value of `None` deletes.
    pub records: Vec<(Bytes, Option<Bytes>)>,
    pub events: Vec<Bytes>,
    pub graph: GraphEdits,
    /// A new keyring. The backend keeps no copy of the old one.
    pub keyring: Option<Bytes>,
    /// Whether the batch adds no memory, so that a backend that is short of space should still accept it.
    pub only_deletes: bool,
}

impl Batch {
    pub fn value_bytes(&self) -> usize {
        self.records.iter().flat_map(|(_, value)| value).map(|value| value.len()).sum()
    }

    /// Returns at least the number of its sealed records and events.
    pub fn seals(&self) -> u64 {
        (self.records.len() + self.events.len()) as u64
    }

    /// Returns this batch's entry for the change log.
    pub fn change(&self, revision: u64) -> Change {
        Change {
            head: Head { revision, commit: self.id },
            keys: self.records.iter().map(|(key, _)| key.clone()).collect(),
            events: self.events.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The whole batch is applied and durable.
    Committed,
    /// The head was not the expected one, so none of the batch is applied.
    Conflict,
    /// Either all or none of the batch is applied. Send it again, and after a conflict look for its id in the
    /// change log.
    Unknown,
}

/// One entry of the change log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub head: Head,
    pub keys: Vec<Bytes>,
    pub events: Vec<Bytes>,
}

/// Builds the result of `Backend::changes` from the head's revision and the entries found after `after`.
///
/// Returns `None` unless the revisions are consecutive from `after + 1`, because a trim that is not atomic
/// can remove entries from the middle of what a reader finds.
pub fn consecutive_changes(after: u64, limit: usize, head: u64, found: Vec<Change>) -> Option<Vec<Change>> {
    let is_consecutive =
        found.iter().zip(after..u64::MAX).all(|(change, last)| change.head.revision == last + 1);
    let is_all_trimmed = found.is_empty() && after < head && limit > 0;
    (is_consecutive && !is_all_trimmed).then_some(found)
}
