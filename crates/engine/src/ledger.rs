//! The store's own counters, and what else every commit carries.

use memoryd_protocol::{Digest, Id, reply};
use memoryd_seal::Keyring;
use memoryd_store::{Batch, Bytes};

use crate::clock::Sighting;
use crate::vault;

/// The change log keeps the commits of between this many sealed records and twice as many.
const LOG_SEALS: u64 = 50_000;

/// No record has this key. A commit names it to tell other daemons that the keyring is new.
pub const KEYRING_KEY: &[u8] = b"k";
pub const LEDGER_KEY: &[u8] = b"s";

reply! {
    #[derive(Default)]
    pub struct Ledger {
        pub last_id: Id,
        /// All the records ever sealed, which tells when a key is worn.
        pub seals: u64,
        /// The change log is trimmed up to this revision once enough has been sealed since.
        pub trim_mark: u64,
        pub seals_at_trim_mark: u64,
        pub clock: Sighting,
        /// Of the retention settings at the last commit.
        pub retention: Option<Digest>,
    }
}

impl Ledger {
    /// Completes the batch that is to follow `revision`, and gives the ledger as that leaves it.
    pub fn enter(mut self, batch: &mut Batch, keyring: &Keyring, revision: u64) -> Self {
        batch.id = rand::random();
        self.seals += (batch.records.len() + batch.events.len() + 1) as u64;
        if self.seals - self.seals_at_trim_mark >= LOG_SEALS {
            (self.trim_mark, self.seals_at_trim_mark) = (revision, self.seals);
        }
        batch.records.extend(batch.keyring.is_some().then(|| (Bytes::from(KEYRING_KEY), None)));
        batch.records.push((Bytes::from(LEDGER_KEY), Some(vault::seal(keyring.store(), LEDGER_KEY, &self))));
        self
    }
}
