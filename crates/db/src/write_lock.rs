//! Blocks one user's writes, so that their policy or their index can be replaced.

use std::sync::Arc;

use memoryd_index::Row;
use memoryd_protocol::Result;

use crate::reader::spawn_read;
use crate::reindex::Reindexer;
use crate::state::DbState;
use crate::transaction::txn::Transaction;
use crate::users::outdated::Refresh;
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

    /// Runs `work` in a transaction, and waits until it is durable.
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
        // The preferences are stored, so if this fails, the user's next request must try again.
        let adopted = self.reindex(move |reindexer| reindexer.adopt_preferences(is_affected)).await;
        adopted.inspect_err(|_| self.user.outdated.set(Refresh::Policy))
    }

    /// Rebuilds the index under the stored preferences and the current retention.
    pub async fn reload(&self) -> Result<()> {
        self.reindex(|reindexer| reindexer.rebuild(reindexer.stored_policy()?)).await
    }

    /// Rebuilds the index under the policy in force.
    pub async fn rebuild_index(&self) -> Result<()> {
        let user = Arc::clone(self.user);
        self.reindex(move |reindexer| reindexer.rebuild(user.policy())).await
    }

    async fn reindex(&self, work: impl FnOnce(&Reindexer<'_>) -> Result<()> + Send + 'static) -> Result<()> {
        spawn_read(self.db, self.user, |reader| Reindexer::run(reader.db, reader.user, work)).await
    }
}
