//! Tracks the background work that a request briefly waits for.
//!
//! The wait lets a recall find a memory by meaning right after it is stored, and gives a discovery its
//! novelty before the write is answered.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use memoryd_index::Index;
use memoryd_protocol::Id;
use tokio::sync::watch;

/// Requests wait for the whole backlog if it has at most this many short texts.
const SMALL_BACKLOG: u64 = 64;
/// With a larger backlog, they wait only for this many of the last texts that came in small writes.
const LAST_FEW: usize = 8;
const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct AwaitedWork {
    texts: watch::Sender<Vec<Id>>,
    unjudged: watch::Sender<u64>,
    /// The number of short texts and of long texts that are not embedded.
    backlogs: [AtomicU64; 2],
}

impl AwaitedWork {
    /// Runs after each commit, with the ids that the commit wrote.
    pub(crate) fn update(&self, index: &Index, written: &[Id]) {
        let backlog = index.backlog(false);
        let table = index.table();
        for (count, is_long) in self.backlogs.iter().zip([false, true]) {
            count.store(index.backlog(is_long).len(), Ordering::Relaxed);
        }
        self.unjudged.send_replace(table.unjudged().len());
        self.texts.send_modify(|awaited| {
            if backlog.len() <= SMALL_BACKLOG {
                *awaited = backlog.iter().map(|slot| table.version_ref(slot).id).collect();
                return;
            }
            if written.len() <= LAST_FEW {
                awaited.retain(|id| !written.contains(id));
                awaited.extend(written);
            }
            awaited.retain(|&id| table.slot(id).is_some_and(|slot| backlog.contains(slot)));
            awaited.drain(..awaited.len().saturating_sub(LAST_FEW));
        });
    }

    /// Counts the texts that are not embedded, without locking the index.
    pub fn backlog(&self, long: bool) -> u64 {
        self.backlogs[usize::from(long)].load(Ordering::Relaxed)
    }

    pub fn ids(&self) -> Vec<Id> {
        self.texts.borrow().clone()
    }

    /// The receiver is notified at every commit for this user.
    pub fn subscribe(&self) -> watch::Receiver<Vec<Id>> {
        self.texts.subscribe()
    }

    /// Waits until the discoveries are judged, unless there are many of them.
    pub async fn wait_for_novelty(&self) {
        let mut unjudged = self.unjudged.subscribe();
        let done = async { drop(unjudged.wait_for(|&count| count == 0 || count > SMALL_BACKLOG).await) };
        tokio::time::timeout(MAX_WAIT, done).await.ok();
    }

    /// Waits for the texts that are awaited now, and not for later ones.
    pub async fn wait_for_embeddings(&self) {
        let mut awaited = self.subscribe();
        let first = self.ids();
        let done = async { drop(awaited.wait_for(|now| !now.iter().any(|id| first.contains(id))).await) };
        tokio::time::timeout(MAX_WAIT, done).await.ok();
    }
}
