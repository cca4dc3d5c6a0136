//! Records the folders that this process's XDG variables name, so that processes without the variables find
//! them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use memoryd_client::folders::{Folder, Folders, KEY_FILE, SETTINGS_FILE, STORE_FOLDER};

use crate::files::{create_parent, replace_with_link};

/// Leaves a link to each moved folder in its default place.
///
/// A failure is not an error. Where the home folder cannot be written, no process can use the defaults.
pub fn publish_moves(Folders { config, state, .. }: &Folders) {
    // With two stores, a link would hide the one that processes without the variables have been using.
    if state.conflicting_folder(STORE_FOLDER).is_some() {
        return;
    }
    publish_move(state, &[STORE_FOLDER]).ok();
    // If there are two keys, this process's key is known to be right only if its variables also name the store.
    if config.conflicting_folder(KEY_FILE).is_none() || state.named_folder_with(STORE_FOLDER).is_some() {
        publish_move(config, &[SETTINGS_FILE, KEY_FILE]).ok();
    }
}

fn publish_move(folder: &Folder, entries: &[&str]) -> Result<()> {
    let Some(named) = &folder.named else { return Ok(()) };
    let has_any = |place: &Path| entries.iter().any(|entry| place.join(entry).exists());
    let has_all = |place: &Path| entries.iter().all(|entry| place.join(entry).exists());
    match folder.moved() {
        Some(moved) if has_any(named) && !has_any(&moved) => replace_with_link(&folder.link(), named),
        None if has_any(named) || !has_all(&folder.default) => {
            // The folder is created now, so that a dangling link always means that the folder has disappeared.
            create_parent(&named.join(entries[0]))?;
            create_parent(&folder.link())?;
            Ok(symlink(named, folder.link())?)
        }
        _ => Ok(()),
    }
}

/// Fails if a new store would be created only because the disk with the real one is not mounted.
pub fn check_store_is_reachable(Folders { state, .. }: &Folders) -> Result<()> {
    let has_store = state.folder_for(STORE_FOLDER).join(STORE_FOLDER).exists();
    match state.moved() {
        Some(moved) if !has_store && !moved.is_dir() && state.named.as_ref() != Some(&moved) => bail!(
            "the store was in {}, which is not there; bring that folder back, or remove {} to begin a new store",
            moved.display(),
            state.link().display()
        ),
        _ => Ok(()),
    }
}

/// Returns the store that processes without `XDG_DATA_HOME` use, if this process uses another.
pub fn second_store(folders: &Folders) -> Option<PathBuf> {
    folders.state.conflicting_folder(STORE_FOLDER).map(|folder| folder.join(STORE_FOLDER))
}
