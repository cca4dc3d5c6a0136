//! Tombstones keep an import from bringing back what the user has forgotten. Each holds only a digest.

use memoryd_protocol::{Digest, Id, Result, frame};
use memoryd_store::Bytes;

use crate::layout::RecordKind;
use crate::user_records::UserRecords;

impl UserRecords<'_> {
    /// Returns a tombstone's name and content. The name is a keyed hash, so a backend cannot test a guess.
    pub fn tombstone(&self, digest: Digest) -> (Id, Vec<u8>) {
        let plain = frame::to_bytes(&digest);
        (Id::from_bytes(self.keys.hash(&plain)), plain)
    }

    /// Returns those of `digests` that have a tombstone.
    pub fn with_tombstones(&self, digests: &[Digest]) -> Result<Vec<Digest>> {
        if digests.is_empty() || self.page(RecordKind::Tombstone, None, 1)?.is_empty() {
            return Ok(Vec::new());
        }
        let names: Vec<Id> = digests.iter().map(|&digest| self.tombstone(digest).0).collect();
        let found = digests.iter().zip(self.sealed_many([RecordKind::Tombstone], &names)?);
        Ok(found.filter(|(_, [sealed])| sealed.is_some()).map(|(&digest, _)| digest).collect())
    }

    /// Returns the digests in a page of tombstones, without the damaged ones.
    pub fn open_tombstones(&self, page: &[(Id, Bytes)]) -> Vec<Digest> {
        page.iter()
            .filter_map(|(name, sealed)| self.open(RecordKind::Tombstone, *name, sealed).ok())
            .collect()
    }
}
