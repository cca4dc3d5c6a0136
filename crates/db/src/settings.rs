//! The settings in force: the daemon's configuration, the access table and the embedding model's name.

use std::sync::Arc;

use memoryd_protocol::{Digest, Quota, UserId};
use memoryd_records::{AccessTable, Config, LiveConfig};
use parking_lot::RwLock;
use tokio::sync::watch;

pub struct Settings {
    config: RwLock<Arc<LiveConfig>>,
    access: watch::Sender<Arc<AccessTable>>,
    model_name: String,
    model_digest: Digest,
}

impl Settings {
    pub(crate) fn new(config: LiveConfig, access: AccessTable, model_name: String) -> Self {
        Self {
            config: RwLock::new(Arc::new(config)),
            access: watch::Sender::new(Arc::new(access)),
            model_digest: Digest::of(model_name.as_str()),
            model_name,
        }
    }

    #[inline]
    pub fn config(&self) -> Arc<LiveConfig> {
        Arc::clone(&self.config.read())
    }

    /// Replaces the configuration. The caller must rebuild the loaded indexes if retention has changed.
    pub fn set_config(&self, config: Config) {
        *self.config.write() = Arc::new(config.into());
        // `require_token` may have changed, so open watches must check their rights again.
        self.access.send_modify(|_| ());
    }

    #[inline]
    pub fn requires_token(&self) -> bool {
        self.config.read().values.require_token
    }

    #[inline]
    pub fn collects_metrics(&self) -> bool {
        self.config.read().values.collect_figures
    }

    /// Borrows the access table. A commit that changes the table waits until the borrow ends.
    #[inline]
    pub fn access(&self) -> watch::Ref<'_, Arc<AccessTable>> {
        self.access.borrow()
    }

    /// The receiver is notified whenever a caller's rights may have changed.
    pub fn subscribe_to_access(&self) -> watch::Receiver<Arc<AccessTable>> {
        self.access.subscribe()
    }

    pub(crate) fn set_access(&self, access: AccessTable) {
        self.access.send_replace(Arc::new(access));
    }

    /// Returns the user's quota in force. A stored bound of 0 means no bound, and is returned as `None`.
    pub fn quota_of(&self, user: &UserId) -> Quota {
        let usual = self.config.read().values.quota;
        let quota = self.access().own_quota(user).map_or(usual, |own| own.or(usual));
        let bound = |bound: Option<u64>| bound.filter(|&bound| bound > 0);
        Quota { max_memories: bound(quota.max_memories), max_bytes: bound(quota.max_bytes) }
    }

    #[inline]
    pub fn model_name(&self) -> &str {
        &self.model_name
    }

    pub fn model_digest(&self) -> Digest {
        self.model_digest
    }
}
