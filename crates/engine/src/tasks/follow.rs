//! Polls a shared store for other daemons' commits.

use std::sync::Arc;
use std::time::Duration;

use memoryd_db::Db;

use super::leases::TaskLeases;
use super::status::TaskStatus;

/// How often the server is asked for its head.
const FOLLOW_EVERY: Duration = Duration::from_millis(100);

pub async fn follow_store(db: Db, leases: Arc<TaskLeases>, status: Arc<TaskStatus>, store: usize) {
    let name = if store == 0 { "sharing".into() } else { format!("sharing_{}", db.stores()[store].tiers[0]) };
    let mut was_failing = false;
    while !db.stopping().is_cancelled() {
        let outcome = db.blocking(move |db| db.catch_up_store(store)).await;
        match (&outcome, was_failing) {
            (Err(error), false) => tracing::warn!(%error, "the shared store cannot be followed"),
            (Ok(()), true) => tracing::info!("the shared store is followed again"),
            _ => {}
        }
        was_failing = outcome.is_err();
        status.report(
            &name,
            db.clock().now(),
            outcome.map(|()| leases.describe(store)).map_err(|error| error.message),
        );
        db.stopping().run_until_cancelled(tokio::time::sleep(FOLLOW_EVERY)).await;
    }
}
