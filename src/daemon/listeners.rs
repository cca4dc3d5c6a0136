//! The daemon's sockets. If a socket's file is removed, as at a logout, the socket is bound again.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use memoryd_server::{Server, Socket};
use tokio_util::task::AbortOnDropHandle;

use crate::files::create_parent;
use crate::lock::Lock;
use crate::settings::{Sockets, lock_of};

/// A file's device and inode.
type FileId = (u64, u64);

fn id_of(path: &Path) -> Option<FileId> {
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}

struct Listener {
    path: PathBuf,
    lock: Option<Lock>,
    /// The file that this process has bound, if it has.
    file: Option<FileId>,
    /// The file of another listener at the path, which is normally the service manager's.
    foreign_file: Option<FileId>,
    /// A bound socket waits here until the server takes it.
    bound: Option<Socket>,
    accepting: Option<AbortOnDropHandle<()>>,
}

impl Listener {
    fn new(path: &Path) -> Self {
        Self { path: path.into(), lock: None, file: None, foreign_file: None, bound: None, accepting: None }
    }

    /// Takes the lock and binds the path, unless that is already done. With `may_be_taken`, another listener at
    /// the path is not an error.
    async fn claim(&mut self, may_be_taken: bool) -> Result<()> {
        let (path, lock_path) = (&self.path, lock_of(&self.path));
        if !self.lock.as_ref().is_some_and(|lock| lock.is_at(&lock_path)) {
            create_parent(path)?;
            let lock = Lock::try_take(&lock_path)?;
            self.lock =
                Some(lock.map_err(|holder| anyhow!("{holder} is already serving {}", path.display()))?);
        }
        let found = id_of(path);
        if found.is_some() && [self.file, self.foreign_file].contains(&found) {
            return Ok(());
        }
        match Socket::bind(path).await {
            Ok(socket) => (self.bound, self.file) = (Some(socket), id_of(path)),
            Err(error) if may_be_taken && error.kind() == ErrorKind::AddrInUse => {
                (self.file, self.foreign_file) = (None, found);
            }
            Err(error) => return Err(error).with_context(|| format!("cannot listen on {}", path.display())),
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.file.is_some() && self.file == id_of(&self.path) {
            std::fs::remove_file(&self.path).ok();
        }
        // Commands wait on this lock for the store to be free, so only the end of the process releases it.
        std::mem::forget(self.lock.take());
    }
}

pub struct Listeners {
    sockets: Sockets,
    listeners: Vec<Listener>,
    inherited: Option<Socket>,
    accepting_inherited: Option<AbortOnDropHandle<()>>,
}

impl Listeners {
    /// Binds the chosen socket. The daemon that holds the store binds the standard one too.
    pub async fn bind(sockets: &Sockets, holds_store: bool, passed: Option<UnixListener>) -> Result<Self> {
        let inherited =
            passed.map(Socket::inherit).transpose().context("the socket that systemd has passed")?;
        let mut listeners = vec![Listener::new(&sockets.chosen)];
        if holds_store && sockets.chosen != sockets.standard {
            listeners.push(Listener::new(&sockets.standard));
        }
        let mut this = Self { sockets: sockets.clone(), listeners, inherited, accepting_inherited: None };
        if this.serves_standard() {
            sockets.prepare_standard_folder()?;
        }
        for listener in &mut this.listeners {
            listener.claim(this.inherited.is_some()).await?;
        }
        if this.serves_standard() {
            sockets.link_aliases();
        }
        Ok(this)
    }

    fn serves_standard(&self) -> bool {
        self.listeners.iter().any(|listener| listener.path == self.sockets.standard)
    }

    /// Binds removed sockets again, and passes each new socket to the server.
    pub async fn refresh(&mut self, server: &Arc<Server>) {
        if let Some(socket) = self.inherited.take() {
            self.accepting_inherited = Some(server.accept_on(socket));
        }
        for listener in &mut self.listeners {
            let is_standard = listener.path == self.sockets.standard;
            if is_standard
                && id_of(&listener.path).is_none()
                && self.sockets.prepare_standard_folder().is_err()
            {
                continue;
            }
            // A folder that a logout has removed cannot be created until the next login, so failures are ignored.
            listener.claim(true).await.ok();
            if let Some(socket) = listener.bound.take()
                && listener.accepting.replace(server.accept_on(socket)).is_some()
            {
                tracing::info!(socket = %listener.path.display(), "the socket was removed, and is bound again");
            }
        }
        if self.serves_standard() {
            self.sockets.restore_aliases();
        }
    }
}
