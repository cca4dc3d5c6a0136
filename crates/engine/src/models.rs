//! The embedding model and the cross-encoder, and the waits that using them needs.

use memoryd_db::{Db, User};
use memoryd_embed::{Embedder, Reranker, State};
use memoryd_protocol::Result;

pub struct Models {
    pub embedder: Box<dyn Embedder>,
    pub reranker: Reranker,
}

impl Models {
    pub fn is_ready(&self) -> bool {
        self.embedder.state() == State::Ready
    }

    pub fn is_downloading(&self) -> bool {
        matches!(self.embedder.state(), State::Downloading { .. })
    }

    /// Frees RAM for the embedding model, if its next use will load it.
    pub async fn make_room(&self, db: &Db) -> Result<()> {
        match self.embedder.mb_to_load() {
            0 => Ok(()),
            needed_mb => db.evict(needed_mb).await,
        }
    }

    /// Waits briefly for the user's latest texts to be embedded.
    pub async fn wait_for_embeddings(&self, db: &Db, user: &User) {
        if self.is_ready() {
            self.make_room(db).await.ok();
            db.stopping().run_until_cancelled(user.awaited().wait_for_embeddings()).await;
        }
    }
}
