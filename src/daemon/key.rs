//! Finds the master key, and verifies that it opens the store before anything is written.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, anyhow, bail};
use memoryd_backends::BackendSpec;
use memoryd_engine::KeyHome;
use memoryd_seal::{Error, Keyring, MasterKey, MasterKeys};

use crate::files::create_parent;
use crate::placement::Placement;
use crate::settings::{KeySource, Settings};

/// Returns the keyring of each store that the settings name, or that the last daemon used on this machine.
pub fn stored_keyrings(settings: &Settings) -> Result<Vec<(BackendSpec, Vec<u8>)>> {
    let mut keyrings = Vec::new();
    let previous = Placement::read(settings)?.previous_local_backends(settings);
    for spec in settings.backends.iter().map(|(spec, _)| spec.clone()).chain(previous) {
        keyrings.extend(spec.stored_keyring(&settings.data)?.map(|keyring| (spec, keyring.into_vec())));
    }
    Ok(keyrings)
}

/// Reads the master keys and checks them against `keyrings`. Returns `None` if there is neither a store nor a
/// key file.
pub fn read_and_verify(
    settings: &Settings,
    keyrings: &[(BackendSpec, Vec<u8>)],
) -> Result<Option<MasterKeys>> {
    let (source, place) = (&settings.key, |spec: &BackendSpec| spec.place(&settings.data));
    let damaged = |spec| format!("the store is damaged: the keyring in {} does not open", place(spec));
    let or_another = |spec: &BackendSpec| {
        if spec.is_server() { "; or add ?store=NAME to the URL, for a store of your own" } else { "" }
    };
    let fix = match source {
        KeySource::File(_) => "restore that file, or set key_file in config.toml",
        _ => "after a rotation it must be what the new key file holds",
    };
    let keys = match (source, keyrings.first()) {
        (_, Some((spec, keyring))) if source.is_missing() => {
            let needed = Keyring::key_needed(keyring).with_context(|| damaged(spec))?;
            let (store, other) = (place(spec), or_another(spec));
            bail!("{source} is missing, and the store in {store} needs key {needed}; {fix}{other}")
        }
        (_, None) if source.is_missing() => return Ok(None),
        (KeySource::File(_), _) => source.read().map_err(|error| anyhow!("{error:#}; {fix}"))?,
        _ => source.read()?,
    };
    for (spec, keyring) in keyrings {
        match keys.unwrap(keyring) {
            Err(wrong @ Error::WrongKey { .. }) => {
                let (store, other) = (place(spec), or_another(spec));
                bail!("{source} does not open the store in {store} ({wrong}); {fix}{other}")
            }
            opened => drop(opened.with_context(|| damaged(spec))?),
        }
    }
    Ok(Some(keys))
}

/// Returns the master keys. A key file is created only with a new store, never for an existing one.
pub fn load_or_create(settings: &Settings) -> Result<(MasterKeys, KeyHome)> {
    let source = &settings.key;
    let found = read_and_verify(settings, &stored_keyrings(settings)?)?;
    let (is_new, keys) = (found.is_none(), found.unwrap_or_else(|| MasterKey::generate().into()));
    let KeySource::File(path) = source else { return Ok((keys, KeyHome::Elsewhere)) };
    if is_new {
        // If tokens are required, the key is needed to create the first token, even when nothing is persistent.
        if !settings.is_persistent() && !settings.engine.require_token {
            return Ok((keys, KeyHome::Nowhere));
        }
        create_parent(path)?;
        keys.create(path).with_context(|| format!("cannot create {source}"))?;
        tracing::info!(file = %path.display(), "made a new key; keep a copy, since the store cannot be opened without it");
    }
    if path.metadata()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!(file = %path.display(), "other OS users may read the key file; chmod it to 600");
    }
    Ok((keys, KeyHome::File(path.clone())))
}
