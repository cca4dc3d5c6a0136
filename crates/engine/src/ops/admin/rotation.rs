//! `key.rotate`: replaces the master key. The new key is durable before any keyring needs it.

use memoryd_db::{Db, StoreEdit, blocking};
use memoryd_protocol::{Error, Result, RotateKey, Rotated};
use memoryd_records::KeyHome;
use memoryd_seal::{MasterKey, MasterKeys};

pub fn read_keys(text: &str) -> Result<MasterKeys> {
    MasterKeys::read_from(text.as_bytes()).map_err(|error| Error::invalid(format!("`keys`: {error}")))
}

pub async fn rotate_key(db: &Db, running: &tokio::sync::Mutex<()>, rotate: RotateKey) -> Result<Rotated> {
    let _running = running.lock().await;
    let home = db.master_keys().home().clone();
    let old = db.master_keys().keys();
    db.master_keys().check_persistent()?;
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
    let rotated = Rotated { key: keys.current().id().to_string(), retired: old.current().id().to_string() };
    if let KeyHome::File(path) = home {
        let save = move || {
            // Keys that were added to the file since the daemon started are kept.
            let keys = MasterKeys::read(&path).map(|on_file| keys.before(&on_file));
            keys.and_then(|keys| keys.replace(&path).map(|()| keys)).map_err(|error| {
                Error::unavailable(format!("key file {} cannot be replaced: {error}", path.display()))
            })
        };
        keys = blocking(save).await?;
    }
    for store in 0..db.stores().len() {
        let master = Some(keys.current().clone());
        db.exclusive(store, |committer| committer.commit_edit(StoreEdit { master, ..StoreEdit::default() }))
            .await?;
    }
    db.master_keys().replace(keys);
    Ok(rotated)
}
