//! Puts new settings in force while requests go on.

use std::sync::Arc;

use memoryd_protocol::Result;

use crate::lifetime::GRACE_MS;
use crate::{Config, Engine};

impl Engine {
    /// The cache's settings and `allow_volatile` count only at a start.
    pub async fn reconfigure(&self, config: Config) -> Result<()> {
        let (core, retention) = (&self.core, config.retention);
        let has_new_retention = retention != core.tuning().config.retention;
        if has_new_retention {
            core.clock.hold_retention(GRACE_MS);
        }
        core.stores.iter().for_each(|store| *store.compression.lock() = config.compression);
        *core.tuning.write() = Arc::new(config.into());
        core.register.send_modify(|_| ());

        let mut outcome = Ok(());
        // Deadlines are in the indexes. One that is loaded from now on has the new ones.
        for id in core.users.loaded().iter().filter(|_| has_new_retention) {
            let rebuild = async {
                let user = self.user(id).await?;
                let _alone = user.writing.write().await;
                self.read(&user, |reader| {
                    let _pens = reader.core.stop_following();
                    reader.rebuild(Arc::new(reader.core.read_policy(&reader.user.id)?))
                })
                .await
            };
            outcome = outcome.and(rebuild.await);
        }
        outcome
    }

    /// Has `info` say why the configuration file is not wholly in force.
    pub fn set_notices(&self, notices: Vec<String>) {
        *self.core.notices.lock() = notices;
    }
}
