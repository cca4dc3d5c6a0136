//! Keeps sled and the checkpoint file in agreement.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memoryd_store::{Bytes, Error, Result};
use parking_lot::RwLock;

use super::checkpoint::{CHECKPOINT_FILE, Checkpoint};
use super::tree::Tree;
use crate::disk;
use crate::log::key_index::{Edits, KeyIndex, Summary};
use crate::log::keys::Key;
use crate::log::position::{Coverage, ValuePointer};

/// About how much of the disk sled needs for one key, and for a tree with none.
const KEY_BYTES: u64 = 96;
const EMPTY_TREE_BYTES: u64 = 1 << 20;

#[derive(Default)]
struct State {
    /// The first checkpoint creates the tree, so a small index needs no disk until then.
    tree: Option<Arc<Tree>>,
    checkpoint: Checkpoint,
}

pub struct SledIndex {
    folder: PathBuf,
    /// Lock order: this comes before `verified`.
    state: RwLock<State>,
    /// The starts of the ranges that have been compared with their digests.
    verified: RwLock<HashSet<Key>>,
    /// This is set while sled may hold only a part of the edits of a checkpoint.
    is_behind: AtomicBool,
}

impl SledIndex {
    fn new(folder: PathBuf, state: State) -> Self {
        Self { folder, state: RwLock::new(state), verified: RwLock::default(), is_behind: false.into() }
    }

    /// Opens the saved index, and finishes a checkpoint that a crash interrupted.
    pub fn open(folder: PathBuf) -> Result<Self> {
        let Some(mut checkpoint) = Checkpoint::read(&folder)? else { return Self::reset(folder) };
        let tree = Tree::open(folder.join(&checkpoint.tree))?;
        if !checkpoint.unfinished.is_empty() {
            apply_unfinished(&tree, &mut checkpoint)?;
            checkpoint.write(&folder)?;
        }
        remove_other_trees(&folder, Some(&tree));
        Ok(Self::new(folder, State { tree: Some(Arc::new(tree)), checkpoint }))
    }

    /// Discards the saved index, and returns an empty one.
    pub fn reset(folder: PathBuf) -> Result<Self> {
        disk::remove_if_exists(&folder.join(CHECKPOINT_FILE))?;
        remove_other_trees(&folder, None);
        Ok(Self::new(folder, State::default()))
    }

    fn new_tree(&self) -> Result<(String, Arc<Tree>)> {
        let name = format!("sled-{:016x}", rand::random::<u64>());
        let tree = Tree::open(self.folder.join(&name)).map_err(disk_error)?;
        Ok((name, Arc::new(tree)))
    }

    /// Compares the range that holds `key` with its digest, unless that has been done.
    fn verify(&self, state: &State, tree: &Tree, key: &[u8]) -> Result<()> {
        let ranges = &state.checkpoint.ranges;
        let start = ranges.start_of(key);
        if !self.verified.read().contains(start) {
            // A checkpoint changes a range only after it has verified it, and then the digest no longer applies.
            if let Err(error) = ranges.read(tree, start)
                && !self.verified.read().contains(start)
            {
                return Err(error);
            }
            self.verified.write().insert(start.into());
        }
        Ok(())
    }

    /// Returns the checkpoint that will describe sled once `edits` are applied.
    fn plan(&self, edits: &Edits, coverage: Coverage) -> Result<Checkpoint> {
        let state = self.state.read();
        let mut next = state.checkpoint.clone();
        next.summary.coverage = coverage;
        let mut saved = Vec::new();
        if let Some(tree) = &state.tree {
            edits.keys().try_for_each(|key| self.verify(&state, tree, key))?;
            saved = tree.get_all(edits.keys().map(|key| &key[..]))?;
        }
        for ((key, &new), old) in edits.iter().zip(saved.into_iter().chain(std::iter::repeat(None))) {
            if old != new {
                next.summary.count_edit(key, old, new);
                next.ranges.count_edit(key, old, new);
                next.unfinished.push((Bytes::from(key.to_vec()), new));
            }
        }
        Ok(next)
    }
}

/// sled's failure to write says that the disk is full or broken, and building the index again would not help.
fn disk_error(error: Error) -> Error {
    let (Error::Corrupt(message) | Error::Unavailable(message)) = error;
    Error::Unavailable(message)
}

fn apply_unfinished(tree: &Tree, checkpoint: &mut Checkpoint) -> Result<()> {
    tree.apply(
        std::mem::take(&mut checkpoint.unfinished).into_iter().map(|(key, new)| (Key::from_slice(&key), new)),
    )?;
    tree.sync()
}

/// If a removal fails, the next start tries again.
fn remove_other_trees(folder: &Path, kept: Option<&Tree>) {
    for path in disk::list(folder).unwrap_or_default() {
        if path.is_dir() && kept.is_none_or(|tree| tree.path != path) {
            fs::remove_dir_all(path).ok();
        }
    }
}

impl KeyIndex for SledIndex {
    fn get(&self, key: &[u8]) -> Result<Option<ValuePointer>> {
        let state = self.state.read();
        let Some(tree) = &state.tree else { return Ok(None) };
        self.verify(&state, tree, key)?;
        tree.get(key)
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Vec<(Key, ValuePointer)>> {
        let state = self.state.read();
        let mut found = Vec::new();
        let Some(tree) = &state.tree else { return Ok(found) };
        let mut from = start;
        while found.len() < limit && from < end {
            self.verify(&state, tree, from)?;
            let to = end.min(state.checkpoint.ranges.end_of(from));
            found.extend(tree.scan(from, to, limit - found.len())?);
            from = to;
        }
        Ok(found)
    }

    /// The checkpoint file is written before sled changes, so that a start after a crash can finish the work.
    fn save(&self, edits: &Edits, coverage: Coverage) -> Result<()> {
        disk::check_free_space(
            self.folder.parent().unwrap_or(&self.folder),
            2 * KEY_BYTES * edits.len() as u64 + EMPTY_TREE_BYTES,
        )?;
        if self.is_behind.load(Ordering::Relaxed) {
            return Err(Error::Corrupt("sled failed during the last checkpoint".into()));
        }
        let mut next = self.plan(edits, coverage)?;
        let existing = self.state.read().tree.clone();
        let tree = match existing {
            Some(tree) => tree,
            None => {
                remove_other_trees(&self.folder, None);
                let (name, tree) = self.new_tree()?;
                next.tree = name;
                tree
            }
        };
        next.write(&self.folder)?;
        self.is_behind.store(true, Ordering::Relaxed);
        apply_unfinished(&tree, &mut next).map_err(disk_error)?;
        let verified = next.ranges.rebalance(&tree)?;
        next.write(&self.folder)?;

        let mut state = self.state.write();
        let mut all_verified = self.verified.write();
        all_verified.retain(|start| next.ranges.start_of(start) == &start[..]);
        all_verified.extend(verified);
        *state = State { tree: Some(tree), checkpoint: next };
        self.is_behind.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn summary(&self) -> Summary {
        self.state.read().checkpoint.summary
    }

    /// sled's file never becomes much smaller, so the keys are copied into a new tree.
    fn shrink(&self) -> Result<()> {
        let state = self.state.read();
        let mut next = state.checkpoint.clone();
        let Some(old) = state.tree.clone() else { return Ok(()) };
        drop(state);
        let needed = KEY_BYTES * next.ranges.keys() + EMPTY_TREE_BYTES;
        if disk::bytes_under(&old.path) < 2 * needed
            || disk::check_free_space(&self.folder, 2 * needed).is_err()
        {
            return Ok(());
        }
        let (name, new) = self.new_tree()?;
        for start in next.ranges.starts() {
            let entries = next.ranges.read(&old, start)?;
            new.apply(entries.into_iter().map(|(key, pointer)| (key, Some(pointer)))).map_err(disk_error)?;
        }
        new.sync().map_err(disk_error)?;
        next.tree = name;
        next.write(&self.folder)?;
        *self.state.write() = State { tree: Some(Arc::clone(&new)), checkpoint: next };
        drop(old);
        remove_other_trees(&self.folder, Some(&new));
        Ok(())
    }
}
