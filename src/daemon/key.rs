//! Finds the master key, and proves that it opens the store before anything is written.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, anyhow, bail};
use memoryd_backends::Choice;
use memoryd_engine::KeyHome;
use memoryd_seal::{Error, Keyring, MasterKey, MasterKeys};

use crate::placement::Placement;
use crate::settings::{KeySource, Settings, create_parent};

/// A key file is made with a new store, and never for an existing one.
pub fn for_store(settings: &Settings, placement: &Placement) -> Result<(MasterKeys, KeyHome)> {
    let mut keyrings = Vec::new();
    for choice in
        settings.backends.iter().map(|(choice, _)| choice.clone()).chain(placement.local_ones_left(settings))
    {
        keyrings.extend(choice.stored_keyring(&settings.data)?.map(|keyring| (choice, keyring)));
    }
    let (source, place) = (&settings.key, |choice: &Choice| choice.place(&settings.data));
    let damaged = |choice| format!("the store is damaged: the keyring in {} does not open", place(choice));
    let or_another = |choice: &Choice| {
        if choice.is_server() { "; or add ?store=NAME to the URL, for a store of your own" } else { "" }
    };
    let (home, mend) = match source {
        KeySource::File(path) => {
            (KeyHome::File(path.clone()), "restore that file, or set key_file in config.toml")
        }
        _ => (KeyHome::Elsewhere, "after a rotation it must be what the new key file holds"),
    };

    let keys = match (&home, keyrings.first()) {
        (_, Some((choice, keyring))) if source.is_missing() => {
            let needed = Keyring::key_needed(keyring).with_context(|| damaged(choice))?;
            let (store, other) = (place(choice), or_another(choice));
            bail!("{source} is missing, and the store in {store} needs key {needed}; {mend}{other}")
        }
        (KeyHome::File(path), None) if source.is_missing() => {
            let keys = MasterKeys::from(MasterKey::generate());
            // Where tokens are required, the key is also the way to make the first.
            if !settings.is_lasting() && !settings.engine.require_token {
                return Ok((keys, KeyHome::Nowhere));
            }
            create_parent(path)?;
            keys.create(path).with_context(|| format!("cannot create {source}"))?;
            tracing::info!(file = %path.display(), "made a new key; keep a copy, since the store cannot be opened without it");
            keys
        }
        (KeyHome::File(_), _) => source.read().map_err(|error| anyhow!("{error:#}; {mend}"))?,
        _ => source.read()?,
    };
    for (choice, keyring) in &keyrings {
        match keys.unwrap(keyring) {
            Err(wrong @ Error::WrongKey { .. }) => {
                bail!(
                    "{source} does not open the store in {} ({wrong}); {mend}{}",
                    place(choice),
                    or_another(choice)
                )
            }
            opened => drop(opened.with_context(|| damaged(choice))?),
        }
    }
    if let KeyHome::File(path) = &home
        && path.metadata()?.permissions().mode() & 0o077 != 0
    {
        tracing::warn!(file = %path.display(), "other OS users may read the key file; chmod it to 600");
    }
    Ok((keys, home))
}
