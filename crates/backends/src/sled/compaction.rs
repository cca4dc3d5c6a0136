//! Compaction copies the live keys and values into new files once most of the old files is garbage.

use std::fs;
use std::path::{Path, PathBuf};

use memoryd_store::Result;

use super::folder::Folder;
use super::tree::Tree;
use crate::disk::{self, IoResult};

/// With this factor, compaction adds at most half a byte of copying for each byte written.
const MAX_GROWTH: u64 = 3;
const SLACK_BYTES: u64 = 32 << 20;
const STEP_KEYS: usize = 1024;

fn sibling(folder: &Folder, extension: &str) -> PathBuf {
    folder.sled().with_extension(extension)
}

fn remove_if_exists(path: &Path) -> Result<()> {
    if path.exists() { fs::remove_dir_all(path).at(path) } else { Ok(()) }
}

pub fn is_due(tree: &Tree) -> bool {
    tree.file_bytes() > MAX_GROWTH * tree.live_bytes() + SLACK_BYTES
}

/// A compaction in progress. Each step borrows the tree again, so commits can run between and during steps.
pub struct Compaction {
    to: Tree,
    /// The last key that the first pass has copied, or `None` once that pass is finished.
    after: Option<Vec<u8>>,
}

impl Compaction {
    /// No commit may be in progress during this call.
    pub fn begin(folder: &Folder, tree: &Tree) -> Result<Self> {
        abandon(folder)?;
        tree.track_changes(true);
        Ok(Self { to: Tree::open(folder, sibling(folder, "new"))?, after: Some(Vec::new()) })
    }

    /// Copies some keys, and returns whether the first pass has more to do.
    pub fn step(&mut self, tree: &Tree) -> Result<bool> {
        let mut keys =
            self.after.as_ref().map_or(Ok(Vec::new()), |after| tree.keys_after(after, STEP_KEYS))?;
        self.to.copy(tree, &keys)?;
        self.after = keys.pop();
        Ok(self.after.is_some())
    }

    /// Copies the keys that have changed again. If no commit or trim ran meanwhile, the copy is then complete
    /// and synced.
    pub fn catch_up(&self, tree: &Tree) -> Result<()> {
        self.to.copy(tree, &tree.take_changed()?)?;
        self.to.finish_at(tree.head())
    }
}

pub fn abandon(folder: &Folder) -> Result<()> {
    remove_if_exists(&sibling(folder, "new"))
}

/// The old tree must be closed, and the copy must be complete and synced.
pub fn swap(folder: &Folder) -> Result<()> {
    disk::sync(&folder.0)?;
    fs::rename(folder.sled(), sibling(folder, "old")).at(&folder.sled())?;
    recover(folder)
}

/// Finishes a swap that has begun. Otherwise it removes the copy, which may be incomplete.
pub fn recover(folder: &Folder) -> Result<()> {
    let fresh = sibling(folder, "new");
    let old = sibling(folder, "old");
    if old.exists() && !folder.sled().exists() {
        fs::rename(&fresh, folder.sled()).at(&fresh)?;
    }
    disk::sync(&folder.0)?;
    remove_if_exists(&fresh).and(remove_if_exists(&old))
}
