//! `info` and `settle`: the state of the daemon, and of a user's backlog.

use std::sync::Arc;
use std::time::Duration;

use memoryd_db::{Db, User};
use memoryd_embed::{Embedder, State};
use memoryd_protocol::{
    DaemonInfo, ModelInfo, ModelState, PROTOCOL_VERSION, Result, Settle, Settled, Tier, TierInfo, UserId,
};
use memoryd_store::Durability;
use tokio::time::{Instant, timeout_at};

use super::state::Monitor;
use super::stats::ram_info;
use crate::models::Models;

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

fn describe(db: &Db, models: &Models, monitor: &Monitor, user: &User) -> Result<DaemonInfo> {
    let index = user.index();
    let visible = index.table().visible(db.clock().now());
    let tier_info = |&tier: &Tier| {
        let store = db.stores().of(tier);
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
        uptime_ms: monitor.started.elapsed().as_millis() as u64,
        user: user.id().clone(),
        memories: visible.len(),
        unembedded: index.unembedded(&visible).len(),
        expired: index.table().stored() as u64 - visible.len(),
        needs_multilingual_model: Some(index.is_mostly_not_english() && models.embedder.is_english_only()),
        model: model_info(&*models.embedder),
        tiers: Tier::ALL.iter().map(tier_info).collect(),
        tasks: monitor.tasks.describe(),
        ram: ram_info(db),
        notices: monitor.notices.lock().clone(),
    })
}

/// Returns how many texts await embedding, and whether any discoveries are still to be detected or judged.
fn outstanding(db: &Db, models: &Models, user: &User) -> Result<(u64, bool)> {
    let index = user.index();
    let is_detecting = models.is_ready() && db.stores().turns_to_detect(user.id()).is_some();
    Ok((
        index.unembedded(&index.table().visible(db.clock().now())).len(),
        is_detecting || !index.table().unjudged().is_empty(),
    ))
}

pub async fn info(db: &Db, models: Arc<Models>, monitor: Arc<Monitor>, user: &UserId) -> Result<DaemonInfo> {
    let user = db.user(user).await?;
    db.blocking(move |db| describe(db, &models, &monitor, &user)).await
}

pub async fn settle(db: &Db, models: &Arc<Models>, user: &UserId, settle: Settle) -> Result<Settled> {
    let deadline = Instant::now() + Duration::from_millis(settle.timeout_ms());
    let user = db.user(user).await?;
    let mut commits = user.awaited().subscribe();
    loop {
        let models = Arc::clone(models);
        let user = Arc::clone(&user);
        let (unembedded, has_discoveries_to_come) =
            db.blocking(move |db| outstanding(db, &models, &user)).await?;
        if (unembedded == 0 && !has_discoveries_to_come)
            || Instant::now() >= deadline
            || db.stopping().is_cancelled()
        {
            return Ok(Settled { unembedded });
        }
        db.stopping().run_until_cancelled(timeout_at(deadline, commits.changed())).await;
    }
}
