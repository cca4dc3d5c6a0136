//! The background work that a request waits a moment for, so that "remember, then recall" finds by
//! meaning, and a discovery has its novelty once it is stored.

use std::time::Duration;

use memoryd_index::Index;
use memoryd_protocol::Id;
use tokio::sync::watch;

/// A backlog of up to this many short texts is awaited whole.
const SMALL_BACKLOG: u64 = 64;
/// Of a larger one, only the last few texts that came in small writes.
const LAST_FEW: usize = 8;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Awaited {
    texts: watch::Sender<Vec<Id>>,
    unjudged: watch::Sender<u64>,
}

impl Awaited {
    /// Called after each commit, with the memories that it wrote.
    pub fn update(&self, index: &Index, written: &[Id]) {
        let (backlog, table) = (index.backlog(false), index.table());
        self.unjudged.send_replace(table.unjudged().len());
        self.texts.send_modify(|awaited| {
            if backlog.len() <= SMALL_BACKLOG {
                *awaited = backlog.iter().map(|slot| table.row(slot).id).collect();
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

    pub fn ids(&self) -> Vec<Id> {
        self.texts.borrow().clone()
    }

    /// Changes with every commit of the user.
    pub fn subscribe(&self) -> watch::Receiver<Vec<Id>> {
        self.texts.subscribe()
    }

    /// Many discoveries at once are not waited for.
    pub async fn wait_for_judgement(&self) {
        let mut unjudged = self.unjudged.subscribe();
        let done = async { drop(unjudged.wait_for(|&count| count == 0 || count > SMALL_BACKLOG).await) };
        tokio::time::timeout(PATIENCE, done).await.ok();
    }

    /// Waits for those awaited now, and not for later ones.
    pub async fn wait(&self) {
        let (mut awaited, first) = (self.subscribe(), self.ids());
        let done = async { drop(awaited.wait_for(|now| !now.iter().any(|id| first.contains(id))).await) };
        tokio::time::timeout(PATIENCE, done).await.ok();
    }
}
