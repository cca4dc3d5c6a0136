//! The traits that a backend implements.

use std::time::Duration;

use crate::{Batch, Bytes, Change, Graph, GuardedCommits, Head, Outcome, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Durability {
    /// A commit is on disk before it is acknowledged.
    Durable,
    /// A crash of the server can lose the last commits. The text gives the reason.
    Delayed(String),
    /// Any data can be lost. The text gives the reason.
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

/// The name of the write lease. While one daemon holds it, the others' commits are conflicts. The holder's
/// next commit releases it.
pub const WRITE_LEASE: &str = "turn";

/// Leases let several daemons share a store. They only divide the work; the expected head of each commit is
/// what keeps the data correct.
pub trait Leases {
    /// Takes or renews a lease for `time` on the server's clock, and returns false if another daemon holds
    /// it. A `time` of zero releases the lease.
    fn lease(&self, name: &str, time: Duration) -> Result<bool>;
}

/// A store of records with a change log. Every method may block, so none may run on an async worker thread.
///
/// A damaged record is no error, because it must not hide the others. Its value is returned either as it is
/// stored or as empty, and neither opens with any key.
pub trait Backend: Send + Sync {
    fn head(&self) -> Result<Head>;

    /// Returns the records in the order of `keys`, all as of one commit.
    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>>;

    /// Returns a page of the records whose keys start with `prefix` and sort above `after`, in key order.
    ///
    /// A page has at most `limit` records, and ends once it holds [`PAGE_BYTES`](crate::PAGE_BYTES). An empty
    /// page means that the scan is finished.
    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>>;

    /// Applies all of `batch` or none, if the head is still `expected`.
    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome>;

    /// Returns up to `limit` consecutive commits after revision `after`, or `None` if some of them were
    /// trimmed. The list has no gap, even if a trim runs at the same time.
    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>>;

    /// Drops the change log up to and including `revision`.
    fn trim(&self, revision: u64) -> Result<()>;

    /// Returns the wrapped keyring, or `None` if no commit has stored one yet.
    fn keyring(&self) -> Result<Option<Bytes>>;

    /// Frees the space of deleted and replaced records. Commits continue meanwhile.
    fn reclaim(&self) -> Result<()> {
        Ok(())
    }

    /// Returns the store's size on disk, including garbage.
    fn stored_bytes(&self) -> Result<u64> {
        Ok(0)
    }

    fn info(&self) -> Info;

    /// Returns `Some` if other daemons may also write to this store.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }

    /// Returns `Some` if the server lets several daemons' commits go on side by side.
    fn guarded(&self) -> Option<&dyn GuardedCommits> {
        None
    }

    /// Returns `Some` if this backend stores each batch's `graph`.
    fn graph(&self) -> Option<&dyn Graph> {
        None
    }
}
