//! Where the master key comes from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use memoryd_seal::MasterKeys;

use crate::shell::read_secret;

/// The name of the systemd credential.
pub const CREDENTIAL: &str = "memoryd.key";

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

impl KeySource {
    /// A systemd credential overrides the command, which overrides the file.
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
            Self::Command(command) => read_secret(command, MasterKeys::read_from).and_then(|keys| Ok(keys?)),
        }
        .with_context(|| format!("{self} cannot be read"))
    }
}
