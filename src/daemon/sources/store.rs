//! Lets a sync reach the engine without a socket.

use anyhow::Result;
use memoryd_engine::{Caller, Dispatch, Engine, Freshness, Write};
use memoryd_protocol::{ListNoteFiles, NotesSynced, SyncNotes, SyncedFiles, UserId, frame};
use memoryd_sync::NoteStore;

const AGENT: &str = "memoryd-sources";

pub struct EngineStore {
    pub engine: Engine,
    pub user: UserId,
}

impl NoteStore for EngineStore {
    async fn list(&self, request: ListNoteFiles) -> Result<SyncedFiles> {
        self.engine.catch_up_to(Freshness::Now).await?;
        Ok(self.engine.list_note_files(&self.user, request).await?)
    }

    async fn sync(&self, request: SyncNotes) -> Result<NotesSynced> {
        let caller = Caller { user: self.user.clone(), agent: Some(AGENT.into()) };
        let prepared = self.engine.prepare(caller, Write::SyncNotes(request)).await?;
        let reply = self.engine.submit(prepared, Dispatch::Queued).await.await?;
        Ok(frame::from_bytes(reply.raw().bytes())?)
    }
}
