//! Finds the master key, and proves that it opens the store before anything is written.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, bail};
use memoryd_seal::{Error, Keyring, MasterKey};

use crate::settings::{Settings, create_parent};

/// A key file is made with a new store, and never for an existing one.
pub fn for_store(settings: &Settings) -> Result<MasterKey> {
    let mut keyrings = Vec::new();
    for (choice, _) in &settings.backends {
        keyrings.extend(choice.stored_keyring(&settings.data)?);
    }
    let (path, store) = (&settings.key_file, settings.data.display());
    let (file, mend) = (path.display(), "restore that file, or set key_file in config.toml");
    let damaged = || format!("the store is damaged: the keyring in {store} does not open");

    let key = match (MasterKey::read(path), keyrings.first()) {
        (Ok(key), _) => key,
        (Err(error), None) if error.kind() == ErrorKind::NotFound => {
            create_parent(path)?;
            let key = MasterKey::create(path).with_context(|| format!("cannot create key file {file}"))?;
            tracing::info!(%file, "made a new key; keep a copy, since the store cannot be opened without it");
            key
        }
        (Err(error), Some(keyring)) if error.kind() == ErrorKind::NotFound => {
            let needed = Keyring::key_needed(keyring).with_context(damaged)?;
            bail!("key file {file} is missing, and the store in {store} needs key {needed}; {mend}")
        }
        (Err(error), _) => bail!("key file {file} cannot be read ({error}); {mend}"),
    };
    for keyring in &keyrings {
        match Keyring::unwrap(keyring, &key) {
            Err(wrong @ Error::WrongKey { .. }) => {
                bail!("key file {file} does not open the store in {store} ({wrong}); {mend}")
            }
            opened => drop(opened.with_context(damaged)?),
        }
    }
    if path.metadata()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!(%file, "other OS users may read the key file; chmod it to 600");
    }
    Ok(key)
}
