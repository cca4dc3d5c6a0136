//! `request_key`: a write that is sent twice applies once.

use memoryd_protocol::{Code, Digest, Error, Millis, Name, Operation, Packed, Result, reply};

use crate::transaction::Transaction;
use crate::vault::Shelf;

reply! {
    pub struct Receipt {
        /// Of the operation and its arguments.
        pub request: Digest,
        pub reply: Packed,
        pub at: Millis,
    }
}

/// A request key, and the digest of the request that it came with.
pub type Claim = (Name, Digest);

pub fn claim<O: Operation>(request_key: &Option<Name>, request: &O) -> Option<Claim> {
    request_key.clone().map(|key| (key, Digest::of(&(O::NAME, request))))
}

impl Transaction<'_> {
    /// The reply that this request got before, if it did.
    pub(super) fn earlier_reply(&self, (key, request): &Claim) -> Result<Option<Packed>> {
        let mut receipt = self.staged.receipts.get(key).cloned();
        // A key is unique within its user, whichever store the write went to.
        for vault in self.core.stores.iter().filter_map(|store| store.vault(&self.staged.user.id)) {
            if receipt.is_none() {
                receipt = vault.get(Shelf::Receipts, vault.receipt_name(key))?;
            }
        }
        match receipt {
            Some(receipt) if receipt.request != *request => {
                Err(Error::new(Code::Conflict, "this `request_key` was used before, with other arguments"))
            }
            receipt => Ok(receipt.map(|receipt| receipt.reply)),
        }
    }

    /// Runs `write` unless it has run before. Its receipt commits with it; a write that fails leaves none.
    pub(super) fn once(
        &mut self,
        claim: Option<Claim>,
        write: impl FnOnce(&mut Self) -> Result<Packed>,
    ) -> Result<Packed> {
        let Some(claim) = claim else { return write(self) };
        if let Some(reply) = self.earlier_reply(&claim)? {
            return Ok(reply);
        }
        let reply = write(self)?;
        self.finish()?;
        self.staged
            .receipts
            .insert(claim.0, Receipt { request: claim.1, reply: reply.clone(), at: self.now });
        Ok(reply)
    }
}
