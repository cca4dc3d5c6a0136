//! `quota.configure`: sets and reports the bounds on what one user may store.

use memoryd_db::Db;
use memoryd_protocol::{ConfigureQuota, Quota, QuotaUse, Result, UserId};

use super::access::edit_access_table;

pub async fn configure_quota(db: &Db, user: &UserId, configure: ConfigureQuota) -> Result<QuotaUse> {
    if configure != ConfigureQuota::default() {
        let user = user.clone();
        edit_access_table(db, move |access| access.set_quota(user, &configure)).await?;
    }
    db.read(&db.user(user).await?, |reader| {
        let Quota { max_memories, max_bytes } = reader.settings().quota_of(reader.user().id());
        let index = reader.index();
        Ok(QuotaUse {
            memories: index.table().stored() as u64,
            bytes: index.table().bytes(),
            max_memories,
            max_bytes,
        })
    })
    .await
}
