//! `serve --daemonize` detaches from the terminal, and reports the result of the start to the waiting command.

use std::fs::{File, OpenOptions};
use std::io::{PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use daemonize::{Daemonize, Outcome};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

use crate::files::{binary, create_parent};
use crate::settings::Settings;

/// At this size the log is renamed to `memoryd.log.1`, which replaces the previous file of that name.
const LOG_BYTES: usize = 1 << 20;
const READY: &str = "ready";

/// The daemon's end of the pipe on which the starting command waits.
pub struct StartupPipe(Option<PipeWriter>);

impl StartupPipe {
    pub const NONE: Self = Self(None);

    /// Takes the pipe off standard output, so that no child of the daemon keeps it open.
    pub fn on_standard_output() -> Result<Self> {
        let pipe = std::io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
        Ok(Self(Some(pipe.into())))
    }

    pub fn is_waiting(&self) -> bool {
        self.0.is_some()
    }

    /// Sends the result of the start. Calls after the first do nothing.
    pub fn report(&mut self, outcome: Result<(), &anyhow::Error>) {
        let message = outcome.map_or_else(|error| format!("{error:#}"), |()| READY.into());
        let Some(mut pipe) = self.0.take() else { return };
        drop(pipe.write_all(message.as_bytes()));
        if outcome.is_err() {
            // The command then waits for this process to end, so the next start finds the locks free.
            std::mem::forget(pipe);
        }
    }
}

/// The pid file, which is removed on drop. Only the daemon that holds the locks writes it, so a second daemon
/// cannot overwrite it.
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

/// Builds the daemon's command. Paths are made absolute, because the daemon changes its working directory.
fn daemon_command(settings: &Settings) -> Result<Command> {
    let mut daemon = Command::new(binary()?);
    daemon.args(["serve", "--detached"]).envs(settings.as_variables());
    for name in ["MEMORYD_HOME", "HF_HOME", "HF_HUB_CACHE", "SSL_CERT_FILE"] {
        if let Some(path) = std::env::var_os(name).filter(|path| !path.is_empty()) {
            daemon.env(name, std::path::absolute(path)?);
        }
    }
    Ok(daemon)
}

/// Starts the daemon in a session of its own, and returns once it answers. Call it before any thread starts.
pub fn detach(settings: &Settings) -> Result<()> {
    let mut daemon = daemon_command(settings)?;
    let (mut answer, mut pipe) = std::io::pipe()?;
    daemon.stdout(pipe.try_clone()?);
    match Daemonize::new().umask(0o077).execute() {
        // On macOS, FSEvents and the TLS verifier abort in a process that has forked and not called exec.
        Outcome::Child(detached) => {
            let problem = detached.map_or_else(|error| error.to_string(), |_| daemon.exec().to_string());
            write!(pipe, "cannot run the daemon: {problem}").ok();
            std::process::exit(1)
        }
        Outcome::Parent(forked) => {
            drop((forked?, pipe, daemon));
            let mut message = String::new();
            answer.read_to_string(&mut message)?;
            match message.as_str() {
                READY => Ok(()),
                "" => bail!("the daemon ended as it started; see {}", settings.log.display()),
                reason => bail!("{reason}"),
            }
        }
    }
}
