//! Which daemon does a shared store's background work.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use memoryd_embed::State;
use memoryd_protocol::Result;

use crate::Engine;
use crate::engine::Core;
use crate::failure::{blocking, from_store};
use crate::store::Store;

const RENEW_EVERY: Duration = Duration::from_secs(1);
/// So long after a daemon's death, another takes over.
const LEASE_TIME: Duration = Duration::from_secs(4);
/// For a scheduled job, which gives it up when it is done.
const JOB_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Upkeep,
    /// Apart from the rest, so that it goes to a daemon that has the model.
    Model,
}

impl Duty {
    pub const ALL: [(Self, &str); 2] = [(Self::Upkeep, "upkeep"), (Self::Model, "embedding")];
}

impl Store {
    pub fn has_duty(&self, duty: Duty) -> bool {
        self.presence.as_ref().is_none_or(|presence| presence.duties[duty as usize].load(Ordering::Relaxed))
    }

    /// With no other daemon to have it, every lease is this one's.
    pub fn lease(&self, name: &str, time: Duration) -> Result<bool> {
        self.backend.leases().map_or(Ok(true), |leases| leases.lease(name, time)).map_err(from_store)
    }
}

pub fn describe(store: &Store) -> String {
    let own: Vec<_> =
        Duty::ALL.iter().filter(|(duty, _)| store.has_duty(*duty)).map(|(_, name)| *name).collect();
    if own.is_empty() {
        "no background work falls to it".into()
    } else {
        format!("it does the {}", own.join(" and "))
    }
}

fn renew(core: &Core, store: &Store) {
    let Some(presence) = &store.presence else { return };
    for (duty, name) in Duty::ALL {
        let is_able =
            !core.stopping.is_cancelled() && (duty != Duty::Model || core.embedder.state() == State::Ready);
        if !is_able && store.has_duty(duty) {
            store.lease(name, Duration::ZERO).ok();
        }
        // The follower reports a server that is out of reach.
        let is_ours = is_able && store.lease(name, LEASE_TIME).is_ok_and(|it| it);
        if !presence.duties[duty as usize].swap(is_ours, Ordering::Relaxed) && is_ours {
            core.work_arrived.send_replace(());
        }
    }
}

/// Gives them up when the daemon stops.
pub async fn keep(engine: Engine, position: usize) {
    loop {
        let (core, is_last) = (Arc::clone(&engine.core), engine.core.stopping.is_cancelled());
        tokio::task::spawn_blocking(move || renew(&core, &core.stores[position])).await.ok();
        if is_last {
            return;
        }
        engine.core.stopping.run_until_cancelled(tokio::time::sleep(RENEW_EVERY)).await;
    }
}

impl Engine {
    /// Runs a scheduled job, unless another daemon is at it. It sees what the last one did.
    pub async fn one_at_a_time<T>(
        &self,
        name: &'static str,
        job: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        let lease = async |time| {
            let core = Arc::clone(&self.core);
            blocking(move || core.home_store().lease(name, time)).await
        };
        if !lease(JOB_TIME).await? {
            return Ok(None);
        }
        self.catch_up_to(super::Freshness::Now).await?;
        let done = job.await;
        lease(Duration::ZERO).await.ok();
        Ok(Some(done))
    }
}
