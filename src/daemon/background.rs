//! `serve --daemonize`: leaves the terminal, and tells the command that started it how the start went.

use std::fs::OpenOptions;
use std::io::{PipeWriter, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use daemonize::{Daemonize, Outcome};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

use crate::settings::{Settings, create_parent};

/// The log is moved to `memoryd.log.1` at this size, which replaces the one before.
const LOG_BYTES: usize = 1 << 20;
const READY: &str = "ready";

/// The daemon's end of the pipe on which that command waits.
pub struct Starter(Option<PipeWriter>);

impl Starter {
    pub const NOBODY: Self = Self(None);

    pub fn is_waiting(&self) -> bool {
        self.0.is_some()
    }

    /// Only the first call says anything.
    pub fn tell(&mut self, outcome: Result<(), &anyhow::Error>) {
        let message = outcome.map_or_else(|error| format!("{error:#}"), |()| READY.into());
        let Some(mut pipe) = self.0.take() else { return };
        drop(pipe.write_all(message.as_bytes()));
        if outcome.is_err() {
            // The command then waits for this process to end, so the next start finds the locks free.
            std::mem::forget(pipe);
        }
    }
}

/// Written only by the daemon that holds the locks, so a second one cannot spoil it. Dropping it removes it.
pub struct PidFile<'a>(&'a Path);

impl<'a> PidFile<'a> {
    pub fn write(path: &'a Path) -> Result<Self> {
        let written = std::fs::write(path, format!("{}\n", std::process::id()));
        written.map(|()| Self(path)).with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Drop for PidFile<'_> {
    fn drop(&mut self) {
        drop(std::fs::remove_file(self.0));
    }
}

pub fn open_log(path: &Path) -> Result<impl Write + Send + use<>> {
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600);
    create_parent(path)?;
    options.open(path).with_context(|| format!("cannot write {}", path.display()))?;
    let limit = ContentLimit::BytesSurpassed(LOG_BYTES);
    Ok(FileRotate::new(path, AppendCount::new(1), limit, Compression::None, Some(options)))
}

/// The daemon leaves this folder, so that it does not keep a disk busy.
#[allow(unsafe_code)]
fn make_variables_absolute() -> Result<()> {
    for name in ["MEMORYD_HOME", "HF_HOME", "HF_HUB_CACHE"] {
        if let Some(path) = std::env::var_os(name).filter(|path| !path.is_empty()) {
            // SAFETY: the process has no other thread yet.
            unsafe { std::env::set_var(name, std::path::absolute(path)?) };
        }
    }
    Ok(())
}

/// Call before any thread starts. In the command it gives `None`, once the daemon answers.
pub fn detach(settings: &Settings) -> Result<Option<Starter>> {
    make_variables_absolute()?;
    let (mut answer, pipe) = std::io::pipe()?;
    match Daemonize::new().umask(0o077).execute() {
        Outcome::Child(detached) => Ok(detached.map(|_| Some(Starter(Some(pipe))))?),
        Outcome::Parent(forked) => {
            drop((forked?, pipe));
            let mut message = String::new();
            answer.read_to_string(&mut message)?;
            match message.as_str() {
                READY => Ok(None),
                "" => bail!("the daemon ended as it started; see {}", settings.log.display()),
                reason => bail!("{reason}"),
            }
        }
    }
}
