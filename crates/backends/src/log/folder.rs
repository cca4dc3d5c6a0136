//! The paths of a store's files.

use std::path::PathBuf;

use crate::keyring_file::KeyringFile;

/// Where a store keeps the index of its keys.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexKind {
    /// The index is in sled, so a start reads only the end of the log.
    Sled,
    /// The index is in RAM, and each start builds it from the whole log.
    Memory,
}

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub kind: IndexKind,
}

impl Folder {
    /// A `file` store can be copied while it is in use, so any prefix of its log must be a valid store. It
    /// therefore has no head file, and its segments do not grow ahead of their entries.
    pub fn allows_live_copies(&self) -> bool {
        self.kind == IndexKind::Memory
    }

    pub fn head_file(&self) -> PathBuf {
        self.path.join("head")
    }

    pub fn keyring(&self) -> KeyringFile<'_> {
        KeyringFile(&self.path)
    }

    pub fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub fn index(&self) -> PathBuf {
        self.path.join("index")
    }
}
