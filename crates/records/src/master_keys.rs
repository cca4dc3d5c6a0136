//! The daemon's master keys, which wrap each store's keyring, and the place where they are kept.

use std::io::ErrorKind;
use std::path::PathBuf;

use memoryd_protocol::{Error, Result};
use memoryd_seal::{KeyId, Keyring, MasterKey, MasterKeys};
use parking_lot::RwLock;

/// Where the master key is kept.
#[derive(Clone)]
pub enum KeyHome {
    File(PathBuf),
    /// The key is somewhere that the daemon cannot write, such as a password manager.
    Elsewhere,
    /// The key ends with the process.
    Nowhere,
}

pub struct MasterKeyStore {
    keys: RwLock<MasterKeys>,
    home: KeyHome,
}

impl MasterKeyStore {
    pub fn new(keys: MasterKeys, home: KeyHome) -> Self {
        Self { keys: RwLock::new(keys), home }
    }

    pub fn keys(&self) -> MasterKeys {
        self.keys.read().clone()
    }

    pub fn owner_token(&self) -> String {
        self.keys.read().current().owner_token()
    }

    pub fn replace(&self, keys: MasterKeys) {
        *self.keys.write() = keys;
    }

    pub fn home(&self) -> &KeyHome {
        &self.home
    }

    /// Fails if the key ends with the process, because nothing sealed under it could be opened later.
    pub fn check_persistent(&self) -> Result<()> {
        match self.home {
            KeyHome::Nowhere => Err(Error::invalid(
                "this daemon has no lasting key, since it stores nothing on disk; use `export`",
            )),
            _ => Ok(()),
        }
    }

    /// Fails unless the key file still has `key`, because nothing sealed under it could be opened after a
    /// restart. It reads the file.
    pub fn check_on_file(&self, key: KeyId) -> Result<()> {
        let KeyHome::File(path) = &self.home else { return Ok(()) };
        let problem = match MasterKeys::read(path) {
            Ok(on_file) if on_file.contains(key) => return Ok(()),
            Ok(_) => "has been replaced".into(),
            Err(error) if error.kind() == ErrorKind::NotFound => "is missing".into(),
            Err(error) => format!("cannot be read ({error})"),
        };
        Err(Error::unavailable(format!(
            "key file {} {problem}, so key {key} would be lost when this daemon stops; \
             put your copy back, or run `memoryd key rotate` now to save the key again",
            path.display()
        )))
    }

    /// Opens a keyring that another daemon wrote. If that daemon rotated the key, the key file has the new one.
    pub fn unwrap_remote(&self, wrapped: &[u8]) -> Result<(Keyring, MasterKey)> {
        let mut keys = self.keys();
        if let (Err(_), KeyHome::File(path)) = (keys.unwrap(wrapped), &self.home)
            && let Ok(on_file) = MasterKeys::read(path)
        {
            keys = on_file.before(&keys);
            self.replace(keys.clone());
        }
        let (keyring, master) = keys.unwrap(wrapped).map_err(|error| {
            Error::unavailable(format!(
                "the store's key was rotated elsewhere ({error}); give this daemon the new key"
            ))
        })?;
        Ok((keyring, master.clone()))
    }
}
