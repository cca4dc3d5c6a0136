//! Copies sled and its values into new files once most of the old ones is garbage.

use std::fs;
use std::path::{Path, PathBuf};

use memoryd_store::Result;

use super::folder::Folder;
use super::tree::Tree;
use crate::disk::{self, IoResult};

/// A copy so costs each write at most half its own size again.
const MOST_GROWTH: u64 = 3;
const SLACK_BYTES: u64 = 32 << 20;
const STEP_KEYS: usize = 1024;

fn beside(folder: &Folder, extension: &str) -> PathBuf {
    folder.sled().with_extension(extension)
}

fn remove_if_there(path: &Path) -> Result<()> {
    if path.exists() { fs::remove_dir_all(path).at(path) } else { Ok(()) }
}

pub fn is_due(tree: &Tree) -> bool {
    tree.file_bytes() > MOST_GROWTH * tree.live_bytes() + SLACK_BYTES
}

/// A copy that is under way. Each step takes the tree anew, so commits go on between and beside them.
pub struct Copy {
    to: Tree,
    /// The last key of the first pass, until that is over.
    after: Option<Vec<u8>>,
}

impl Copy {
    /// No commit may be under way.
    pub fn begin(folder: &Folder, tree: &Tree) -> Result<Self> {
        abandon(folder)?;
        tree.track_changes(true);
        Ok(Self { to: Tree::open(folder, beside(folder, "new"))?, after: Some(Vec::new()) })
    }

    /// Says whether the first pass has more to do.
    pub fn step(&mut self, tree: &Tree) -> Result<bool> {
        let mut keys =
            self.after.as_ref().map_or(Ok(Vec::new()), |after| tree.keys_after(after, STEP_KEYS))?;
        self.to.copy(tree, &keys)?;
        self.after = keys.pop();
        Ok(self.after.is_some())
    }

    /// Takes again what has changed. If no commit or trim ran meanwhile, the copy is then whole and synced.
    pub fn catch_up(&self, tree: &Tree) -> Result<()> {
        self.to.copy(tree, &tree.take_changed()?)?;
        self.to.seal_at(tree.head())
    }
}

pub fn abandon(folder: &Folder) -> Result<()> {
    remove_if_there(&beside(folder, "new"))
}

/// Call with the old tree closed, and the copy whole and synced.
pub fn swap(folder: &Folder) -> Result<()> {
    disk::sync(&folder.0)?;
    fs::rename(folder.sled(), beside(folder, "old")).at(&folder.sled())?;
    settle(folder)
}

/// Finishes a swap that has begun, or else drops a copy that may not be whole.
pub fn settle(folder: &Folder) -> Result<()> {
    let (fresh, old) = (beside(folder, "new"), beside(folder, "old"));
    if old.exists() && !folder.sled().exists() {
        fs::rename(&fresh, folder.sled()).at(&fresh)?;
    }
    disk::sync(&folder.0)?;
    remove_if_there(&fresh).and(remove_if_there(&old))
}
