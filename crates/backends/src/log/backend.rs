//! The log as a backend, with the thread that makes its checkpoints and compacts it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use memoryd_store::{Backend, Batch, Bytes, Change, Error, Head, Info, Outcome, Result};

use super::compaction;
use super::folder::{Folder, IndexKind};
use super::head_file;
use super::store::Log;
use crate::disk;

/// After a failure, the thread waits this long, so that a full disk does not fill the daemon's own log.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Reads the keyring without opening the store.
pub fn stored_keyring(folder: &Folder) -> Result<Option<Bytes>> {
    let head = head_file::read(&folder.head_file())?;
    let keyring = folder.keyring().read()?;
    // A crash in the first commit leaves its keyring under a temporary name.
    if keyring.is_none() && head.is_some_and(|(_, head)| head.revision > 1) {
        return Err(Error::Corrupt(format!("{} is missing", folder.keyring().path().display())));
    }
    Ok(keyring)
}

pub struct LogBackend {
    log: Arc<Log>,
    /// The thread ends once the sender is dropped.
    maintainer: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl LogBackend {
    pub fn open(folder: Folder) -> Result<Self> {
        let log = Arc::new(Log::open(folder)?);
        let (wake, wakes) = mpsc::sync_channel(1);
        let maintained = Arc::clone(&log);
        let thread = std::thread::spawn(move || maintain(&maintained, &wakes));
        Ok(Self { log, maintainer: Some((wake, thread)) })
    }

    fn wake_maintainer_if_due(&self) {
        if let Some((wake, _)) = &self.maintainer
            && self.log.index.read().is_checkpoint_due()
        {
            wake.try_send(()).ok();
        }
    }
}

/// Does one step of whatever is due, and returns whether there was any.
fn maintain_once(log: &Log) -> Result<bool> {
    let maintenance = log.maintenance.lock();
    if compaction::is_due(log) {
        compaction::compact_oldest(log, &maintenance)?;
    } else if log.index.read().is_checkpoint_due() {
        log.checkpoint(&maintenance)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn maintain(log: &Log, wakes: &Receiver<()>) {
    loop {
        let is_open = match maintain_once(log) {
            Ok(true) => wakes.try_recv() != Err(TryRecvError::Disconnected),
            Ok(false) => wakes.recv().is_ok(),
            Err(error) => {
                tracing::warn!(%error, "the store could not save its index or free its unused space");
                let retry_at = Instant::now() + RETRY_DELAY;
                let wait = || wakes.recv_timeout(retry_at.saturating_duration_since(Instant::now()));
                // A retry needs a commit, so that an idle store stays idle.
                std::iter::repeat_with(wait).find_map(Result::err) == Some(RecvTimeoutError::Timeout)
                    && wakes.recv().is_ok()
            }
        };
        if !is_open {
            return;
        }
    }
}

impl Backend for LogBackend {
    fn head(&self) -> Result<Head> {
        Ok(self.log.state().head)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.log.get_many(keys)
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.log.scan(prefix, after, limit)
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        self.log.commit(expected, batch).inspect(|_| self.wake_maintainer_if_due())
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.log.changes(after, limit)
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.log.trim(revision);
        self.wake_maintainer_if_due();
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        self.log.folder.keyring().read()
    }

    fn reclaim(&self) -> Result<()> {
        compaction::compact_all(&self.log)
    }

    fn stored_bytes(&self) -> Result<u64> {
        let folder = &self.log.folder;
        let parts = [folder.head_file(), folder.keyring().path(), folder.log(), folder.index()];
        Ok(parts.iter().map(|part| disk::bytes_under(part)).sum())
    }

    fn info(&self) -> Info {
        match self.log.folder.kind {
            IndexKind::Sled => Info::durable("sled", "0.34.7"),
            IndexKind::Memory => Info::durable("file", env!("CARGO_PKG_VERSION")),
        }
    }
}

impl Drop for LogBackend {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.maintainer.take() {
            drop(wake);
            thread.join().ok();
        }
        if let Err(error) = self.log.close() {
            tracing::warn!(%error, "the last checkpoint failed, so the next start reads more of the log");
        }
    }
}
