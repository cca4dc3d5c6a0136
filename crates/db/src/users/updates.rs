//! The committed changes that a user's index does not reflect yet.
//!
//! A commit only queues its changes here, so it never waits for a user's index. Whoever locks the index next
//! applies them first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memoryd_index::Index;
use memoryd_records::Policy;
use parking_lot::Mutex;

use super::edits::Edits;
use crate::cache::Cache;

pub(crate) enum Update {
    /// The cache loses the versions that the edits replace.
    Edits(Edits, Arc<Cache>),
    /// A rebuilt index, with the policy that it was built under.
    Replacement(Box<Index>, Arc<Policy>),
    /// The use counts that another daemon saved.
    Usage(Vec<u8>),
    /// Another daemon saved a snapshot.
    Snapshot,
}

#[derive(Default)]
pub(crate) struct Updates {
    queue: Mutex<Vec<Update>>,
    is_waiting: AtomicBool,
}

impl Updates {
    /// Whoever sees the effects of `meanwhile` also sees the updates, and the reverse.
    ///
    /// Returns false if earlier updates were still waiting, so that whoever applies those applies these too.
    pub fn push(&self, updates: impl IntoIterator<Item = Update>, meanwhile: impl FnOnce()) -> bool {
        let mut queue = self.queue.lock();
        queue.extend(updates);
        let is_first = !self.is_waiting.swap(true, Ordering::SeqCst);
        meanwhile();
        is_first
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::SeqCst)
    }

    /// The caller must hold the index's write lock until it has applied them.
    pub fn take(&self) -> Vec<Update> {
        let mut queue = self.queue.lock();
        self.is_waiting.store(false, Ordering::SeqCst);
        std::mem::take(&mut queue)
    }
}
