//! Where the master key comes from.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memoryd_seal::MasterKeys;

/// The name of the systemd credential.
pub const CREDENTIAL: &str = "memoryd.key";
/// Long enough to unlock a password manager, and shorter than a command waits for the daemon.
const COMMAND_TIME: Duration = Duration::from_secs(50);

pub enum KeySource {
    File(PathBuf),
    Command(String),
    Credential(PathBuf),
}

impl std::fmt::Display for KeySource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "key file {}", path.display()),
            Self::Command(_) => formatter.write_str("the key from `key_command`"),
            Self::Credential(_) => write!(formatter, "the systemd credential {CREDENTIAL}"),
        }
    }
}

/// No message quotes what the command prints, which may be the key.
fn ask(command: &str) -> Result<MasterKeys> {
    let mut child = Command::new("/bin/sh").args(["-c", command]).stdout(Stdio::piped()).spawn()?;
    let (mut output, (answer, answered)) =
        (child.stdout.take().context("it has no output")?, mpsc::channel());
    std::thread::spawn(move || answer.send(MasterKeys::read_from(output.by_ref())));
    let Ok(keys) = answered.recv_timeout(COMMAND_TIME) else {
        child.kill()?;
        bail!("it did not finish in {} seconds", COMMAND_TIME.as_secs());
    };
    let status = child.wait()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(keys?)
}

impl KeySource {
    /// A credential beats the command, which beats the file.
    pub(super) fn choose(file: PathBuf, command: String) -> Self {
        let credential =
            std::env::var_os("CREDENTIALS_DIRECTORY").map(|it| PathBuf::from(it).join(CREDENTIAL));
        match credential.filter(|credential| credential.exists()) {
            Some(credential) => Self::Credential(credential),
            None if command.trim().is_empty() => Self::File(file),
            None => Self::Command(command),
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::File(path) if path.try_exists().is_ok_and(|exists| !exists))
    }

    pub fn read(&self) -> Result<MasterKeys> {
        match self {
            Self::File(path) | Self::Credential(path) => MasterKeys::read(path).map_err(Into::into),
            Self::Command(command) => ask(command),
        }
        .with_context(|| format!("{self} cannot be read"))
    }
}
