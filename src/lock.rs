//! A file lock that is released when its process ends, even after a crash.
//!
//! It is a POSIX record lock, so the kernel can name its holder and no pid file can go stale.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};

pub struct Lock {
    file: File,
}

/// The process that holds a lock. Its pid is unknown if it runs in another container.
#[derive(PartialEq)]
pub struct Holder(Option<Pid>);

impl Holder {
    pub fn pid(&self) -> Option<u64> {
        self.0.map(|pid| pid.as_raw_nonzero().get() as u64)
    }

    /// Sends SIGTERM to the process.
    pub fn terminate(&self) -> Result<()> {
        match kill_process(
            self.0.context("the daemon runs in another container; stop it there")?,
            Signal::TERM,
        ) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot stop {self}")),
        }
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.pid() {
            Some(pid) => write!(formatter, "another memoryd (pid {pid})"),
            None => formatter.write_str("another memoryd"),
        }
    }
}

impl Lock {
    pub fn try_take(path: &Path) -> Result<Result<Self, Holder>> {
        let cannot = || format!("cannot lock {}", path.display());
        let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path);
        let file = file.with_context(cannot)?;
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Ok(Self { file })),
            Err(Errno::AGAIN | Errno::ACCESS) => Ok(Err(Self::holder(path).unwrap_or(Holder(None)))),
            Err(error) => Err(error).with_context(cannot),
        }
    }

    /// Whether `path` is still the locked file. Once that file is removed, the lock excludes no other process.
    pub fn is_at(&self, path: &Path) -> bool {
        match (self.file.metadata(), path.metadata()) {
            (Ok(locked), Ok(found)) => (locked.dev(), locked.ino()) == (found.dev(), found.ino()),
            (_, Err(error)) => error.kind() != std::io::ErrorKind::NotFound,
            (Err(_), Ok(_)) => true,
        }
    }

    /// Returns the process that holds the lock. Never call this for a lock that this process holds, because
    /// closing any handle of the file releases it.
    pub fn holder(path: &Path) -> Option<Holder> {
        let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::WriteLock)).ok()??;
        Some(Holder(lock.pid))
    }
}
