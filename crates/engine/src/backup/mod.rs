//! Backups, archives and restores. The engine seals and opens them; its caller moves the bytes.

mod admit;
mod archive;
mod intake;
mod packer;
mod restore;
mod salvage;
mod take;

use std::sync::Arc;

use memoryd_protocol::{
    BackupBegun, BackupConfirmed, BackupPart, BackupWritten, BeginBackup, BeginRestore, Digest, Error,
    Millis, Result, WriteBackup,
};
use memoryd_seal::Keyring;
use parking_lot::Mutex;

use self::archive::ReadBack;
use self::restore::Restore;
pub use self::salvage::{Salvaged, salvage};
use self::take::Taking;
use crate::Engine;
use crate::failure::blocking;
use crate::rotation::read_keys;

/// Tells a store from every other, and reveals nothing of it.
pub fn identity(keyring: &Keyring) -> Digest {
    Digest::of(&keyring.store().hash(b"identity"))
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Taking(Arc<Mutex<Taking>>),
    /// A backup has been read to its end. It has the time at which it was begun, if it is of everything.
    Read(Option<Millis>),
    ReadingBack(Box<ReadBack>),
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
        engine.core.key_home.check_lasts()?;
        let (core, master) = (Arc::clone(&engine.core), engine.core.keys.read().current().clone());
        let key = master.id().to_string();
        let taking = blocking(move || Ok(Taking::begin(core, &master, begin))).await?;
        self.0 = Stage::Taking(Arc::new(Mutex::new(taking)));
        Ok(BackupBegun { key })
    }

    pub fn begin_restore(&mut self, engine: &Engine, begin: BeginRestore) -> Result<()> {
        self.0 = Stage::Idle;
        let own = engine.core.keys.read().clone();
        let keys =
            begin.keys.as_deref().map(read_keys).transpose()?.map_or(own.clone(), |keys| keys.before(&own));
        self.0 = Stage::Restoring(Box::new(Restore::new(keys, begin)));
        Ok(())
    }

    pub async fn read(&mut self) -> Result<BackupPart> {
        let Stage::Taking(taking) = std::mem::take(&mut self.0) else {
            return Err(Error::invalid("no backup is being read on this connection; send `backup.begin`"));
        };
        let shared = Arc::clone(&taking);
        let part = blocking(move || shared.lock().next_part()).await?;
        self.0 = match part.end {
            true => {
                let mut taken = taking.lock();
                taken.read_back().map_or(Stage::Read(taken.whole_at), |it| Stage::ReadingBack(Box::new(it)))
            }
            false => Stage::Taking(taking),
        };
        Ok(part)
    }

    pub async fn confirm(&mut self, engine: &Engine) -> Result<BackupConfirmed> {
        let Stage::Read(whole_at) = std::mem::take(&mut self.0) else {
            return Err(Error::invalid("no backup has just been read to its end on this connection"));
        };
        if whole_at.is_some() {
            engine
                .edit_register(move |register| Ok(std::mem::replace(&mut register.backed_up_at, whole_at)))
                .await?;
        }
        Ok(BackupConfirmed { is_last_backup: whole_at.is_some() })
    }

    pub async fn write(&mut self, engine: &Engine, write: WriteBackup) -> Result<BackupWritten> {
        let (mut stage, mut written) = (std::mem::take(&mut self.0), BackupWritten::default());
        let (bytes, is_end) = (write.bytes.unwrap_or_default().0, write.end == Some(true));
        match &mut stage {
            Stage::Restoring(restore) => written.restore = restore.write(engine, bytes, is_end).await?,
            Stage::ReadingBack(archive) => written.deleted = archive.write(engine, bytes, is_end).await?,
            _ => return Err(Error::invalid("no restore or archive awaits bytes on this connection")),
        }
        if written == BackupWritten::default() {
            self.0 = stage;
        }
        Ok(written)
    }
}
