//! Receipts, which make a write with a `request_key` apply only once.

use memoryd_protocol::{Code, Digest, Error, Id, Millis, Name, Operation, Packed, Raw, Result, reply};

reply! {
    pub struct Receipt {
        /// The digest of the operation and its arguments.
        pub request: Digest,
        /// This is `None` once an erasure has dropped it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reply: Option<Packed>,
        pub at: Millis,
    }
}

impl Receipt {
    pub fn into_reply(self) -> Result<Packed> {
        let problem = "the write with this `request_key` was applied before, and its reply has been erased";
        self.reply.ok_or_else(|| Error::new(Code::Conflict, problem))
    }

    /// Drops a reply that may quote what the user has deleted, such as their settings. Ids and numbers stay.
    pub fn without_text(self) -> Self {
        Self { reply: self.reply.filter(|reply| !has_text(reply.raw())), ..self }
    }
}

/// Returns whether `raw` holds any text other than ids and the keys of maps.
fn has_text(raw: Raw<'_>) -> bool {
    match raw.as_str() {
        Some(text) => text.parse::<Id>().is_err(),
        None if raw.entries().next().is_some() => raw.entries().any(|(_, value)| has_text(value)),
        None => raw.children().any(has_text),
    }
}

/// A request key, and the digest of the request that it came with.
pub type Claim = (Name, Digest);

pub fn claim<O: Operation>(request_key: &Option<Name>, request: &O) -> Option<Claim> {
    request_key.clone().map(|key| (key, Digest::of(&(O::NAME, request))))
}
