//! The writers of all stores, and the clean-up of links that cross from one store to another.

use std::sync::Arc;

use memoryd_protocol::Result;

use crate::state::DbState;
use crate::transaction::txn::Transaction;
use crate::users::user::User;
use crate::writer::{Dispatch, Writer};

pub(crate) struct Writers(Vec<Writer>);

impl Writers {
    pub fn new(db: &Arc<DbState>) -> Self {
        Self((0..db.stores.len()).map(|store| Writer::new(Arc::clone(db), store)).collect())
    }

    pub fn of(&self, store: usize) -> &Writer {
        &self.0[store]
    }

    /// Waits while the user's writes are blocked, and then submits `work` to the store's writer.
    pub async fn submit<T, F>(
        &self,
        store: usize,
        user: &Arc<User>,
        dispatch: Dispatch,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    {
        let write_guard = Arc::clone(&user.writing).read_owned().await;
        self.0[store].submit(Arc::clone(user), Some(write_guard), dispatch, work).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        store: usize,
        user: &Arc<User>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let outcome = self.submit(store, user, Dispatch::Queued, work).await.await;
        self.cut_dangling_links(user).await;
        outcome
    }

    /// Removes the links that other stores have to removed memories, since a commit covers only one store.
    ///
    /// A crash can leave such links behind, but no read shows them.
    pub async fn cut_dangling_links(&self, user: &Arc<User>) {
        loop {
            let targets = std::mem::take(&mut *user.dangling_targets.lock());
            if targets.is_empty() {
                return;
            }
            for store in 0..self.0.len() {
                let targets = targets.clone();
                let cut = move |txn: &mut Transaction<'_>| {
                    targets.into_iter().try_for_each(|(id, on_purpose)| txn.cut_links_to(id, on_purpose))
                };
                if let Err(error) = self.submit(store, user, Dispatch::Queued, cut).await.await {
                    tracing::warn!(%error, "links to deleted memories remain; `memoryd verify --repair` removes them");
                }
            }
        }
    }
}
