//! Read access to a damaged store.

use crate::{Bytes, Result};

/// The readable part of a damaged store. A lost record appears to be absent.
pub trait SalvageSource {
    fn keyring(&self) -> Result<Bytes>;

    /// Returns the first key above `after` that starts with `prefix`.
    fn next_key(&self, prefix: &[u8], after: Option<&[u8]>) -> Option<Bytes>;

    fn get(&self, key: &[u8]) -> Option<Bytes>;

    /// Returns the revision of the last commit that was found.
    fn revision(&self) -> u64;

    /// Returns how many commits are lost. The records that they replaced or deleted may be back.
    fn lost_commits(&self) -> u64;

    /// Returns whether other records are lost, whose keys are unknown.
    fn has_lost_records(&self) -> bool;
}
