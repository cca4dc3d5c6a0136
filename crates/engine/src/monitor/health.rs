//! Gathers the signs of trouble that only the engine can see. The daemon makes its alerts from them.

use memoryd_db::{Db, resident_mb};
use memoryd_protocol::{Result, TaskInfo};
use memoryd_records::{Loss, META_KEY, Store, known_losses};
use memoryd_store::Bytes;

use super::state::Monitor;

pub struct Health {
    pub resident_mb: u64,
    /// Above this, the cache and idle indexes are dropped.
    pub threshold_mb: u64,
    /// The number of texts that await embedding, for the loaded users. Every user who writes is loaded.
    pub backlog: u64,
    pub tasks: Vec<TaskInfo>,
    /// The URL of each unreachable server, without its password, and the error.
    pub unreachable: Vec<(String, String)>,
    /// Why the key file would not open the store at the next start.
    pub key_problem: Option<String>,
    /// What the damaged records that have been found so far have cost.
    pub losses: Vec<Loss>,
}

fn probe(store: &Store) -> Option<(String, String)> {
    let url = store.backend.info().url?;
    Some((url, store.backend.get_many(&[Bytes::from(META_KEY)]).err()?.to_string()))
}

/// It runs every second, so it uses another thread only to ask a server.
pub async fn check_health(db: &Db, monitor: &Monitor) -> Result<Health> {
    let mut unreachable = Vec::new();
    if db.stores().iter().any(|store| store.backend.info().url.is_some()) {
        unreachable = db.blocking(|db| Ok(db.stores().iter().filter_map(probe).collect())).await?;
    }
    let users = db.loaded_users().into_iter().filter_map(|id| db.peek_user(&id));
    let key = db.master_keys().keys().current().id();
    Ok(Health {
        key_problem: db.master_keys().check_on_file(key).err().map(|error| error.message),
        losses: known_losses(db.stores()).into_iter().map(|(_, loss)| loss).collect(),
        tasks: monitor.tasks.describe(),
        unreachable,
        resident_mb: resident_mb(),
        threshold_mb: db.settings().config().values.threshold_mb(),
        backlog: users.map(|user| user.awaited().backlog(false) + user.awaited().backlog(true)).sum(),
    })
}
