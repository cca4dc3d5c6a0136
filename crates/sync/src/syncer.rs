//! Sends files of notes to the store, in batches.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use memoryd_formats::Options;
use memoryd_protocol::{
    Destination, ListNoteFiles, Name, NoteFile, NotesSynced, SyncNotes, SyncedFiles, limits,
};

use crate::renames::Renames;

/// A batch is sent before it would pass either limit. A larger file is a batch by itself.
const BATCH_FILES: usize = 500;
const BATCH_BYTES: usize = 1 << 20;

/// The two operations that a sync needs, through a socket or within the daemon.
pub trait NoteStore {
    fn list(&self, request: ListNoteFiles) -> impl Future<Output = Result<SyncedFiles>>;
    fn sync(&self, request: SyncNotes) -> impl Future<Output = Result<NotesSynced>>;
}

/// One round of syncing: `add` each file that may have changed, and then `finish`.
pub struct Syncer<Store> {
    store: Store,
    destination: Destination,
    revives: bool,
    /// The files that the store has notes from, and that this round has not dealt with.
    known: BTreeMap<Name, Vec<u64>>,
    /// This is built when the first new file is added.
    renames: Option<Renames>,
    batch: Vec<NoteFile>,
    batch_bytes: usize,
    /// The counts of the batches that have been stored.
    pub totals: NotesSynced,
}

impl<Store: NoteStore> Syncer<Store> {
    /// With `revives`, the notes that the user has forgotten are stored again.
    pub async fn begin(store: Store, options: &Options, revives: bool) -> Result<Self> {
        let destination =
            Destination { collection: options.collection.clone(), session: options.session.clone() };
        let (mut known, mut cursor) = (BTreeMap::new(), None);
        loop {
            let limit = Some(limits::PAGE_MEMORIES as u64);
            let page = store.list(ListNoteFiles { limit, cursor, destination: destination.clone() }).await?;
            known.extend(page.files.into_iter().map(|file| (file.path, file.sample)));
            cursor = page.cursor;
            if cursor.is_none() {
                let totals = NotesSynced::default();
                return Ok(Self {
                    store,
                    destination,
                    revives,
                    known,
                    renames: None,
                    batch: Vec::new(),
                    batch_bytes: 0,
                    totals,
                });
            }
        }
    }

    pub async fn add(&mut self, mut file: NoteFile) -> Result<()> {
        if self.known.remove(&file.path).is_none() {
            let renames = self.renames.get_or_insert_with(|| Renames::new(&self.known));
            file.renamed_from =
                renames.take_earlier_path(&file).filter(|old| self.known.remove(old).is_some());
        }
        self.push(file).await
    }

    /// Supersedes the notes of the files that `is_lost` accepts, and sends what is left.
    pub async fn finish(&mut self, is_lost: impl Fn(&Path) -> bool) -> Result<()> {
        for path in std::mem::take(&mut self.known).into_keys().filter(|path| is_lost(Path::new(&**path))) {
            self.push(NoteFile::empty(path)).await?;
        }
        self.send().await
    }

    async fn push(&mut self, file: NoteFile) -> Result<()> {
        let bytes = file.size();
        if self.batch.len() == BATCH_FILES || self.batch_bytes + bytes > BATCH_BYTES {
            self.send().await?;
        }
        self.batch_bytes += bytes;
        self.batch.push(file);
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            let (files, destination) = (std::mem::take(&mut self.batch), self.destination.clone());
            self.batch_bytes = 0;
            let request = SyncNotes { files, revive: Some(self.revives), request_key: None, destination };
            self.totals += self.store.sync(request).await?;
        }
        Ok(())
    }
}
