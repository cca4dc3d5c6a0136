//! Lets a commit to a shared store depend only on its own users, so that other users' commits do not conflict.
//!
//! Each of a user's commits rewrites their pending work, and each unguarded commit rewrites the store's metadata.
//! If those records still have the bytes that this daemon knows, it has missed nothing that concerns the user.

use foldhash::{HashMap, HashSet};
use memoryd_protocol::Millis;
use memoryd_records::{META_KEY, PENDING_WORK_PREFIX, StoreMeta};
use memoryd_store::{Batch, Bytes, CommitId, Guard};

/// A guarded commit does not write the metadata. So an unguarded commit is made after this many seals or this much
/// time, and whenever the change log is due to be trimmed.
const MAX_UNRECORDED_SEALS: u64 = 8192;
const MAX_UNRECORDED_MS: Millis = 1000;
const MAX_RECORDS: usize = 4096;

#[derive(Default)]
pub(crate) struct Guards {
    /// The sealed metadata as last seen, and the pending work as this daemon last wrote it.
    records: HashMap<Bytes, Bytes>,
    /// The number of records that guarded commits have sealed, and that the metadata does not count yet.
    pub unrecorded_seals: u64,
    /// This daemon's commits that came after some which it has not applied yet.
    pub ahead: HashSet<CommitId>,
}

fn is_guard(key: &[u8]) -> bool {
    key == META_KEY || key.starts_with(PENDING_WORK_PREFIX)
}

impl Guards {
    /// Returns the guard of a batch without metadata, or `None` if it must be committed at the head instead.
    pub fn guard_of(
        &self,
        batch: &Batch,
        revision: u64,
        stored: &StoreMeta,
        wanted: &StoreMeta,
    ) -> Option<Guard> {
        let age_ms = wanted.clock.last_seen? - stored.clock.last_seen?;
        let mut unchanged = *wanted;
        unchanged.clock.last_seen = stored.clock.last_seen;
        let is_meta_recent = unchanged == *stored
            && age_ms.abs() < MAX_UNRECORDED_MS
            && self.unrecorded_seals < MAX_UNRECORDED_SEALS
            && !stored.is_trim_due_after(self.unrecorded_seals + batch.seals());
        if !is_meta_recent || batch.keyring.is_some() {
            return None;
        }
        let keys = batch.records.iter().map(|(key, _)| key.clone()).filter(|key| is_guard(key));
        let known = |key| self.records.get(&key).cloned().map(|value| (key, value));
        Some(Guard {
            revision,
            records: keys.chain([Bytes::from(META_KEY)]).map(known).collect::<Option<_>>()?,
        })
    }

    /// Notes the records of a commit that this daemon has made.
    pub fn note_commit(&mut self, batch: &Batch) {
        if self.records.len() >= MAX_RECORDS {
            self.records.retain(|key, _| key == META_KEY);
        }
        for (key, value) in batch.records.iter().filter(|(key, _)| is_guard(key)) {
            self.set(key, value.clone());
        }
    }

    pub fn set(&mut self, key: &Bytes, value: Option<Bytes>) {
        match value {
            Some(value) => self.records.insert(key.clone(), value),
            None => self.records.remove(key),
        };
    }
}
