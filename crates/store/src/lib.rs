//! The contract between the engine and whatever keeps its sealed records.
//!
//! Depends on no other memoryd crate. Start at [`Backend`]; [`conformance`] is the suite that every
//! backend passes. A backend sees only opaque bytes, so it never searches, filters or expires anything.

pub mod conformance;
mod graph;

use std::time::Duration;

pub use graph::*;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A key, a sealed record or a sealed event.
pub type Bytes = ByteBuf;

/// Random, so that a commit can be recognised after its answer was lost.
pub type CommitId = u128;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was changed, and a later try may work.
    #[error("{0}")]
    Unavailable(String),
    /// What is stored is not what was committed.
    #[error("the store is damaged: {0}")]
    Corrupt(String),
}

/// The last commit. An empty store has the default.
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
    /// Each key at most once. `None` deletes.
    pub records: Vec<(Bytes, Option<Bytes>)>,
    pub events: Vec<Bytes>,
    pub graph: GraphEdits,
    /// Replaces the keyring. The backend keeps no copy of the old one.
    pub keyring: Option<Bytes>,
    /// It adds no memory, so a backend that is short of room should still take it.
    pub only_deletes: bool,
}

impl Batch {
    pub fn value_bytes(&self) -> usize {
        self.records.iter().flat_map(|(_, value)| value).map(|value| value.len()).sum()
    }

    /// What the change log keeps of this batch.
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
    /// All of it is applied and durable.
    Committed,
    /// The head was not the expected one, and none of it is applied.
    Conflict,
    /// All or none of it is applied. Send it again, and on a conflict look for its id in the changes.
    Unknown,
}

/// One entry of the change log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub head: Head,
    pub keys: Vec<Bytes>,
    pub events: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Durability {
    /// A commit is on disk before it is acknowledged.
    Durable,
    /// A crash of the server can lose the last commits, for this reason.
    Delayed(String),
    /// Anything can be lost, for this reason.
    Volatile(String),
}

#[derive(Clone, Debug)]
pub struct Info {
    pub name: &'static str,
    pub version: String,
    pub durability: Durability,
    /// A server's URL, without its password.
    pub url: Option<String>,
}

impl Info {
    pub fn durable(name: &'static str, version: impl Into<String>) -> Self {
        Self { name, version: version.into(), durability: Durability::Durable, url: None }
    }
}

/// While one holds this lease, the others' commits are conflicts. Its own next commit ends it.
pub const WRITE_LEASE: &str = "turn";

/// What lets several daemons share a store. It only divides the work: the expected head keeps the data right.
pub trait Leases {
    /// Takes or renews a lease for `time` on the server's clock, unless another has it. Zero gives it up.
    fn lease(&self, name: &str, time: Duration) -> Result<bool>;
}

/// Every call may block, so none belongs on an async worker thread.
pub trait Backend: Send + Sync {
    fn head(&self) -> Result<Head>;

    /// The records, in the order asked for and all as of one commit.
    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>>;

    /// The records whose keys start with `prefix` and sort above `after`, in key order.
    ///
    /// A page has at most `limit` records and ends once it holds [`PAGE_BYTES`]. Only the last is empty.
    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>>;

    /// Applies all of `batch` or none, if the head is still `expected`.
    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome>;

    /// Up to `limit` commits after revision `after`, in order; `None` if some of them were trimmed.
    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>>;

    /// Drops the change log up to and including `revision`.
    fn trim(&self, revision: u64) -> Result<()>;

    /// The wrapped keys, once a commit has brought some.
    fn keyring(&self) -> Result<Option<Bytes>>;

    /// Gives back the space of what was deleted or replaced, while commits go on.
    fn reclaim(&self) -> Result<()> {
        Ok(())
    }

    /// What it takes on disk, garbage included.
    fn stored_bytes(&self) -> Result<u64> {
        Ok(0)
    }

    fn info(&self) -> Info;

    /// Only of a backend that other daemons may write to as well.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }

    /// Only of a backend that keeps a batch's `graph`.
    fn graph(&self) -> Option<&dyn Graph> {
        None
    }
}

/// What can still be read of a damaged store. A record that is lost is simply not there.
pub trait SalvageSource {
    fn keyring(&self) -> Result<Bytes>;

    /// The first key above `after` that starts with `prefix`.
    fn next_key(&self, prefix: &[u8], after: Option<&[u8]>) -> Option<Bytes>;

    fn get(&self, key: &[u8]) -> Option<Bytes>;

    /// Of the last commit that it has.
    fn revision(&self) -> u64;

    /// What is known to be lost, for a person to read.
    fn losses(&self) -> Vec<String>;
}

pub const PAGE_BYTES: usize = 8 << 20;
/// No key is longer.
pub const KEY_BYTES: usize = 64;

/// The least key that a [`Backend::scan`] can give.
pub fn scan_start(prefix: &[u8], after: Option<&[u8]>) -> Vec<u8> {
    after.filter(|after| *after >= prefix).map_or_else(|| prefix.to_vec(), |after| [after, &[0]].concat())
}

/// A key above all that start with `prefix`, and not above any later one.
pub fn scan_end(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[u8::MAX; KEY_BYTES + 1]].concat()
}

/// Builds the result of `Backend::changes` from the head's revision and the entries found after `after`.
///
/// Returns `None` unless the revisions are consecutive from `after + 1`, because a trim that is not atomic
/// can remove entries from the middle of what a reader finds.
pub fn unbroken(after: u64, limit: usize, head: u64, found: Vec<Change>) -> Option<Vec<Change>> {
    let is_consecutive =
        found.iter().zip(after..u64::MAX).all(|(change, last)| change.head.revision == last + 1);
    let is_all_trimmed = found.is_empty() && after < head && limit > 0;
    (is_consecutive && !is_all_trimmed).then_some(found)
}

/// Cuts a page from records in key order, as [`Backend::scan`] promises.
pub fn page(
    records: impl Iterator<Item = Result<(Bytes, Bytes)>>,
    limit: usize,
) -> Result<Vec<(Bytes, Bytes)>> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    for record in records.take(limit) {
        let record = record?;
        bytes += record.1.len();
        page.push(record);
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}
