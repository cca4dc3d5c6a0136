//! `key.rotate`: the new master key is durable before any keyring needs it.

use std::path::PathBuf;

use memoryd_protocol::{Error, Result, RotateKey, Rotated};
use memoryd_seal::{MasterKey, MasterKeys};

use crate::Engine;
use crate::commit::StoreEdit;
use crate::failure::blocking;

/// Where the master key is kept.
#[derive(Clone)]
pub enum KeyHome {
    File(PathBuf),
    /// Where the daemon cannot write, such as a password manager.
    Elsewhere,
    /// The key ends with the process.
    Nowhere,
}

pub fn read_keys(text: &str) -> Result<MasterKeys> {
    MasterKeys::read_from(text.as_bytes()).map_err(|error| Error::invalid(format!("`keys`: {error}")))
}

impl KeyHome {
    pub(crate) fn check_lasts(&self) -> Result<()> {
        match self {
            Self::Nowhere => Err(Error::invalid(
                "this daemon has no lasting key, since it stores nothing on disk; use `export`",
            )),
            _ => Ok(()),
        }
    }
}

impl Engine {
    pub async fn rotate_key(&self, rotate: RotateKey) -> Result<Rotated> {
        let (_turn, home) = (self.core.rotating.lock().await, self.core.key_home.clone());
        let old = self.core.keys.read().clone();
        home.check_lasts()?;
        let keys = match (&rotate.keys, &home) {
            (Some(text), _) => read_keys(text)?,
            (None, KeyHome::File(_)) => MasterKey::generate().into(),
            (None, _) => {
                return Err(Error::invalid(
                    "the key comes from a command or a credential, which memoryd cannot write; \
                     rotate it with --new-key-file",
                ));
            }
        };
        let mut keys = keys.before(&old);
        let rotated =
            Rotated { key: keys.current().id().to_string(), retired: old.current().id().to_string() };
        if let KeyHome::File(path) = home {
            let save = move || {
                // Keys that were added to the file since the start stay in it.
                let keys = MasterKeys::read(&path).map(|on_file| keys.before(&on_file));
                keys.and_then(|keys| keys.replace(&path).map(|()| keys)).map_err(|error| {
                    Error::unavailable(format!("key file {} cannot be replaced: {error}", path.display()))
                })
            };
            keys = blocking(save).await?;
        }
        for writer in self.writers.iter() {
            let master = Some(keys.current().clone());
            writer
                .alone(|committer| committer.commit_edit(StoreEdit { master, ..StoreEdit::default() }))
                .await?;
        }
        *self.core.keys.write() = keys;
        Ok(rotated)
    }
}
