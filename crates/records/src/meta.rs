//! The store's metadata record, which every commit rewrites unless it is guarded.

use memoryd_protocol::{Digest, reply};
use memoryd_seal::Keyring;
use memoryd_store::{Batch, Bytes};

use crate::clock::ClockState;
use crate::codec;
use crate::layout::{KEYRING_KEY, META_KEY};

/// The change log keeps the commits of at least this many sealed records, and at most twice as many.
const LOG_SEALS: u64 = 50_000;

reply! {
    #[derive(Copy, Default)]
    pub struct StoreMeta {
        /// The number of records ever sealed, which shows when a key must be replaced.
        pub seals: u64,
        /// The change log is trimmed up to this revision once enough has been sealed since.
        pub trim_mark: u64,
        pub seals_at_trim_mark: u64,
        pub clock: ClockState,
        /// The digest of the retention settings at the last commit.
        pub retention: Option<Digest>,
    }
}

impl StoreMeta {
    /// Returns whether the trim mark must move once `more` records are sealed.
    pub fn is_trim_due_after(&self, more: u64) -> bool {
        self.seals + more - self.seals_at_trim_mark >= LOG_SEALS
    }

    /// Adds an id and this record to the batch that will follow `revision`. Returns the updated metadata.
    pub fn add_to(mut self, batch: &mut Batch, keyring: &Keyring, revision: u64) -> Self {
        batch.id = rand::random();
        self.seals += batch.seals() + 1;
        if self.is_trim_due_after(0) {
            self.trim_mark = revision;
            self.seals_at_trim_mark = self.seals;
        }
        batch.records.extend(batch.keyring.is_some().then(|| (Bytes::from(KEYRING_KEY), None)));
        batch.records.push((Bytes::from(META_KEY), Some(codec::seal(keyring.store(), META_KEY, &self))));
        self
    }
}
