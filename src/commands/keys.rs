//! `key rotate`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use memoryd_protocol::RotateKey;
use memoryd_seal::{MasterKey, MasterKeys};

use super::context::Context;
use crate::output;
use crate::settings::KeySource;

/// Reads the key file, and creates it first if it is missing. A new file also gets the earlier keys, if they
/// exist.
fn read_or_create(context: &Context, path: &Path) -> Result<MasterKeys> {
    let source = KeySource::File(std::path::absolute(path)?);
    if source.is_missing() {
        let new = MasterKeys::from(MasterKey::generate());
        let keys =
            if context.settings.key.is_missing() { new } else { new.before(&context.settings.key.read()?) };
        keys.create(&std::path::absolute(path)?).with_context(|| format!("cannot create {source}"))?;
    }
    source.read()
}

pub async fn rotate_key(context: &Context, new_key_file: Option<PathBuf>) -> Result<()> {
    let client = context.client().await?;
    let keys = new_key_file.as_deref().map(|path| read_or_create(context, path)).transpose()?;
    let rotated =
        client.key_rotate(&RotateKey { keys: keys.as_ref().map(|keys| keys.to_text().to_string()) }).await?;
    let is_on_file =
        || context.settings.key.read().is_ok_and(|keys| keys.current().id().to_string() == rotated.key);
    match new_key_file.filter(|_| !is_on_file()) {
        Some(file) => output::note(&format!(
            "put the contents of {} where the daemon gets its key, or it will not start again; \
             keep the old key too, for older backups",
            file.display()
        )),
        None => output::note(&format!(
            "make a new copy of {}: an older one no longer opens the store",
            context.settings.key
        )),
    }
    context
        .show(&rotated, |it| Ok(format!("The store now uses key {}. Key {} is retired", it.key, it.retired)))
}
