//! Copies sled and its values into new files once most of the old ones is garbage.

use std::fs;
use std::path::{Path, PathBuf};

use memoryd_store::Result;

use super::files::{self, Folder, IoResult};
use super::tree::Tree;

/// A copy so costs each write at most half its own size again.
const MOST_GROWTH: u64 = 3;
const SLACK_BYTES: u64 = 32 << 20;

fn beside(folder: &Folder, extension: &str) -> PathBuf {
    folder.sled().with_extension(extension)
}

fn remove_if_there(path: &Path) -> Result<()> {
    if path.exists() { fs::remove_dir_all(path).at(path) } else { Ok(()) }
}

pub fn is_due(tree: &Tree) -> bool {
    tree.file_bytes() > MOST_GROWTH * tree.live_bytes() + SLACK_BYTES
}

/// Nothing may write to `tree` from now until [`swap`].
pub fn copy(folder: &Folder, tree: &Tree) -> Result<()> {
    let fresh = beside(folder, "new");
    remove_if_there(&fresh)?;
    let copied = Tree::open(folder, fresh.clone()).and_then(|to| tree.copy_to(&to));
    copied.inspect_err(|_| drop(remove_if_there(&fresh)))
}

/// Call with the old tree closed, and the copy whole and synced.
pub fn swap(folder: &Folder) -> Result<()> {
    fs::rename(folder.sled(), beside(folder, "old")).at(&folder.sled())?;
    settle(folder)
}

/// Finishes a swap that has begun, or else drops a copy that may not be whole.
pub fn settle(folder: &Folder) -> Result<()> {
    let (fresh, old) = (beside(folder, "new"), beside(folder, "old"));
    if old.exists() && !folder.sled().exists() {
        fs::rename(&fresh, folder.sled()).at(&fresh)?;
    }
    files::sync(&folder.0)?;
    remove_if_there(&fresh).and(remove_if_there(&old))
}
