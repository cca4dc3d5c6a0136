//! Puts new settings in force while requests go on.

use memoryd_db::Db;
use memoryd_protocol::{Result, UserId};
use memoryd_records::Config;
use memoryd_records::lifetime::GRACE_MS;

/// The cache's settings and `allow_volatile` take effect only at a start.
pub async fn reconfigure(db: &Db, config: Config) -> Result<()> {
    let has_new_retention = config.retention != db.settings().config().values.retention;
    if has_new_retention {
        db.clock().hold_retention(GRACE_MS);
    }
    for store in db.stores().iter() {
        store.set_compression(config.compression);
    }
    db.settings().set_config(config);

    let mut outcome = Ok(());
    if has_new_retention {
        // The indexes hold the deadlines. A user who is loaded from now on gets the new ones anyway.
        for id in db.loaded_users() {
            outcome = outcome.and(reload_user(db, &id).await);
        }
    }
    outcome
}

async fn reload_user(db: &Db, id: &UserId) -> Result<()> {
    let user = db.user(id).await?;
    db.lock_writes(&user).await.reload().await
}
