//! Receipts, which make a write with a `request_key` apply only once.

use memoryd_protocol::{Digest, Millis, Name, Operation, Packed, reply};

reply! {
    pub struct Receipt {
        /// The digest of the operation and its arguments.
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
