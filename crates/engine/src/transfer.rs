//! The state of the backup or restore that one connection has under way.

use std::sync::Arc;

use memoryd_db::{Db, blocking};
use memoryd_protocol::{
    BackupBegun, BackupConfirmed, BackupPart, BackupWritten, BeginBackup, BeginRestore, Error, Millis,
    Result, WriteBackup,
};
use memoryd_seal::KeyId;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::ops::admin::access::edit_access_table;
use crate::ops::admin::rotation::read_keys;
use crate::ops::backup::archive::ReadBack;
use crate::ops::backup::job::BackupJob;
use crate::ops::backup::restore::Restore;

/// The master key that a backup is under.
struct BackupKey(Db, KeyId);

impl BackupKey {
    /// Fails if the key file has lost the key, because nothing could open the backup later.
    async fn check(&self) -> Result<()> {
        let key = self.1;
        self.0.blocking(move |db| db.master_keys().check_on_file(key)).await
    }
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    BackingUp(Arc<Mutex<BackupJob>>, BackupKey),
    /// A backup has been read to its end. The value is its start time, if it covers everything.
    Read(Option<Millis>),
    ReadingBack(Box<ReadBack>, BackupKey),
    Restoring(Box<Restore>),
}

/// The one backup or restore that a connection has under way. An error ends it.
#[derive(Default)]
pub struct Transfer(Stage);

impl Transfer {
    pub fn is_idle(&self) -> bool {
        matches!(self.0, Stage::Idle | Stage::Read(_))
    }

    pub async fn begin_backup(&mut self, engine: &Engine, begin: BeginBackup) -> Result<BackupBegun> {
        self.0 = Stage::Idle;
        engine.db().master_keys().check_persistent()?;
        let master = engine.db().master_keys().keys().current().clone();
        let key = BackupKey(engine.db().clone(), master.id());
        key.check().await?;
        let begun = BackupBegun { key: master.id().to_string() };
        let job = engine.db().blocking(move |db| Ok(BackupJob::begin(db.clone(), &master, begin))).await?;
        self.0 = Stage::BackingUp(Arc::new(Mutex::new(job)), key);
        Ok(begun)
    }

    pub fn begin_restore(&mut self, engine: &Engine, begin: BeginRestore) -> Result<()> {
        self.0 = Stage::Idle;
        let own = engine.db().master_keys().keys();
        let keys =
            begin.keys.as_deref().map(read_keys).transpose()?.map_or(own.clone(), |keys| keys.before(&own));
        self.0 = Stage::Restoring(Box::new(Restore::new(keys, begin)));
        Ok(())
    }

    pub async fn read(&mut self) -> Result<BackupPart> {
        let Stage::BackingUp(job, key) = std::mem::take(&mut self.0) else {
            return Err(Error::invalid("no backup is being read on this connection; send `backup.begin`"));
        };
        let shared = Arc::clone(&job);
        let part = blocking(move || shared.lock().next_part()).await?;
        self.0 = match part.end {
            true => {
                key.check().await?;
                let mut finished = job.lock();
                finished
                    .read_back()
                    .map_or(Stage::Read(finished.whole_at), |it| Stage::ReadingBack(Box::new(it), key))
            }
            false => Stage::BackingUp(job, key),
        };
        Ok(part)
    }

    pub async fn confirm(&mut self, engine: &Engine) -> Result<BackupConfirmed> {
        let Stage::Read(whole_at) = std::mem::take(&mut self.0) else {
            return Err(Error::invalid("no backup has just been read to its end on this connection"));
        };
        if whole_at.is_some() {
            edit_access_table(engine.db(), move |access| {
                Ok(std::mem::replace(&mut access.backed_up_at, whole_at))
            })
            .await?;
        }
        Ok(BackupConfirmed { is_last_backup: whole_at.is_some() })
    }

    pub async fn write(&mut self, engine: &Engine, write: WriteBackup) -> Result<BackupWritten> {
        let mut stage = std::mem::take(&mut self.0);
        let mut written = BackupWritten::default();
        let bytes = write.bytes.unwrap_or_default().0;
        let is_end = write.end == Some(true);
        match &mut stage {
            Stage::Restoring(restore) => written.restore = restore.write(engine.db(), bytes, is_end).await?,
            Stage::ReadingBack(archive, key) => {
                if is_end {
                    key.check().await?;
                }
                written.deleted = archive.write(engine.db(), bytes, is_end).await?
            }
            _ => return Err(Error::invalid("no restore or archive awaits bytes on this connection")),
        }
        if written == BackupWritten::default() {
            self.0 = stage;
        }
        Ok(written)
    }
}
