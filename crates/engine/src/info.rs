//! `info` and `settle`: how the daemon and its backlog stand.

use std::time::Duration;

use memoryd_embed::{Embedder, State};
use memoryd_protocol::{
    DaemonInfo, ModelInfo, ModelState, PROTOCOL_VERSION, Result, Settle, Settled, Tier, TierInfo, UserId,
};
use memoryd_store::Durability;
use tokio::time::{Instant, timeout_at};

use crate::Engine;
use crate::read::Reader;

fn model_info(embedder: &dyn Embedder) -> ModelInfo {
    let (state, detail) = match embedder.state() {
        State::Downloading { total_bytes: 0, .. } => (ModelState::Downloading, None),
        State::Downloading { bytes, total_bytes } => (
            ModelState::Downloading,
            Some(format!("{}% of {} MB", bytes * 100 / total_bytes, total_bytes / 1_000_000)),
        ),
        State::Ready => (ModelState::Ready, None),
        State::Unavailable(reason) => (ModelState::Unavailable, Some(reason)),
    };
    ModelInfo { name: embedder.name().into(), state, detail }
}

fn describe(Reader { core, user }: &Reader<'_>) -> Result<DaemonInfo> {
    let index = user.index.read();
    let visible = index.table().visible(core.clock.now());
    let tier_info = |&tier: &Tier| {
        let store = &core.stores[core.store_of(tier)];
        let backend = store.backend.info();
        let (durability, detail) = match backend.durability {
            Durability::Durable => ("durable", None),
            Durability::Delayed(reason) => ("delayed", Some(reason)),
            Durability::Volatile(reason) => ("volatile", Some(reason)),
        };
        let capabilities = [("shared", store.is_shared()), ("graph", store.backend.graph().is_some())];
        TierInfo {
            tier,
            backend: backend.name.into(),
            version: backend.version,
            url: backend.url,
            durability: durability.into(),
            detail,
            capabilities: capabilities
                .iter()
                .filter(|(_, has)| *has)
                .map(|(name, _)| (*name).into())
                .collect(),
            memories: index.table().in_tier(tier).map_or(0, |slots| slots.intersection_len(&visible)),
        }
    };
    Ok(DaemonInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        protocol: PROTOCOL_VERSION,
        pid: std::process::id().into(),
        uptime_ms: core.started.elapsed().as_millis() as u64,
        user: user.id.clone(),
        memories: visible.len(),
        unembedded: index.unembedded(&visible).len(),
        expired: index.table().stored() as u64 - visible.len(),
        model: model_info(&*core.embedder),
        tiers: Tier::ALL.iter().map(tier_info).collect(),
        tasks: core.tasks.describe(),
        ram: core.ram(),
        notices: core.notices.lock().clone(),
    })
}

/// How many texts await embedding, and whether discoveries await being detected or judged.
fn outstanding(Reader { core, user }: &Reader<'_>) -> Result<(u64, bool)> {
    let index = user.index.read();
    let is_detecting = core.embedder.state() == State::Ready && core.turns_to_detect(&user.id).is_some();
    Ok((
        index.unembedded(&index.table().visible(core.clock.now())).len(),
        is_detecting || !index.table().unjudged().is_empty(),
    ))
}

impl Engine {
    pub async fn info(&self, user: &UserId) -> Result<DaemonInfo> {
        self.read(&self.user(user).await?, describe).await
    }

    pub async fn settle(&self, user: &UserId, settle: Settle) -> Result<Settled> {
        let deadline = Instant::now() + Duration::from_millis(settle.timeout_ms());
        let user = self.user(user).await?;
        let mut commits = user.awaited.subscribe();
        loop {
            let (unembedded, has_discoveries_to_come) = self.read(&user, outstanding).await?;
            if (unembedded == 0 && !has_discoveries_to_come)
                || Instant::now() >= deadline
                || self.core.stopping.is_cancelled()
            {
                return Ok(Settled { unembedded });
            }
            self.core.stopping.run_until_cancelled(timeout_at(deadline, commits.changed())).await;
        }
    }
}
