//! Blocks one user's writes, so that their policy or their index can be replaced.

use std::sync::Arc;

use memoryd_index::Row;
use memoryd_protocol::Result;
use memoryd_records::Policy;

use crate::commit::pause::FollowPause;
use crate::reader::spawn_read;
use crate::state::DbState;
use crate::transaction::txn::Transaction;
use crate::users::rebuild::build_index;
use crate::users::user::User;
use crate::writer::Dispatch;
use crate::writers::Writers;

/// While this lives, the user's other writes wait. Their reads go on.
pub struct WriteLock<'a> {
    db: &'a Arc<DbState>,
    writers: &'a Writers,
    user: &'a Arc<User>,
    _guard: tokio::sync::RwLockWriteGuard<'a, ()>,
}

impl<'a> WriteLock<'a> {
    pub(crate) async fn acquire(db: &'a Arc<DbState>, writers: &'a Writers, user: &'a Arc<User>) -> Self {
        Self { db, writers, user, _guard: user.writing.write().await }
    }

    /// Runs `work` on a store's writer, and waits until it is durable.
    pub async fn write<T: Send + 'static>(
        &self,
        store: usize,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.writers.of(store).submit(Arc::clone(self.user), None, Dispatch::Queued, work).await.await
    }

    /// Puts the stored preferences in force.
    ///
    /// The index is rebuilt if the new policy indexes differently, and some row `is_affected` by that.
    pub async fn adopt_preferences(&self, is_affected: impl Fn(&Row) -> bool + Send + 'static) -> Result<()> {
        self.without_following(move |db, user| {
            let old = user.policy();
            let new = Arc::new(db.read_policy(&user.id)?);
            let affects_all = new.field_paths != old.field_paths || new.retention != old.retention;
            if new.index_digest != old.index_digest
                && (affects_all || user.index().table().all().any(is_affected))
            {
                return rebuild(db, user, new);
            }
            *user.policy.write() = new;
            Ok(())
        })
        .await
    }

    /// Rebuilds the index under the stored preferences and the current retention.
    pub async fn reload(&self) -> Result<()> {
        self.without_following(|db, user| rebuild(db, user, Arc::new(db.read_policy(&user.id)?))).await
    }

    /// Rebuilds the index under the policy in force.
    pub async fn rebuild_index(&self) -> Result<()> {
        self.without_following(|db, user| rebuild(db, user, user.policy())).await
    }

    async fn without_following(
        &self,
        work: impl FnOnce(&DbState, &User) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        spawn_read(self.db, self.user, |reader| {
            let _pause = FollowPause::begin(reader.db);
            work(reader.db, reader.user)
        })
        .await
    }
}

/// Reads use the old index until the new one is complete.
fn rebuild(db: &DbState, user: &User, policy: Arc<Policy>) -> Result<()> {
    let fresh = build_index(&db.stores, db.settings.model_name(), &user.id, &policy)?;
    user.replace_index(fresh, policy);
    Ok(())
}
