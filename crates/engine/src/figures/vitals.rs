//! The signs of trouble that only the engine can see, and the alerts that are made of them.

use std::sync::Arc;

use memoryd_protocol::{Alert, Result, TaskInfo};
use memoryd_store::Bytes;

use crate::Engine;
use crate::failure::blocking;
use crate::ledger::LEDGER_KEY;
use crate::store::Store;
use crate::users::resident_mb;

pub struct Health {
    pub resident_mb: u64,
    /// Past this, caches and idle indexes are shed.
    pub threshold_mb: u64,
    /// Of the users whose indexes are loaded, as all are who write.
    pub backlog: u64,
    pub tasks: Vec<TaskInfo>,
    /// Each server's URL, without its password, and why it does not answer.
    pub unreachable: Vec<(String, String)>,
}

fn probe(store: &Store) -> Option<(String, String)> {
    let url = store.backend.info().url?;
    Some((url, store.backend.get_many(&[Bytes::from(LEDGER_KEY)]).err()?.to_string()))
}

impl Engine {
    pub async fn health(&self) -> Result<Health> {
        let core = Arc::clone(&self.core);
        blocking(move || {
            let backlog_of = |id| {
                let user = core.users.peek(id)?;
                let index = user.index.read();
                Some(index.backlog(false).len() + index.backlog(true).len())
            };
            let loaded = core.users.loaded();
            Ok(Health {
                tasks: core.tasks.describe(),
                unreachable: core.stores.iter().filter_map(probe).collect(),
                resident_mb: resident_mb(),
                threshold_mb: core.tuning().config.threshold_mb(),
                backlog: loaded.iter().filter_map(backlog_of).sum(),
            })
        })
        .await
    }

    /// Has `stats` show these, and tells watchers of the difference.
    pub fn set_alerts(&self, alerts: Vec<Alert>) {
        self.core.alerts.send_replace(alerts);
    }
}
