//! `key.rotate`: replaces the master key. The new key is durable before any keyring needs it.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use memoryd_db::{Db, StoreEdit, blocking};
use memoryd_protocol::{Error, Result, RotateKey, Rotated};
use memoryd_records::KeyHome;
use memoryd_seal::{MasterKey, MasterKeys};

pub fn read_keys(text: &str) -> Result<MasterKeys> {
    MasterKeys::read_from(text.as_bytes()).map_err(|error| Error::invalid(format!("`keys`: {error}")))
}

/// Writes the key file, even if it has been lost, and returns the keys that it has now.
fn save_keys(keys: MasterKeys, path: &Path) -> io::Result<MasterKeys> {
    match MasterKeys::read(path) {
        Ok(on_file) => {
            // Keys that were added to the file since the daemon started are kept.
            let keys = keys.before(&on_file);
            return keys.replace(path).map(|()| keys);
        }
        // Whatever the file holds instead of keys may matter to someone.
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            let mut aside = path.as_os_str().to_owned();
            aside.push(format!(".before-{}", keys.current().id()));
            fs::rename(path, aside)?;
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    // The file may be a symbolic link whose target is what was lost.
    let folder = path.parent().unwrap_or(path);
    let path = fs::read_link(path).map_or_else(|_| path.to_owned(), |target| folder.join(target));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(folder))?;
    keys.create(&path).map(|()| keys)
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
            save_keys(keys, &path).map_err(|error| {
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
