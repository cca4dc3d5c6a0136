//! Finds the files of notes in a folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ignore::{Walk, WalkBuilder};
use memoryd_formats::notes::has_notes_extension;

/// The most files and folders that one folder may have, without the ignored ones.
const MAX_ENTRIES: usize = 1_000_000;

/// What a folder holds, at any depth. All paths are canonical.
#[derive(Default)]
pub struct Folder {
    pub root: PathBuf,
    pub notes: BTreeSet<PathBuf>,
    pub other_files: Vec<PathBuf>,
    /// The folders that were read, including the root.
    pub folders: Vec<PathBuf>,
    /// Symbolic links are not followed, since one in a cloned repository could lead to any private file.
    pub links: u64,
    /// The folders that cannot be read, with the reasons.
    pub unreadable: Vec<(PathBuf, String)>,
    /// Whether it has no entry at all, like the mount point of a disk that is not mounted.
    pub is_empty: bool,
    excluded: Vec<PathBuf>,
}

fn walk(root: &Path, excluded: Vec<PathBuf>) -> Walk {
    // Outside a repository, the folder's own `.gitignore` files count, and those above it do not.
    let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(root);
    builder.require_git(is_in_repository).parents(is_in_repository).git_global(false);
    builder.filter_entry(move |entry| !excluded.iter().any(|folder| folder == entry.path())).build()
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}

impl Folder {
    /// Leaves out hidden files, what `.gitignore` and `.ignore` files name, and the `excluded` subfolders.
    pub fn scan(path: &Path, excluded: &[PathBuf]) -> Result<Self> {
        let root = path.canonicalize()?;
        let is_empty = fs::read_dir(&root)?.next().is_none();
        let excluded = excluded.iter().map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.clone()));
        let excluded: Vec<_> =
            excluded.filter(|folder| folder.starts_with(&root) && *folder != root).collect();
        let entries = walk(&root, excluded.clone());
        let mut folder = Self { root, is_empty, excluded, ..Self::default() };
        for (count, entry) in entries.enumerate() {
            ensure!(count < MAX_ENTRIES, "it has more than {MAX_ENTRIES} files; name its subfolders instead");
            match entry.map(|entry| (entry.file_type(), entry.into_path())) {
                Ok((Some(kind), path)) if kind.is_dir() => folder.folders.push(path),
                Ok((Some(kind), path)) if kind.is_file() && has_notes_extension(&path) => {
                    folder.notes.insert(path);
                }
                Ok((Some(kind), path)) if kind.is_file() => folder.other_files.push(path),
                Ok(_) => folder.links += 1,
                Err(error) => folder.add_error(&error),
            }
        }
        Ok(folder)
    }

    /// Git passes over a bad pattern in a `.gitignore`, so only a failure to read counts.
    fn add_error(&mut self, error: &ignore::Error) {
        if let Some(cause) = error.io_error().filter(|cause| cause.kind() != ErrorKind::NotFound) {
            self.unreadable.push((path_of(error).unwrap_or(&self.root).into(), cause.kind().to_string()));
        }
    }

    /// Counts the entries that are hidden or ignored. A folder counts as one.
    pub fn count_ignored(&self) -> u64 {
        let all: usize = self.folders.iter().flat_map(fs::read_dir).map(Iterator::count).sum();
        let seen = self.notes.len() + self.other_files.len() + self.folders.len().saturating_sub(1);
        (all.saturating_sub(seen) as u64).saturating_sub(self.links)
    }

    /// Whether a file that was synced before has been deleted from this folder, or is now ignored in it.
    pub fn has_lost(&self, path: &Path) -> bool {
        let Ok(within) = path.strip_prefix(&self.root) else { return false };
        let mut unknown = self.excluded.iter().chain(self.unreadable.iter().map(|(folder, _)| folder));
        if self.notes.contains(path) || unknown.any(|folder| path.starts_with(folder)) {
            return false;
        }
        // A scan never finds a hidden file or one of another type. Such a file was imported by its own name.
        let is_hidden = within.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        (has_notes_extension(path) && !is_hidden) || is_missing(path)
    }
}

pub(crate) fn is_missing(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}
